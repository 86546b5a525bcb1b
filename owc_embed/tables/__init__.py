"""Readers and writers of tabular data."""
