"""Attach the Gaussian and exponential side observations to a signal."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.util import RandomState
from pytensor.graph import Variable

from pymc_strongrs.core.channels import Channels, draw_channels
from pymc_strongrs.core.resources import require_memory
from pymc_strongrs.core.seeding import generator
from pymc_strongrs.core.support import Support
from pymc_strongrs.core.variables import find_signal
from pymc_strongrs.modelling.marks import (
    checked_truth,
    copy_model,
    mark_signal,
    mark_truth,
    put_data,
    stored_truths,
)
from pymc_strongrs.modelling.planting import redraw


def perturb(
    model: pm.Model,
    var_name: str | None = None,
    truth: Any = None,
    epsilon: float | None = None,
    s: float | None = None,
    lambdas: Sequence[Any] | None = None,
    *,
    random_seed: RandomState = None,
) -> pm.Model:
    """Return a copy of a model with weak side observations of its signal.

    These are (2.12)-(2.18) of Barbier and Panchenko for a two-valued signal, and (2.36)-(2.40)
    for any other. They leave the free entropy per site unchanged as N grows, and force every
    multioverlap to concentrate.

    Parameters
    ----------
    model : pymc.Model
        It is left unchanged.
    var_name : str, optional
        The signal. It can be left out if only one variable can be it.
    truth : array_like or "posterior", optional
        The value that is observed; by default the model's ``<var_name>_true``. "posterior" takes
        a posterior draw in its place, (3.49). The result is then a probe of the posterior's
        structure, and no longer the inference on your data alone.
    epsilon : float, default N**(-1/5) / 4
        The scale of the Gaussian channels, (2.13).
    s : float, default N**(3/4)
        The mean number of observations in each exponential channel, (2.14).
    lambdas : sequence, optional
        ``[lambda_0, lambda_1, ...]`` for a two-valued signal, otherwise a pair of lists: the
        Gaussian and the exponential lambdas. By default they are drawn as in the paper.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    pymc.Model
        It has the observed variables ``<var_name>_gauss`` and ``<var_name>_exp``.

    Examples
    --------
    >>> from pymc_strongrs.models import spiked_wigner
    >>> model = perturb(spiked_wigner(n=50, snr=2.0, random_seed=1), random_seed=2)
    >>> model.observed_RVs
    [y, sigma_gauss, sigma_exp]
    """
    signal, support = find_signal(model, var_name)
    name, rng = signal.name, generator(random_seed, "perturb")
    if taken := {f"{name}_gauss", f"{name}_exp"} & set(model.named_vars):
        raise ValueError(
            f"The model already has {min(taken)!r}. Perturb the unperturbed model, or rename it."
        )
    truth = _truth(model, signal, support, truth, rng)
    channels = draw_channels(truth.size, support.levels, rng, epsilon, s, lambdas)
    require_memory(200 * channels.s * len(channels.exp_lambda), "The side observations", "Lower s.")

    copy = copy_model(model)
    mark_signal(copy, name, support)
    mark_truth(copy, name, truth)
    side = _add_channels(copy, name, support, truth.size, channels, rng)
    redraw(copy, side, {copy[name]: truth}, rng)
    return copy


def _truth(
    model: pm.Model, signal: Variable, support: Support, truth: Any, rng: np.random.Generator
) -> np.ndarray:
    if isinstance(truth, str) and truth == "posterior":
        from pymc_strongrs.sampling.replicas import sample_replicas

        trace = sample_replicas(
            model, signal.name, replicas=4, draws=1, random_seed=rng, progressbar=False
        )
        truth = trace.posterior[signal.name].values[0, 0]
    if truth is not None:
        return checked_truth(model, signal, support, truth)
    if (stored := stored_truths(model).get(signal.name)) is None:
        raise ValueError(
            f"Side observations need the true value of {signal.name!r}, and the model has no "
            f"'{signal.name}_true'. Call plant(model) first, or pass truth=. On real data, "
            "truth='posterior' uses a posterior draw, which probes the posterior but changes it."
        )
    return stored


def _add_channels(
    model: pm.Model,
    name: str,
    support: Support,
    n: int,
    channels: Channels,
    rng: np.random.Generator,
) -> list[Variable]:
    """Add the two observed variables, with blank data."""

    def data(suffix: str, value: Any) -> Variable:
        return put_data(model, f"{name}_{suffix}", value)

    counts = rng.poisson(channels.s, len(channels.exp_lambda))
    site = data("exp_site", rng.integers(n, size=counts.sum()))
    channel = data("exp_channel", np.repeat(np.arange(len(counts)), counts))
    data("s", channels.s)
    snr = data("gauss_lambda", channels.gauss_lambda) * data("epsilon", channels.epsilon)
    coefficients = data("exp_polynomial", channels.exp_polynomial)
    strength = data("exp_lambda", channels.exp_lambda)

    spin = pt.as_tensor(model[name], allow_xtensor_conversion=True).ravel()
    if support[:2] != (-1, 1):
        spin = (spin - np.float64(support.centre)) / np.float64(support.radius)
    powers = pt.stack(list(itertools.accumulate([spin] * len(channels.gauss_lambda), operator.mul)))
    *lower, polynomial = (coefficients[channel, p] for p in range(channels.exp_polynomial.shape[1]))
    for coefficient in reversed(lower):
        polynomial = polynomial * spin[site] + coefficient

    blank_gauss = pytensor.shared(np.zeros((len(channels.gauss_lambda), n)))
    with model:
        return [
            pm.Normal(f"{name}_gauss", pt.sqrt(snr)[:, None] * powers, 1.0, observed=blank_gauss),
            pm.Exponential(
                f"{name}_exp",
                lam=1 + strength[channel] * polynomial,
                observed=pytensor.shared(np.ones(counts.sum())),
            ),
        ]
