"""Predictions for sparse models of +-1 spins, by population dynamics."""

from typing import Any

import xarray as xr
from numpy.typing import ArrayLike

from pymc_strongrs.theory.population import Ensemble, population_dynamics
from pymc_strongrs.theory.results import checked, single_integer


def censored_block_model(degree: ArrayLike, noise: ArrayLike, **options: Any) -> xr.Dataset:
    """Predict the censored block model: each edge of a random graph shows a noisy s_i s_j.

    Parameters
    ----------
    degree : float or array_like
        The mean of the Poisson degrees.
    noise : float or array_like
        The probability that an edge shows the wrong sign.
    **options
        population : int, default 10,000
            The size of the population. Errors fall with its square root.
        random_seed : int or numpy.random.Generator, optional
            Makes the result reproducible.
        progressbar : bool, default False
            Show progress through the values of the parameters.
        orders, bins, n, epsilon, s, lambdas
            As in `spiked_wigner`.

    Returns
    -------
    xarray.Dataset
        The fields listed in `pymc_strongrs.theory`, with their Monte Carlo errors.

    Examples
    --------
    >>> prediction = censored_block_model(degree=5, noise=0.2, population=4000, random_seed=1)
    >>> prediction.multioverlap.sel(order=[2, 4]).values.round(1)
    array([0.6, 0.5])
    """

    def build(degree: float, noise: float) -> Ensemble:
        return Ensemble(degree, arity=2, coupling=1 - 2 * noise)

    parameters = {"degree": checked("degree", degree), "noise": checked("noise", noise, high=1)}
    return population_dynamics(build, parameters, **options)


def stochastic_block_model(degree: ArrayLike, contrast: ArrayLike, **options: Any) -> xr.Dataset:
    """Predict the block model of two equal groups.

    Sites i and j are joined with probability degree (1 + contrast s_i s_j) / N.

    Parameters
    ----------
    degree : float or array_like
        The mean degree.
    contrast : float or array_like
        From -1, edges only between the groups, to 1, edges only within them.
    **options
        As in `censored_block_model`.

    Returns
    -------
    xarray.Dataset

    Examples
    --------
    Nothing can be learnt while degree contrast^2 < 1:

    >>> round(stochastic_block_model(degree=3, contrast=0.3, random_seed=1).mmse.item(), 4)
    1.0
    """

    def build(degree: float, contrast: float) -> Ensemble:
        return Ensemble(degree, arity=2, coupling=contrast, signed=False)

    parameters = {
        "degree": checked("degree", degree),
        "contrast": checked("contrast", contrast, low=-1, high=1),
    }
    return population_dynamics(build, parameters, **options)


def ldgm(alpha: ArrayLike, order: int = 3, noise: ArrayLike = 0.1, **options: Any) -> xr.Dataset:
    """Predict a low-density generator-matrix code: noisy parities of uniformly chosen spins.

    Parameters
    ----------
    alpha : float or array_like
        The number of parities per spin.
    order : int
        The number of spins in a parity.
    noise : float or array_like
        The probability that a parity is flipped.
    **options
        As in `censored_block_model`.

    Returns
    -------
    xarray.Dataset

    Examples
    --------
    >>> ldgm(alpha=2.0, order=3, noise=0.05, population=1000, random_seed=1).dominant.item()
    'informed'
    """
    order = single_integer("order", order, low=1)

    def build(alpha: float, noise: float) -> Ensemble:
        return Ensemble(alpha * order, arity=order, coupling=1 - 2 * noise)

    parameters = {"alpha": checked("alpha", alpha), "noise": checked("noise", noise, high=1)}
    return population_dynamics(build, parameters, **options)


def ldpc(
    bit_degree: ArrayLike = 3, check_degree: ArrayLike = 6, noise: ArrayLike = 0.05, **options: Any
) -> xr.Dataset:
    """Predict syndrome decoding of a regular low-density parity-check code.

    The signal is the 0/1 error pattern of a binary symmetric channel. Multioverlaps and zeta
    read it as -1/+1, and the MMSE is that of the bits. The uninformed branch is the outcome of
    belief propagation.

    Parameters
    ----------
    bit_degree, check_degree : int or array_like
        The number of checks on a bit, and of bits in a check.
    noise : float or array_like
        The probability that a bit is flipped.
    **options
        As in `censored_block_model`.

    Returns
    -------
    xarray.Dataset

    Examples
    --------
    >>> ldpc(noise=[0.05, 0.09, 0.12], population=2000, random_seed=1).dominant.values.tolist()
    ['both', 'informed', 'uninformed']
    """

    def build(bit_degree: int, check_degree: int, noise: float) -> Ensemble:
        return Ensemble(bit_degree, check_degree, 1.0, regular=True, prior_mean=2 * noise - 1)

    parameters = {
        "bit_degree": checked("bit_degree", bit_degree, low=1, integer=True),
        "check_degree": checked("check_degree", check_degree, low=2, integer=True),
        "noise": checked("noise", noise, high=1),
    }
    prediction = population_dynamics(build, parameters, **options)
    # A bit's range is half a spin's.
    return prediction.assign(
        {name: field / 4 for name, field in prediction.items() if "mmse" in str(name)}
    )
