"""Training of allocators, with its summary and report."""
