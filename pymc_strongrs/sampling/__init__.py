"""Drive the kernels: the PyMC step method, replicas, tempering and enumeration."""
