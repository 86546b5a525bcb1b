"""Forests as Verilog: a pipeline of all trees, or a sequential engine that executes an instruction table."""
