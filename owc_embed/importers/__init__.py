"""Converts fitted estimators and model files to the IR."""
