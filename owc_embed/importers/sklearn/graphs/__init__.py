"""Lowers scikit-learn's networks, linear, kernel and neighbour models, with their pipelines, to graphs."""
