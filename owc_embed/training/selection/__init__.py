"""Selection of a model, its features and its hyperparameters, using only the training rows."""
