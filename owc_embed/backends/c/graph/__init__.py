"""Tensor graphs: one C function per node, with constant shapes and statically planned memory."""
