"""The packet receiver: sensitivity, cycles, host throughput and false packets."""
