"""Tree models on emulated CPUs, compared with m2cgen and emlearn."""
