"""Resource allocation for laser access points: simulation, training and export of allocators."""
