"""The kernel that holds any alphabet, and continuous sites, with replicas as vector lanes."""
