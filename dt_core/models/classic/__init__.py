"""Classic models: our own solvers, and the general scikit-learn backend."""
