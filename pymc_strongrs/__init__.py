"""Fast discrete samplers, posterior replicas and replica-symmetry diagnostics for PyMC."""
