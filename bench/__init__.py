"""Benchmarks. From the repository root, `python -m bench` runs them all, and `python -m bench.NAME` one."""
