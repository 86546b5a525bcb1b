"""Training to a budget: the most accurate model whose C fits the flash, RAM and cycle limits of a CPU."""
