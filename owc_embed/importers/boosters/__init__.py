"""Lowers XGBoost and LightGBM models from their dumps."""
