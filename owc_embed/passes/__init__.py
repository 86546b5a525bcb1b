"""Transformations and analyses of the IR. `flow` declares their order."""
