"""Predictions for dense models, by state evolution."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from pymc_strongrs.theory.evolution import state_evolution
from pymc_strongrs.theory.outputs import (
    GaussianOutput,
    Output,
    OutputFunction,
    SignOutput,
    as_output,
)
from pymc_strongrs.theory.priors import as_prior
from pymc_strongrs.theory.results import checked, single_integer


def spiked_wigner(snr: ArrayLike, prior: Any = "ising", **options: Any) -> xr.Dataset:
    """Predict the spiked Wigner model, Y_ij = sqrt(snr / N) s_i s_j + Normal(0, 1) for i < j.

    Parameters
    ----------
    snr : float or array_like
        The signal-to-noise ratio.
    prior : {"ising", "uniform"} or PyMC distribution
        The law of one site: +-1, uniform on [-1, 1], or a bounded ``.dist()``.
    **options
        orders : sequence of int, default 1 to 8
            The orders of the multioverlaps.
        bins : int, default 51
            The number of bins of zeta.
        n : int or array_like, optional
            Include the side channels that `perturb` adds at this size.
        epsilon, s, lambdas : optional
            As in `perturb`. By default each lambda is at the midpoint of its range.

    Returns
    -------
    xarray.Dataset
        The fields are listed in `pymc_strongrs.theory`.

    Examples
    --------
    >>> spiked_wigner(2.0).multioverlap.sel(order=[2, 4]).values.round(4)
    array([0.6184, 0.4972])
    >>> spiked_wigner([0.5, 1.0, 1.5]).mmse.values.round(3)
    array([1.   , 1.   , 0.606])
    """
    return spiked_tensor(snr, 2, prior, **options)


def spiked_tensor(
    snr: ArrayLike, order: int = 3, prior: Any = "ising", **options: Any
) -> xr.Dataset:
    """Predict the spiked tensor model (2.6).

    For i_1 < ... < i_p, the data are sqrt(snr / N^(p - 1)) s_i1 ... s_ip + Normal(0, 1).

    Parameters
    ----------
    snr : float or array_like
        The signal-to-noise ratio.
    order : int
        The order p of the tensor.
    prior, **options
        As in `spiked_wigner`.

    Returns
    -------
    xarray.Dataset

    Examples
    --------
    In the hard phase, the posterior knows the signal but no chain from the prior finds it:

    >>> prediction = spiked_tensor(9.0)
    >>> prediction.dominant.item(), prediction.branch_multioverlap.sel(order=2).values.round(2)
    ('informed', array([0.93, 0.  ]))
    """
    order, law = single_integer("order", order, low=2), as_prior(prior)

    def build(snr: float) -> _Tensor:
        return _Tensor(snr, order, law.second_moment)

    return state_evolution(build, {"snr": checked("snr", snr)}, law, **options)


def spiked_wishart(
    snr: ArrayLike, alpha: ArrayLike, prior: Any = "ising", **options: Any
) -> xr.Dataset:
    """Predict the spiked Wishart model, Y = sqrt(snr / N) u s^T + Normal(0, 1).

    The entries of u are unknown and +-1. All results concern the signal s; in particular the
    mutual information is I(s; Y) / N, which leaves out what Y tells about u once s is known.

    Parameters
    ----------
    snr : float or array_like
        The signal-to-noise ratio.
    alpha : float or array_like
        The number of rows of Y per site.
    prior, **options
        As in `spiked_wigner`.

    Returns
    -------
    xarray.Dataset

    Examples
    --------
    >>> spiked_wishart(snr=[0.4, 2.0], alpha=4.0).mmse.values.round(2)
    array([1.  , 0.02])
    """
    law = as_prior(prior)

    def build(snr: float, alpha: float) -> _Wishart:
        return _Wishart(snr, alpha, law.second_moment)

    parameters = {"snr": checked("snr", snr), "alpha": checked("alpha", alpha)}
    return state_evolution(build, parameters, law, **options)


def glm(
    alpha: ArrayLike,
    channel: str | Callable[[Any], Any] = "gaussian",
    noise: ArrayLike = 1.0,
    prior: Any = "ising",
    **options: Any,
) -> xr.Dataset:
    """Predict the generalised linear model (2.7), with outputs y of z = X s.

    The entries of X are independent Normal(0, 1 / N).

    Parameters
    ----------
    alpha : float or array_like
        The number of outputs per site.
    channel : {"gaussian", "probit", "logistic"} or callable
        The law of an output: z + noise Normal(0, 1), the sign of that, or 1 with probability
        sigmoid(z / noise). A callable takes z and returns a PyMC ``.dist()`` that is smooth in z.
    noise : float or array_like
        The scale of the noise in a named channel.
    prior, **options
        As in `spiked_wigner`.

    Returns
    -------
    xarray.Dataset

    Examples
    --------
    >>> glm(alpha=[1.0, 2.0], channel="logistic", noise=[0.1, 0.5, 1.0]).mmse.sizes
    Frozen({'alpha': 2, 'noise': 3})
    """
    law = as_prior(prior)
    parameters = {"alpha": checked("alpha", alpha)}
    if isinstance(function := as_output(channel), OutputFunction):
        output = function.tabulated(law.second_moment)
        return state_evolution(lambda alpha: _Linear(alpha, output), parameters, law, **options)

    if channel not in _NAMED_OUTPUTS:
        raise ValueError(
            f"channel must be one of {list(_NAMED_OUTPUTS)} or a function from z to a PyMC "
            f"distribution, got {channel!r}."
        )
    parameters["noise"] = checked("noise", noise)
    if channel == "gaussian" and np.any(parameters["noise"] ** 2 == 0):
        raise ValueError("A Gaussian output without noise has no density. Pass a small noise > 0.")

    def build(alpha: float, noise: float) -> _Linear:
        return _Linear(alpha, _NAMED_OUTPUTS[channel](law.second_moment, noise))

    return state_evolution(build, parameters, law, **options)


def perceptron(alpha: ArrayLike, prior: Any = "ising", **options: Any) -> xr.Dataset:
    """Predict the noiseless perceptron (2.8), y = sign(X s).

    Parameters
    ----------
    alpha : float or array_like
        The number of labels per weight.
    prior, **options
        As in `spiked_wigner`.

    Returns
    -------
    xarray.Dataset

    Examples
    --------
    >>> perceptron([0.5, 1.4]).mmse.values.round(4)
    array([0.7069, 0.    ])
    """
    return glm(alpha, "probit", 0.0, prior, **options).drop_vars("noise")


_NAMED_OUTPUTS: dict[str, Callable[[float, float], Output]] = {
    "gaussian": lambda power, noise: GaussianOutput(noise),
    "probit": SignOutput.probit,
    "logistic": SignOutput.logistic,
}


@dataclass
class _Tensor:
    strength: float
    order: int
    power: float  # E s^2, so that the overlap with the signal is power - mmse

    def snr(self, mmse: np.ndarray) -> np.ndarray:
        overlap = np.maximum(self.power - mmse, 0)
        return self.strength * overlap ** (self.order - 1) / math.factorial(self.order - 1)

    def information(self, mmse: float) -> float:
        unexplained = self.power**self.order - (self.power - mmse) ** self.order
        return self.strength * unexplained / (2 * math.factorial(self.order))


@dataclass
class _Wishart:
    strength: float
    alpha: float
    power: float

    def snr(self, mmse: np.ndarray) -> np.ndarray:
        overlap_of_u = np.tanh(self._fields_on_u(mmse)) ** 2 @ _NOISE_WEIGHTS
        return self.alpha * self.strength * overlap_of_u

    def information(self, mmse: float) -> float:
        fields = self._fields_on_u(np.array([mmse, 0]))
        entropy_of_u = np.logaddexp(0, -2 * fields) @ _NOISE_WEIGHTS
        return self.alpha * (self.strength * mmse / 2 - entropy_of_u[0] + entropy_of_u[1])

    def _fields_on_u(self, mmse: np.ndarray) -> np.ndarray:
        """Return the field on an entry of u whose true value is +1, at each node of the noise."""
        snr = self.strength * np.maximum(self.power - mmse, 0)[:, None]
        return snr + np.sqrt(snr) * _NOISE_NODES


_NOISE_NODES = np.linspace(-8, 8, 81)
_NOISE_WEIGHTS = special.softmax(-(_NOISE_NODES**2) / 2)


@dataclass
class _Linear:
    alpha: float
    output: Output

    def snr(self, mmse: np.ndarray) -> np.ndarray:
        return self.alpha * self.output.fisher(mmse)

    def information(self, mmse: float) -> float:
        return self.alpha * self.output.information(mmse)
