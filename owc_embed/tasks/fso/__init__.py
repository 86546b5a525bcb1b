"""A free-space optical (FSO) link over water: physical models, weather, simulation and training."""
