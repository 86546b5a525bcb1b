"""Errors, files, validation, fixed-point arithmetic and parallelism, for every layer."""
