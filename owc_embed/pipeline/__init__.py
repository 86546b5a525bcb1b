"""Generates, verifies, measures and writes the export of any component."""
