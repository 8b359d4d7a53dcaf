"""Assemble ArviZ groups from draws and from a model's data."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_constants, find_observations

from pymc_strongrs.core.support import Support
from pymc_strongrs.core.trace_format import support_marks
from pymc_strongrs.lowering.candidates import CandidateBlock
from pymc_strongrs.lowering.sites import Block


def narrowest(values: np.ndarray) -> np.dtype:
    """Return the narrowest signed integer dtype that holds some values."""
    return np.min_scalar_type(-int(max(-int(values.min()), int(values.max()) + 1, 1)))


def to_values(block: Block, states: np.ndarray) -> np.ndarray:
    """Turn a variable's states (chains, draws, sites) into its values, in place where they fit."""
    own = states[..., block.span]
    if isinstance(block, CandidateBlock):
        own = own.astype(narrowest(block.support.values)) if block.support.levels else own
        return own.reshape(states.shape[:2] + block.shape)
    whole = (block.alphabet % 1 == 0).all()
    alphabet = block.alphabet.astype(narrowest(block.alphabet) if whole else float)
    values = own if alphabet.dtype == own.dtype else np.empty(own.shape, alphabet.dtype)
    steps = np.unique(np.diff(block.alphabet))
    for chain, out in zip(own, values, strict=True):
        if values is own and len(steps) == 1 and steps[0] < 128:
            out *= alphabet.dtype.type(steps[0])
            out += alphabet[0]
        else:
            out[...] = alphabet[chain]
    return values.reshape(states.shape[:2] + block.shape)


def _storable(labels: Sequence) -> np.ndarray:
    """Return labels as numbers or dates if netCDF can hold them so, and otherwise as text."""
    index = np.asarray(pd.Index(labels, tupleize_cols=False))
    return index if index.dtype.kind in "biufMm" else np.array(list(map(str, labels)))


def dataset(
    model: pm.Model, arrays: Mapping[str, np.ndarray], leading: Sequence[str] = ("chain", "draw")
) -> xr.Dataset:
    """Label arrays as `pm.sample` does, with the model's dims and coordinates."""
    variables, coords = {}, {}
    for name, array in arrays.items():
        named = model.named_vars_to_dims.get(name) or (None,) * (np.ndim(array) - len(leading))
        dims = [*leading, *(dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named))]
        variables[name] = dims, array
        for dim, length in zip(dims, np.shape(array), strict=True):
            if (labels := model.coords.get(dim)) is not None and len(labels) == length:
                coords[dim] = _storable(labels)
            elif leading:
                coords[dim] = np.arange(length)
    return xr.Dataset(variables, coords, attrs={"inference_library": "pymc_strongrs"})


def data_groups(model: pm.Model, name: str, support: Support) -> dict[str, xr.Dataset]:
    """Return ``observed_data`` and ``constant_data``, the second with the signal's support."""
    groups = {
        "observed_data": find_observations(model),
        "constant_data": find_constants(model) | support_marks(name, support),
    }
    return {
        group: dataset(
            model, {key: np.array(x) for key, x in arrays.items() if not hasattr(x, "nnz")}, ()
        )
        for group, arrays in groups.items()
        if arrays
    }
