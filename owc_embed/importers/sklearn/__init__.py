"""Imports estimators with the scikit-learn interface, including their pipelines."""
