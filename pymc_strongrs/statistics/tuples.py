"""Which draws are combined as replicas, and the Monte Carlo error of averages over them."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

N_PROBES = 128
PERSISTENCE_THRESHOLD = 0.3  # 3.4 standard errors of a correlation between N_PROBES pairs.
N_BATCHES = 512


class Estimate(NamedTuple):
    """A Monte Carlo average and its standard error."""

    mean: np.ndarray
    mcse: np.ndarray


def series_error(series: np.ndarray) -> np.ndarray:
    """Give ArviZ's standard error of the mean of series of shape (..., chain, draw)."""
    n_chains, n_draws = series.shape[-2:]
    # Means of short batches have the same average and the same error, and cost less.
    length = max(1, min(n_chains * n_draws // N_BATCHES, n_draws // 64))
    kept = n_draws - n_draws % length
    batches = series[..., :kept].reshape(*series.shape[:-1], -1, length)
    means = batches @ np.full(length, 1 / length)
    # On short chains ArviZ can find more effective draws than there are draws.
    independent = means.std(axis=(-2, -1), ddof=1) / np.sqrt(n_chains * means.shape[-1])
    return np.maximum(array_stats.mcse(means), independent) * np.sqrt(kept / n_draws)


@dataclass(frozen=True)
class Tuples:
    """The samples at which a function of several replicas is evaluated.

    First come disjoint groups of chains, each at every draw; they give the average. Then come
    the probes: random tuples of chains, visited once in each half of the run. A function that
    remembers its value between the visits has chains that sit in different states.

    Attributes
    ----------
    chains, draws : ndarray of shape (replica, sample)
        Where each replica of each sample lies in the trace.
    n_chains, n_draws : int
        The size of the trace.
    """

    chains: np.ndarray
    draws: np.ndarray
    n_chains: int
    n_draws: int

    @property
    def order(self) -> int:
        """The number of replicas in a sample."""
        return len(self.chains)

    def __len__(self) -> int:
        return self.chains.shape[1]

    def series(self, values: np.ndarray) -> np.ndarray:
        """Lay out values of shape (..., sample) as (..., group, draw), without the probes."""
        return values[..., : -2 * N_PROBES].reshape(*values.shape[:-1], -1, self.n_draws)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average values of shape (..., sample)."""
        return self.series(values).mean(axis=(-2, -1))

    def error(self, values: np.ndarray) -> np.ndarray:
        """Give the standard error of `mean`."""
        return np.maximum(series_error(self.series(values)), self.stuck_error(values))

    def estimate(self, values: np.ndarray) -> Estimate:
        """Average values of shape (..., sample), with the error."""
        return Estimate(self.mean(values), self.error(values))

    def stuck_error(self, values: np.ndarray) -> np.ndarray:
        """Give the error due to chains in different states, or 0 if the probes show none.

        The covariance between the two visits is the variance that no length of run averages
        away. Only the number of disjoint groups reduces it.
        """
        probes = values[..., -2 * N_PROBES :]
        probes = probes - probes.mean(axis=-1, keepdims=True)
        lasting = (probes[..., :N_PROBES] * probes[..., N_PROBES:]).mean(axis=-1)
        is_stuck = lasting > PERSISTENCE_THRESHOLD * (probes**2).mean(axis=-1)
        n_groups = (self.n_chains - 1) / self.order  # Less one, as in a sample variance.
        return np.sqrt(np.where(is_stuck, lasting, 0) / max(n_groups, 1))


@lru_cache(maxsize=16)
def replica_tuples(n_chains: int, n_draws: int, order: int) -> Tuples:
    """Choose the samples for a function of ``order`` replicas; the choice is deterministic."""
    if order > n_chains:
        raise ValueError(
            f"A quantity of order {order} needs {order} replicas, but the trace has {n_chains} "
            "chains. Sample more chains or ask for lower orders."
        )
    n_groups = n_chains // order
    members = np.arange(n_groups * order).reshape(n_groups, order).T
    group_draws = np.tile(np.arange(n_draws), (order, n_groups))

    # A probe may repeat a chain: otherwise four chains would offer a single tuple of order 4.
    rng = np.random.default_rng(0)
    probes = rng.integers(n_chains, size=(order, N_PROBES))
    early, late = rng.integers(n_draws // 2, size=(2, order, N_PROBES))
    return Tuples(
        chains=np.hstack([members.repeat(n_draws, axis=1), probes, probes]),
        draws=np.hstack([group_draws, early, n_draws - 1 - late]),
        n_chains=n_chains,
        n_draws=n_draws,
    )
