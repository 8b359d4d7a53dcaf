"""Find a symmetry that the data leave unbroken, under which the posterior mean says nothing."""

import warnings

import numpy as np
import pymc as pm
import xarray as xr

from pymc_strongrs.core.evaluate import evaluate
from pymc_strongrs.statistics import align, read_signal

N_CHECKED = 4  # Moved draws at which the log-density is compared.
NEGLIGIBLE = 1e-6  # A change of log-density, in nats.
ROUNDINGS = 16  # Rounding errors allowed for each of its terms.


def without_symmetry(model: pm.Model, idata: xr.DataTree, name: str) -> xr.DataTree | None:
    """Return the trace in the truth's gauge, or None if the model tells mirror images apart."""
    signal = read_signal(idata, name)
    unordered = signal.support().unordered
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # doubts are settled below
        aligned = align(idata, name, symmetry="labels" if unordered else "sign")
    changed = np.asarray(aligned["posterior"][name]) != signal.draws.values
    moved = np.argwhere(changed.reshape(*changed.shape[:2], -1).any(axis=-1))
    if not len(moved):
        return None
    terms = model.logp(sum=False, jacobian=False)
    values = [
        rv
        if (transform := model.rvs_to_transforms[rv]) is None
        else transform.forward(rv, *rv.owner.inputs)
        for rv in model.free_RVs
    ]

    def log_density(trace: xr.DataTree, chain: int, draw: int) -> tuple[float, float]:
        """Return it at one draw, with its rounding error."""
        posterior = trace["posterior"]
        point = {
            rv: np.asarray(np.asarray(posterior[rv.name])[chain, draw], rv.dtype)
            for rv in model.free_RVs
        }
        given = dict(zip(model.value_vars, evaluate(values, point), strict=True))
        parts = [np.asarray(part) for part in evaluate(terms, given)]
        rounding = sum(np.abs(x).sum() * np.finfo(np.result_type(x, np.float16)).eps for x in parts)
        return sum(x.sum(dtype=float) for x in parts), rounding

    for place in moved[:: -(-len(moved) // N_CHECKED)]:
        (before, rounding), (after, _) = (log_density(t, *place) for t in (idata, aligned))
        if not (np.isfinite(before) and abs(after - before) <= NEGLIGIBLE + ROUNDINGS * rounding):
            return None
    return aligned
