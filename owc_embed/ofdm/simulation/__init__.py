"""Monte Carlo simulation of a link, and the theory with which it is compared."""
