"""Recognise a model by what it is, and not by the code that made it."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import Variable

from pymc_strongrs.core.evaluate import evaluate
from pymc_strongrs.core.terms import term_function
from pymc_strongrs.core.variables import default_values, find_signal
from pymc_strongrs.modelling.marks import stored_truths
from pymc_strongrs.studies.recipe import Cell, Instance, Recipe

FEATURES = ["truth", "data", "logp at the truth", "logp off the truth"]
TOLERANCE: dict[str, Any] = {"rtol": 1e-10, "atol": 1e-7}


def model_checksums(model: pm.Model, var_name: str | None) -> xr.DataArray:
    """Reduce a planted model's truth, data and log-density to a few numbers."""
    signal, _ = find_signal(model, var_name)
    truth = np.asarray(stored_truths(model).get(signal.name))
    data = evaluate([model.rvs_to_values[rv] for rv in model.observed_RVs])
    features = [truth], data, *_logp_terms(model, signal, [truth, np.roll(truth, 1)])
    return xr.DataArray(list(map(_checksum, features)), {"feature": FEATURES})


def has_mirror_symmetry(model: pm.Model, var_name: str | None) -> bool:
    """Tell whether mirroring the signal keeps the log-density, at the truth and next to it."""
    signal, support = find_signal(model, var_name)
    truth = np.asarray(stored_truths(model).get(signal.name))
    mirror = (support.low + support.high - truth).astype(truth.dtype)
    first = np.arange(truth.size).reshape(truth.shape) == 0
    values = [truth, np.where(first, mirror, truth), mirror, np.where(first, truth, mirror)]
    totals = [sum(map(np.sum, terms)) for terms in _logp_terms(model, signal, values)]
    return bool(np.isfinite(totals[0]) and np.allclose(totals[:2], totals[2:], **TOLERANCE))


def _logp_terms(model: pm.Model, signal: Variable, values: list[np.ndarray]) -> list[list]:
    """Give the terms of the log-density at each value of the signal, other variables fixed."""
    others = {rv.name: x for rv, x in default_values(model, model.free_RVs).items()}
    terms = term_function(model, stabilise=False)  # Stored checksums round as the model is written.
    return [list(terms(others | {signal.name: x}).values()) for x in values]


def _checksum(arrays: list[np.ndarray]) -> float:
    """Sum with weights that notice a permutation. Impossible terms count, but stay finite."""
    flat = (np.nan_to_num(np.ravel(x).astype(float), posinf=7, neginf=-7) for x in arrays)
    return sum(float(values @ (2 + np.cos(np.arange(values.size)))) for values in flat)


def matches(first: xr.DataArray, second: xr.DataArray) -> bool:
    """Compare fingerprints, up to the rounding that differs between machines and releases."""
    return np.allclose(first, second, **TOLERANCE)


def check_seeding(recipe: Recipe, cell: Cell) -> None:
    """Refuse a ``build`` whose instances do not follow from its ``random_seed``."""

    def planted(number: int) -> xr.DataArray:
        return model_checksums(recipe.planted(Instance(cell, number)), recipe.var_name)

    first, remedy = planted(0), "Pass its random_seed to everything in it that is random."
    if not matches(first, planted(0)):
        raise ValueError(f"build gave two different models for one random_seed. {remedy}")
    if all(matches(first, planted(number)) for number in range(1, 20)):
        raise ValueError(f"build gives the same model for every random_seed. {remedy}")
