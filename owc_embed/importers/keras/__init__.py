"""Imports Keras 3 models. Keras itself is imported only when a model is passed."""
