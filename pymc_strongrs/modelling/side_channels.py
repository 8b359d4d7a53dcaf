"""Attach the Gaussian and exponential side observations to a signal."""

import itertools
import operator
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Variable

from pymc_strongrs.core.channels import Channels, exponential_rate, polynomial_at
from pymc_strongrs.core.resources import require_memory
from pymc_strongrs.core.support import Support
from pymc_strongrs.modelling.marks import (
    copy_model,
    mark_signal,
    mark_truth,
    put_data,
)
from pymc_strongrs.modelling.planting import redraw


def with_side_channels(
    model: pm.Model,
    name: str,
    support: Support,
    truth: np.ndarray,
    channels: Channels,
    rng: np.random.Generator,
) -> pm.Model:
    """Return a copy of a model that also sees a truth through some channels."""
    require_memory(200 * channels.s * len(channels.exp_lambda), "The side observations", "Lower s.")

    copy = copy_model(model)
    mark_signal(copy, name, support)
    mark_truth(copy, name, truth)
    side = _add_channels(copy, name, support, truth.size, channels, rng)
    redraw(copy, side, {copy[name]: truth}, rng)
    return copy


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
    own = (coefficients[channel, p] for p in range(channels.exp_polynomial.shape[1]))
    rate = exponential_rate(strength[channel], polynomial_at(own, spin[site]))

    blank_gauss = pytensor.shared(np.zeros((len(channels.gauss_lambda), n)))
    with model:
        return [
            pm.Normal(f"{name}_gauss", pt.sqrt(snr)[:, None] * powers, 1.0, observed=blank_gauss),
            pm.Exponential(f"{name}_exp", rate, observed=pytensor.shared(np.ones(counts.sum()))),
        ]
