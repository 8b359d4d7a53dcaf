"""Updates that leave the posterior invariant, one in each file. See `base.Move`."""
