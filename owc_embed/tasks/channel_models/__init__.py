"""Code shared by the channel tasks: preset columns, the papers' formulas, and model comparisons."""
