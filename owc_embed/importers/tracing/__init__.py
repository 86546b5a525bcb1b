"""Represents preprocessing as functions of raw inputs, and folds it into tree thresholds."""
