"""What the side channels tell about one site.

The Gaussian channel on the spin itself adds to any other Gaussian signal-to-noise ratio. All
the rest, the higher powers and a Poisson number of exponential observations, are combined into
one channel with finitely many outcomes, by merging outcomes whose posteriors nearly agree.
Merging is itself a channel, so the result is still a Bayes-optimal inference problem.

A *table* holds the probability of each outcome (row) at each value of the spin (column).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import interpolate, special, stats

from pymc_strongrs.core.channels import Channels, draw_channels

_SPLITS = 7  # a merged table has at most 2^7 outcomes
_INTERPOLATION_POINTS = 17
_NEGLIGIBLE = 1e-12


class SideInformation:
    """The side channels of one site in a system of `n` sites, or none if `n` is None.

    Lambdas that are not given sit at the midpoints of their ranges.

    Attributes
    ----------
    snr : float
        The signal-to-noise ratio of the Gaussian channel on the spin.
    is_silent : bool
        Whether every channel is off.
    """

    def __init__(
        self,
        levels: int,
        n: int | None = None,
        epsilon: float | None = None,
        s: float | None = None,
        lambdas: Sequence[Any] | None = None,
    ) -> None:
        if 0 < levels <= _INTERPOLATION_POINTS:
            spins = np.linspace(-1, 1, levels)
        else:
            spins = np.polynomial.chebyshev.chebpts2(_INTERPOLATION_POINTS)

        if n is not None:
            channels = draw_channels(n, levels, None, epsilon, s, lambdas)
            self.snr = channels.epsilon * channels.gauss_lambda[0]
            table = _combine(_higher_powers(channels, spins), _exponentials(channels, n, spins))
        elif epsilon is None and s is None and lambdas is None:
            self.snr, table = 0.0, _silent(spins)
        else:
            raise ValueError("epsilon, s and lambdas describe side channels at one size: pass n.")
        self.is_silent = bool(
            self.snr == 0 and np.allclose(table, table[:, :1], rtol=_NEGLIGIBLE, atol=0)
        )
        self._log_table = interpolate.BarycentricInterpolator(
            spins, np.log(np.maximum(table, 1e-300)), axis=1, rng=0
        )

    def table(self, spins: np.ndarray) -> np.ndarray:
        """Return the probability of each outcome of the remaining channels at `spins`."""
        return special.softmax(self._log_table(spins), axis=0)


def _silent(spins: np.ndarray) -> np.ndarray:
    return np.ones((1, spins.size))


def _higher_powers(channels: Channels, spins: np.ndarray) -> np.ndarray:
    """Tabulate the Gaussian channels on spin^2, spin^3, ..., (2.36)."""
    table = _silent(spins)
    # Weakest first, since each merge loses a share of the information gathered so far.
    for power in range(channels.gauss_lambda.size, 1, -1):
        amplitude = np.sqrt(channels.epsilon * channels.gauss_lambda[power - 1])
        outcomes = np.arange(-amplitude - 6, amplitude + 6, 0.75)[:, None]
        log_density = -((outcomes - amplitude * spins**power) ** 2) / 2
        table = _combine(table, special.softmax(log_density, axis=0))
    return table


def _exponentials(channels: Channels, n: int, spins: np.ndarray) -> np.ndarray:
    """Tabulate all the exponential observations that fall on one site, (2.15) and (2.39)."""
    count = channels.exp_lambda.size
    mean = count * channels.s / n
    if mean == 0:
        return _silent(spins)

    # One observation, from a uniformly chosen channel, on an even grid of its logarithm.
    rates = channels.rate(np.arange(count)[:, None, None], spins)
    scaled = rates * np.exp(np.arange(-12, np.log(30 / rates.min()), 0.5))[:, None]
    single = special.softmax(np.log(scaled) - scaled, axis=1).reshape(-1, spins.size) / count
    single = _merge(single)

    repeated, mixture = _silent(spins), []
    for chance in stats.poisson.pmf(np.arange(stats.poisson.isf(1e-7, mean) + 1), mean):
        mixture.append(chance * repeated)
        repeated = _combine(repeated, single)
    return _merge(np.concatenate(mixture))


def _combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Tabulate two independent observations of the same spin."""
    return _merge((first[:, None] * second).reshape(-1, first.shape[1]))


def _merge(table: np.ndarray) -> np.ndarray:
    """Pool the outcomes of a table into cells of similar posteriors.

    Each cell is split again and again at its mean, along the principal axis on which it
    spreads most. Posteriors are compared by Hellinger distance.
    """
    table = table[table.sum(axis=1) > _NEGLIGIBLE]
    if len(table) <= 2**_SPLITS:
        return table
    mass = table.sum(axis=1)
    points = np.sqrt(table / mass[:, None])
    points -= np.average(points, axis=0, weights=mass)
    principal_axes = np.linalg.eigh((mass * points.T) @ points).eigenvectors[:, -4:]
    coordinates = (points @ principal_axes).T

    cell = np.zeros(len(table), dtype=int)

    def cell_sums(rows: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(cell, row) for row in rows])

    for _ in range(_SPLITS):
        means = cell_sums(mass * coordinates) / np.maximum(np.bincount(cell, mass), _NEGLIGIBLE)
        offsets = coordinates - means[:, cell]
        widest = cell_sums(mass * offsets**2).argmax(axis=0)
        cell = 2 * cell + (offsets[widest[cell], np.arange(cell.size)] > 0)
    return cell_sums(table.T).T[np.unique(cell)]
