"""NumPy models of the allocators: the networks, the solver and the repair step."""
