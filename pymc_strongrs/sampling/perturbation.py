"""Perturb a model, around its truth or around a draw from its posterior."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.util import RandomState
from pytensor.graph import Variable

from pymc_strongrs.core.channels import draw_channels
from pymc_strongrs.core.seeding import generator
from pymc_strongrs.core.support import Support
from pymc_strongrs.core.variables import find_signal
from pymc_strongrs.modelling.marks import checked_truth, stored_truths
from pymc_strongrs.modelling.side_channels import with_side_channels
from pymc_strongrs.sampling.replicas import sample_replicas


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
    return with_side_channels(model, name, support, truth, channels, rng)


def _truth(
    model: pm.Model, signal: Variable, support: Support, truth: Any, rng: np.random.Generator
) -> np.ndarray:
    if isinstance(truth, str) and truth == "posterior":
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
