"""The one-site marginals of a posterior: their law zeta, their calibration and their error.

Each estimate splits the chains into two halves, whose Monte Carlo noise is independent.
Unordered labels count as one indicator spin for each site and label.
"""

import numpy as np
import xarray as xr

from pymc_strongrs.statistics.replicas import Replicas

ZETA_BINS = 51  # as in `theory`
CALIBRATION_BINS = 9


def _halves(replicas: Replicas) -> list[np.ndarray]:
    halves = np.array_split(np.arange(replicas.n_chains), 2)
    return [replicas.magnetization(half.tolist()) for half in halves]


def _binned(magnetization: np.ndarray, bins: int, values: np.ndarray | None = None) -> np.ndarray:
    """Sum values over the sites in each bin of magnetisation, and divide by all sites."""
    index = np.clip(((magnetization + 1) * bins / 2).astype(int), 0, bins - 1)
    return np.bincount(index, values, bins) / len(index)


def _over_bins(**fields: np.ndarray) -> xr.Dataset:
    edges = np.linspace(-1, 1, len(next(iter(fields.values()))) + 1)
    variables = {name: ("magnetization", values) for name, values in fields.items()}
    return xr.Dataset(variables, {"magnetization": (edges[:-1] + edges[1:]) / 2})


def zeta(replicas: Replicas) -> xr.Dataset:
    """Estimate the density over sites of the magnetisation, Corollaries 2.3 and 2.7.

    Noise broadens ``raw_density``, and twice as much on half of the chains; ``density`` is
    extrapolated to no noise. ``variance_density`` weights each site by its posterior variance.
    """
    chains = range(replicas.n_chains)
    mean, (first, second) = replicas.magnetization(chains), _halves(replicas)
    raw, *halves = (_binned(m, ZETA_BINS) for m in (mean, first, second))
    variance = replicas.magnetization(chains, 2) - first * second
    shares = _over_bins(
        density=2 * raw - np.mean(halves, axis=0),
        raw_density=raw,
        variance_density=_binned(mean, ZETA_BINS, variance),
    )
    return shares * (ZETA_BINS / 2)


def calibration(replicas: Replicas) -> xr.Dataset:
    """Sum in bins of magnetisation the sites, their magnetisations and their true spins.

    One half of the chains picks a site's bin and the other gives its magnetisation. So by (2.33)
    ``predicted`` and ``observed`` have equal means, however noisy the halves are.
    """
    halves = np.array(_halves(replicas))
    values = {
        "share": None,
        "predicted": halves[::-1].ravel(),
        "observed": np.tile(replicas.true_magnetization(), 2),
    }
    return _over_bins(
        **{name: _binned(halves.ravel(), CALIBRATION_BINS, x) for name, x in values.items()}
    )


def squared_error(replicas: Replicas) -> float:
    """Estimate the squared error per site of the posterior mean, in the signal's own units."""
    first, second = _halves(replicas) - replicas.true_magnetization()
    return np.mean(first * second) * replicas.error_unit
