"""Integer MLPs as Verilog: fully parallel, or folded onto a fixed number of multipliers."""
