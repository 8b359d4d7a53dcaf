"""Parameters of the side channels that perturb a model, (2.12)-(2.17) and (2.36)-(2.39)."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike

#: Each infinite family is cut where the channels left out carry fewer nats per site than this,
#: whenever epsilon <= 1/4 and s <= n. The defaults meet both conditions at every n.
TOLERANCE = 1e-4

# The information in all channels after the first K is at most about:
_SOFT_POWERS = math.ceil(-math.log(8 * TOLERANCE, 2))  # 2^-K / 8
_SOFT_POLYNOMIALS = math.ceil(-math.log(96 * TOLERANCE, 4))  # 4^-K / 96
_ISING_CHANNELS = math.ceil(-math.log(6 * TOLERANCE, 4))  # 4^-K / 6


def polynomial_at(coefficients: Iterable[Any], spin: Any) -> Any:
    """Return P(spin) from its coefficients, constant first. Any of them may be symbolic."""
    *lower, value = coefficients
    for coefficient in reversed(lower):
        value = value * spin + coefficient
    return value if lower else value + 0 * spin


def exponential_rate(strength: Any, response: Any) -> Any:
    """Return the rate 1 + lambda P of an exponential observation, (2.15) and (2.39)."""
    return 1 + strength * response


@dataclass(frozen=True, eq=False)
class Channels:
    """The strengths of the side channels, for a spin in [-1, 1].

    Attributes
    ----------
    epsilon : float
        The scale eps_N of the Gaussian channels, (2.13).
    s : float
        The mean number s_N of observations in each exponential channel, (2.14).
    gauss_lambda : ndarray
        One lambda for each power p = 1, 2, ... Every site is seen through
        Normal(sqrt(lambda_p epsilon) spin^p, 1).
    exp_lambda : ndarray
        One lambda for each exponential channel.
    exp_polynomial : ndarray of shape (channels, degree + 1)
        The coefficients of each exponential channel's polynomial, constant first.
    """

    epsilon: float
    s: float
    gauss_lambda: np.ndarray
    exp_lambda: np.ndarray
    exp_polynomial: np.ndarray

    def __post_init__(self) -> None:
        strengths: dict[str, Any] = {
            "epsilon": self.epsilon,
            "s": self.s,
            "Gaussian lambdas": self.gauss_lambda,
        }
        for name, value in strengths.items():
            if not np.all(np.isfinite(value) & (value >= 0)):
                raise ValueError(
                    f"The {name} of the side channels must be finite and at least 0, got {value}. "
                    "Pass 0 to switch a channel off, or None for the default."
                )
        for index, strength in enumerate(self.exp_lambda):
            if not (np.isfinite(strength) and self._lowest_rate(index) > 0):
                raise ValueError(
                    f"With lambda = {strength}, the rate 1 + lambda P(spin) of exponential channel "
                    f"{index + 1} is not finite and positive on [-1, 1]. Use 0 <= lambda < 1."
                )

    def rate(self, channel_index: ArrayLike, spin: Any) -> Any:
        """Return the rate 1 + lambda P(spin) of an exponential observation.

        Parameters
        ----------
        channel_index : int or array of int
            The channel, counted from 0.
        spin : float, array or symbolic tensor
            Values in [-1, 1], broadcast against `channel_index`.

        Examples
        --------
        >>> channels = draw_channels(100, 2, None, lambdas=[1.0, 0.5, 0.25])
        >>> channels.rate([[0], [1]], np.array([-1, 1]))
        array([[0.5 , 1.5 ],
               [0.75, 1.25]])
        """
        index = np.asarray(channel_index, dtype=int)
        response = polynomial_at(self.exp_polynomial.T[:, index], spin)
        return exponential_rate(self.exp_lambda[index], response)

    def _lowest_rate(self, index: int) -> float:
        turning_points = Polynomial(self.exp_polynomial[index]).trim().deriv().roots().real
        return self.rate(index, np.clip([-1, 1, *turning_points], -1, 1)).min()


def draw_channels(
    n: int,
    levels: int,
    rng: np.random.Generator | None,
    epsilon: float | None = None,
    s: float | None = None,
    lambdas: Sequence[Any] | np.ndarray | None = None,
) -> Channels:
    """Choose the side channels for a signal of `n` sites.

    The number of channels depends on neither `n` nor `rng`: the infinite families are cut at
    `TOLERANCE`, which leaves 1 Gaussian and 6 exponential channels for a two-valued spin, and
    11 and 4 for any other.

    Parameters
    ----------
    n : int
        The number of sites.
    levels : int
        The number of values of the spin: 2 for Ising spins, 0 for an interval.
    rng : numpy.random.Generator or None
        Draws each lambda uniformly from its range. None takes the midpoints.
    epsilon : float, default n^(-1/5) / 4
        The scale of the Gaussian channels.
    s : float, default n^(3/4)
        The mean number of observations in each exponential channel.
    lambdas : sequence, optional
        Fixed values in place of drawn ones: ``[lambda_0, lambda_1, ...]`` for a two-valued spin,
        otherwise a pair ``(gaussian_lambdas, exponential_lambdas)``.

    Returns
    -------
    Channels

    Examples
    --------
    >>> channels = draw_channels(10_000, levels=2, rng=None)
    >>> channels.s, channels.gauss_lambda, channels.exp_lambda[:2]
    (1000.0, array([0.75]), array([0.375 , 0.1875]))
    """
    if not (math.isfinite(n) and n >= 1):
        raise ValueError(f"n is the number of sites and must be at least 1, got {n}.")
    if levels < 0 or levels == 1:
        raise ValueError(
            f"A spin cannot have {levels} levels. Pass 2 or more, or 0 for an interval."
        )
    ising = levels == 2
    gauss, exp = _draw_lambdas(ising, rng) if lambdas is None else _split_lambdas(ising, lambdas)
    return Channels(
        epsilon=float(n**-0.2 / 4 if epsilon is None else epsilon),
        s=float(n**0.75 if s is None else s),
        gauss_lambda=gauss,
        exp_lambda=exp,
        exp_polynomial=np.tile([0.0, 1.0], (exp.size, 1)) if ising else _polynomials(exp.size),
    )


def _draw_lambdas(ising: bool, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
    """Draw the Gaussian and the exponential lambdas, each between half its ceiling and all."""

    def below(ceilings: np.ndarray) -> np.ndarray:
        return ceilings * (0.75 if rng is None else rng.uniform(0.5, 1, ceilings.size))

    if ising:
        return below(np.ones(1)), below(0.5 ** np.arange(1, _ISING_CHANNELS + 1))
    return below(0.5 ** np.arange(1, _SOFT_POWERS + 1)), below(np.ones(_SOFT_POLYNOMIALS))


def _split_lambdas(ising: bool, lambdas: Any) -> tuple[np.ndarray, np.ndarray]:
    """Read a user's `lambdas` as the Gaussian ones and the exponential ones."""
    layout = (
        "a two-valued spin must be a flat list [lambda_0, lambda_1, ...]"
        if ising
        else "a soft spin must be a pair of lists (gaussian_lambdas, exponential_lambdas)"
    )
    message = f"lambdas for {layout} with at least one Gaussian lambda, got {lambdas!r}."
    try:
        parts = (lambdas[:1], lambdas[1:]) if ising else lambdas
        gauss, exp = (np.array(part, dtype=float) for part in parts)
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(message) from error
    if gauss.ndim != 1 or exp.ndim != 1 or gauss.size == 0:
        raise ValueError(message)
    return gauss, exp


def _polynomials(count: int) -> np.ndarray:
    """Return the coefficients of the first `count` polynomials P_I of (2.38), one per row."""
    rows = list(itertools.islice(_dyadic_exponents(), count))
    coefficients = np.zeros((count, max(map(len, rows), default=2)))
    for position, exponents in enumerate(rows):
        coefficients[position, : len(exponents)] = 0.5 ** (position + len(exponents) + exponents)
    return coefficients


def _dyadic_exponents() -> Iterator[np.ndarray]:
    """Enumerate the k_p of a_p = 2^-k_p in (2.37) by their sum, leaving out the constants."""
    for total in itertools.count(2):
        for terms in range(total, 1, -1):
            for cuts in itertools.combinations(range(1, total), terms - 1):
                yield np.diff([0, *cuts, total])
