"""Traces drawn from known laws, with no sampler."""

import numpy as np
import xarray as xr

DIMS = ("chain", "draw", "site")


def around(centres, noise=0.2, chains=8, draws=100, seed=0):
    """Flip each spin of the centres, which broadcast to (chain, draw, site), independently."""
    shape = chains, draws, np.shape(centres)[-1]
    flips = np.random.default_rng(seed).random(shape) < noise
    return np.where(flips, -centres, centres).astype(np.int8)


def patterns(count, sites=200, seed=100):
    return np.random.default_rng(seed).choice([-1, 1], size=(count, sites))


def trace(draws, truth=None, controls=None, lp=None, started_apart=True, name="x"):
    attrs = {"warmup": "fixed", "tuning_steps": 500} if started_apart else {}
    groups = {"posterior": xr.Dataset({name: (DIMS, draws)}, attrs=attrs)}
    if truth is not None:
        groups["constant_data"] = xr.Dataset({f"{name}_true": ("site", truth)})
    if controls is not None:
        groups["control"] = xr.Dataset({name: (DIMS, controls)})
    if lp is not None:
        groups["sample_stats"] = xr.Dataset({"lp": (DIMS[:2], lp)})
    return xr.DataTree.from_dict(groups)
