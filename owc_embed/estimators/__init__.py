"""Estimators that scikit-learn lacks: RBF networks, CNNs, fast MLPs and compact tree ensembles."""
