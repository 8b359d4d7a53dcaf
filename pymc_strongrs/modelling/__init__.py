"""Build and transform PyMC models: the spin prior, planting and perturbation."""
