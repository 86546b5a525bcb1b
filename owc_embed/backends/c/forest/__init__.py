"""Forests as branches for speed, as packed tables for size, or as node arrays for batches on the host."""
