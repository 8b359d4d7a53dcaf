"""The derivatives of the side channels' Hamiltonians, whose concentration drives the proofs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from pymc_strongrs.statistics import Channel, Replicas
from pymc_strongrs.statistics.replicas import SpinFunction


class SideData:
    """The side observations that a perturbed trace holds, and the true spins behind them."""

    def __init__(self, idata: xr.DataTree, name: str, truth: np.ndarray) -> None:
        def stored(suffix: str, group: str = "constant_data") -> Any:
            return idata[group][f"{name}_{suffix}"].values

        self.truth, self.epsilon, self.s = truth, stored("epsilon").item(), stored("s").item()
        self.gauss_lambda, self.gauss = stored("gauss_lambda"), stored("gauss", "observed_data")
        self.exponential: list[tuple[Channel, np.ndarray, np.ndarray]] = []
        for index, strength in enumerate(stored("exp_lambda")):
            own = stored("exp_channel") == index
            channel = Channel(strength, tuple(stored("exp_polynomial")[index]))
            sites, values = stored("exp_site")[own], stored("exp", "observed_data")[own]
            self.exponential.append((channel, sites, values))

    @property
    def informative(self) -> bool:
        """Whether any channel is switched on, and so breaks a symmetry."""
        return bool(self.scores([1]))

    def scores(self, channels: Sequence[int]) -> dict[str, SpinFunction]:
        """Return L (3.1), L_k (3.16) and L~_k (3.17), for the channels that are switched on."""
        scores: dict[str, SpinFunction] = {}
        if self.epsilon * self.gauss_lambda[0] > 0:
            scores["L"] = self._gaussian_score
        for k in channels:
            if self.s > 0 and k <= len(self.exponential):
                scores[f"L_{k}"] = partial(self._exponential_score, k)
                scores[f"L~_{k}"] = partial(self._noise_score, k)
        return scores

    def _gaussian_score(self, spins: np.ndarray) -> np.ndarray:
        amplitude = np.sqrt(self.epsilon * self.gauss_lambda[0])
        noise = self.gauss[0] - amplitude * self.truth
        linear = spins @ (self.truth + noise / (2 * amplitude))
        return (linear - np.vecdot(spins, spins) / 2) / len(self.truth)

    def _exponential_score(self, k: int, spins: np.ndarray) -> np.ndarray:
        channel, sites, _ = self.exponential[k - 1]
        response = channel.response(spins[..., sites])
        gain = (response / channel.rate(response)).sum(axis=-1)
        return gain / self.s - self._noise_score(k, spins)

    def _noise_score(self, k: int, spins: np.ndarray) -> np.ndarray:
        channel, sites, values = self.exponential[k - 1]
        true_rate = channel.rate(channel.response(self.truth[sites]))
        return channel.response(spins[..., sites]) @ (values / true_rate) / self.s

    def true_energy(self) -> float:
        """Return the side Hamiltonians (2.36) and (2.39) at the truth."""
        powers = self.truth ** np.arange(1, len(self.gauss) + 1)[:, None]
        means = np.sqrt(self.epsilon * self.gauss_lambda)[:, None] * powers
        energy = np.sum(means * (self.gauss - means / 2))
        for channel, sites, values in self.exponential:
            rate = channel.rate(channel.response(self.truth[sites]))
            energy += np.sum(np.log(rate) - (rate - 1) * values)
        return float(energy)


def fluctuations(replicas: Replicas, side: SideData, channels: Sequence[int]) -> xr.Dataset:
    """Estimate the posterior mean and variance of each score; NaN where its channel is off.

    The scores are functions of numbers, so for unordered labels all are NaN.
    """
    names = ["L", *(f"{score}_{k}" for score in ("L", "L~") for k in channels)]
    scores = {} if replicas.support.unordered else side.scores(channels)
    singles = replicas.tuples(1)
    mean, mcse, variance = np.full((3, len(names)), np.nan)
    if scores:
        on = [name in scores for name in names]
        values = replicas.evaluate(
            lambda spins: np.array([scores[name](spins[0]) for name in names if name in scores]),
            singles.chains,
            singles.draws,
        )
        mean[on], mcse[on] = singles.estimate(values)
        variance[on] = singles.mean((values - mean[on, None]) ** 2) + mcse[on] ** 2
    fields = {"mean": mean, "mcse": mcse, "thermal_var": variance}
    return xr.Dataset({field: ("score", x) for field, x in fields.items()}, {"score": names})
