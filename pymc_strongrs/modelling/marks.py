"""Copy a model, and record in it what the diagnostics will need from its traces."""

from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pymc.model.fgraph import clone_model
from pytensor.graph import Variable

from pymc_strongrs.modelling.evaluate import leaf_value
from pymc_strongrs.modelling.support import Support, default_values
from pymc_strongrs.statistics.trace import FORMAT_VERSION


def copy_model(model: pm.Model) -> pm.Model:
    """Return an independent copy, with the initial values that `clone_model` refuses."""
    view: Any = object.__new__(type(model))
    view.__dict__.update(model.__dict__, rvs_to_initial_values={})
    copy = clone_model(view)
    copy.check_bounds = model.check_bounds
    for rv, initial_value in model.rvs_to_initial_values.items():
        if initial_value is not None:
            copy.set_initval(copy[rv.name], initial_value)
    return copy


def put_data(model: pm.Model, name: str, value: ArrayLike, dims: Any = None) -> Variable:
    """Add a data variable, or give an existing one a new value."""
    if name not in model.named_vars:
        return pm.Data(name, np.asarray(value), dims=dims, model=model)
    if model[name] not in model.data_vars:
        raise ValueError(f"The name {name!r} is needed for data about the signal. Rename yours.")
    model[name].set_value(np.asarray(value, model[name].dtype))
    return model[name]


def support_marks(name: str, support: Support) -> dict[str, np.ndarray]:
    """Return the entries of ``constant_data`` that identify the signal."""
    return {
        f"{name}_format": np.array(FORMAT_VERSION, np.int32),
        f"{name}_support": np.array([support.low, support.high, support.levels], float),
    }


def mark_truth(model: pm.Model, signal: Variable, support: Support, truth: np.ndarray) -> None:
    """Store the signal's support and true value in a model."""
    put_data(model, f"{signal.name}_true", truth, model.named_vars_to_dims.get(signal.name))
    for name, value in support_marks(signal.name, support).items():
        put_data(model, name, value)


def stored_truth(model: pm.Model, signal: Variable, support: Support) -> np.ndarray | None:
    """Return the signal's true value, if the model holds it."""
    stored = model.named_vars.get(f"{signal.name}_true")
    if stored is None or stored.owner is not None:
        return None
    return checked_truth(model, signal, support, leaf_value(stored))


def checked_truth(model: pm.Model, signal: Variable, support: Support, truth: Any) -> np.ndarray:
    """Return a truth in the signal's dtype, or say what is wrong with it."""
    truth, shape = np.asarray(truth), default_values(model, [signal])[signal].shape
    if truth.shape != shape:
        raise ValueError(
            f"The truth has shape {truth.shape}, but {signal.name!r} has shape {shape}. "
            "Give one value for each site."
        )
    if truth.dtype.kind not in "biuf" or not support.contains(truth).all():
        stray = truth[~support.contains(truth)] if truth.dtype.kind in "biuf" else truth
        raise ValueError(
            f"The truth holds {stray.flat[0]}, which is off the support of {signal.name!r}: "
            f"{support}. Code it with the same values as the signal."
        )
    return truth.astype(signal.dtype)
