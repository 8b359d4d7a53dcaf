"""A rank-one matrix or tensor in Gaussian noise."""

import math

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pymc.util import RandomState

from pymc_strongrs.arguments import check_count, check_range
from pymc_strongrs.models.common import Prior, add_data, add_signal, finish, new_model
from pymc_strongrs.resources import require_memory
from pymc_strongrs.seeding import generator

BYTES_PER_INDEX = 100  # to plant, lower and sample one index of one observed entry


def increasing_tuples(n: int, order: int) -> np.ndarray:
    """Return every i_1 < ... < i_order below n as a column, in lexicographic order."""
    tuples = np.arange(n, dtype=np.int32)[None]
    for _ in range(order - 1):
        counts = n - 1 - tuples[-1]
        tuples = np.repeat(tuples, counts, axis=1)
        place = np.arange(tuples.shape[1]) - np.repeat(np.cumsum(counts) - counts, counts)
        tuples = np.vstack([tuples, tuples[-1] + 1 + place.astype(np.int32)])
    return tuples


def spiked_tensor(
    n: int,
    snr: float,
    order: int = 3,
    prior: Prior = "ising",
    *,
    observed: ArrayLike | None = None,
    random_seed: RandomState = None,
) -> pm.Model:
    """Build the symmetric spiked tensor, (2.6) of Barbier and Panchenko.

    For each i_1 < ... < i_p it observes ``sqrt(snr / n**(p - 1)) * sigma[i_1] * ... * sigma[i_p]``
    in standard Gaussian noise.

    Parameters
    ----------
    n : int
        The number of sites.
    snr : float
        The signal-to-noise ratio.
    order : int, default 3
        The order p of the tensor.
    prior : "ising", "uniform" or an unnamed PyMC distribution
    observed : array_like, optional
        Data in place of a planted instance: the whole tensor, of which the entries with increasing
        indices are read, or just those entries in lexicographic order.
    random_seed : int or numpy.random.Generator, optional

    Examples
    --------
    >>> spiked_tensor(n=6, snr=9.0, random_seed=1)["y_data"].get_value().shape
    (20,)
    """
    n, order = check_count("n", n), check_count("order", order, 2)
    entries = math.comb(n, order)
    what = f"An order-{order} tensor on {n:,} sites ({entries:.3g} entries)"
    require_memory(BYTES_PER_INDEX * order * entries, what, "Lower n.")
    tuples = increasing_tuples(n, order)
    if np.shape(observed) == (n,) * order:
        observed = np.asarray(observed)[tuple(tuples)]
    with new_model() as model:
        sigma = add_signal(prior, n)
        sites = pm.Data("sites", tuples)
        spike = math.prod((sigma[sites[axis]] for axis in range(1, order)), start=sigma[sites[0]])
        scale = pm.math.sqrt(pm.Data("snr", check_range("snr", snr)) / float(n) ** (order - 1))
        pm.Normal("y", scale * spike, 1.0, observed=add_data(observed, (entries,)))
    return finish(model, observed, generator(random_seed, "model"))


def spiked_wigner(
    n: int,
    snr: float,
    prior: Prior = "ising",
    *,
    observed: ArrayLike | None = None,
    random_seed: RandomState = None,
) -> pm.Model:
    """Build the spiked Wigner model: ``sqrt(snr / n) * sigma[i] * sigma[j]`` in noise, for i < j.

    It is `spiked_tensor` of order 2, and takes the same arguments. With Ising spins the signal can
    be recovered above snr 1.

    Examples
    --------
    >>> model = spiked_wigner(n=100, snr=2.0, random_seed=1)
    >>> model.free_RVs, model.observed_RVs
    ([sigma], [y])
    """
    return spiked_tensor(n, snr, 2, prior, observed=observed, random_seed=random_seed)
