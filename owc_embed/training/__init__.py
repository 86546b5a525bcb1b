"""Datasets, splits, model selection and fitting, independent of any optical task."""
