"""What the ready-made models share: the signal's prior, and planted or supplied data."""

from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pymc.distributions.shape_utils import change_dist_size
from pytensor.tensor import TensorVariable

from pymc_strongrs.core.resources import require_memory
from pymc_strongrs.core.variables import find_signal
from pymc_strongrs.modelling.marks import mark_signal
from pymc_strongrs.modelling.planting import plant_in_place
from pymc_strongrs.modelling.spin import Spin

BYTES_PER_ENTRY = 120  # to plant, lower and sample one number or index of the data

type PriorLike = str | TensorVariable


def new_model(**coords: Any) -> pm.Model:
    """Return an empty model that is no part of one that the caller may have open."""
    return pm.Model(coords=coords, model=None)


def add_signal(prior: PriorLike, n: int, name: str = "sigma") -> TensorVariable:
    """Add n independent sites to the model on the context stack."""
    if isinstance(prior, str) and prior in ("ising", "uniform"):
        return Spin(name, shape=n) if prior == "ising" else pm.Uniform(name, -1, 1, shape=n)
    if not (isinstance(prior, TensorVariable) and prior.owner and prior.name is None):
        raise ValueError(
            "prior must be 'ising', 'uniform' or an unnamed bounded distribution such as "
            f"pm.Bernoulli.dist(0.1), got {prior!r}."
        )
    return pm.modelcontext(None).register_rv(change_dist_size(prior, n), name)


def add_data(
    observed: ArrayLike | None, shape: tuple[int, ...], dtype: type = float
) -> TensorVariable:
    """Add the container of the observations, blank if they are to be planted."""
    values = np.zeros(shape, dtype) if observed is None else np.asarray(observed)
    if values.shape != shape:
        raise ValueError(f"observed must have shape {shape}, got {values.shape}.")
    if not np.isfinite(values).all():
        raise ValueError("observed contains NaN or infinity. Drop or replace those entries.")
    if np.ma.is_masked(observed):
        raise ValueError("observed has masked entries. Write the model by hand to impute them.")
    if dtype is int and (values % 1).any():
        raise ValueError("observed must hold whole numbers, since the likelihood is discrete.")
    return pm.Data("y_data", values.astype(dtype))


def finish(model: pm.Model, observed: ArrayLike | None, rng: np.random.Generator) -> pm.Model:
    """Plant a signal and data in a new model, unless the user supplied the data."""
    if observed is None:
        return plant_in_place(model, "sigma", rng)
    return with_signal(model)


def with_signal(model: pm.Model) -> pm.Model:
    """Mark the signal of a new model."""
    mark_signal(model, "sigma", find_signal(model, "sigma")[1])
    return model


def require_entries(entries: float, what: str) -> None:
    """Refuse at once a model that could not be built and sampled in memory."""
    require_memory(BYTES_PER_ENTRY * entries, what, "Lower n.")


def site_indices(name: str, rows: ArrayLike, n: int, width: int | None = None) -> np.ndarray:
    """Return a user's table of site numbers, or say what is wrong with it."""
    rows = np.asarray(rows)
    if (
        rows.ndim != 2
        or rows.shape[1] != (width or rows.shape[1])
        or not np.isin(rows, np.arange(n)).all()
    ):
        raise ValueError(
            f"{name} must have shape (rows, {width or 'sites per row'}) and hold site numbers "
            f"from 0 to {n - 1}."
        )
    return rows.astype(int)


def as_bits(observed: ArrayLike | None) -> np.ndarray | None:
    """Read binary observations that are coded 0/1 or -1/+1."""
    if observed is None:
        return None
    if not (np.isin(observed, (0, 1)).all() or np.isin(observed, (-1, 1)).all()):
        raise ValueError("observed must hold only 0 and 1, or only -1 and +1.")
    return np.asanyarray(observed) > 0
