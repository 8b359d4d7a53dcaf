"""Settle the actions by a model's own log-density, and compute its Deterministics anew."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pytensor.graph import ancestors

from pymc_strongrs.core.evaluate import evaluate
from pymc_strongrs.core.terms import term_function
from pymc_strongrs.statistics.actions import Action, Arrays
from pymc_strongrs.statistics.geometry import evenly_spaced
from pymc_strongrs.statistics.symmetry import is_moved
from pymc_strongrs.statistics.witness import Pool

CHECKED_DRAWS = 6
ROUNDINGS = 1000  # How many rounding errors two equal log-densities may differ by.


def side_channels(name: str) -> set[str]:
    """Give the observations with which `perturb` breaks a signal's symmetry on purpose."""
    return {f"{name}_gauss", f"{name}_exp"}


class NoSymmetryError(ValueError):
    """The model tells apart the draws that aligning would exchange."""


class ModelTerms:
    """The terms of a model's log-density, without Jacobians and without side channels."""

    def __init__(self, model: pm.Model, name: str):
        self.model, self.name, self._at = model, name, term_function(model)
        names = (term.name for term in model.basic_RVs + model.potentials)
        self.names = [*(x for x in names if x not in side_channels(name)), name]

    def __call__(self, draws: Arrays) -> np.ndarray:
        """Give each term at each draw, with the shape (draw, term)."""
        model, rows = self.model, []
        for row, signal in enumerate(draws[self.name]):
            point = {rv: np.asarray(draws[rv.name][row], rv.dtype) for rv in model.free_RVs}
            terms = self._at({rv.name: x for rv, x in point.items()})
            # A signal that is a Deterministic must follow from the free variables.
            strays = ~np.isclose(evaluate([model[self.name]], point)[0], signal)
            rows.append([*(np.sum(terms[x]) for x in self.names[:-1]), np.sum(strays)])
        return np.array(rows, float)


def model_terms(model: pm.Model | None, name: str, draws: Arrays) -> ModelTerms | None:
    """Read the model, or else the one on the context stack if the draws can be from it."""
    found = pm.Model.get_context(error_if_none=False) if model is None else model
    if found is None:
        return None
    if not hasattr(found, "free_RVs"):
        raise TypeError(f"`model` must be a PyMC model, got {type(found).__name__}.")
    if missing := [rv.name for rv in found.free_RVs if rv.name not in draws]:
        problem = f"The trace lacks {missing}"
    elif name not in found.named_vars:
        problem = f"The model has no {name!r}"
    else:
        terms = ModelTerms(found, name)
        try:
            terms({key: x[0, :1] for key, x in draws.items()})
        except (ValueError, IndexError, AssertionError) as error:  # as after `pm.set_data`
            problem = f"The draws do not fit the model's shapes ({error})"
        else:
            return terms
    if model is None:
        return None
    raise ValueError(f"{problem}. Pass the model that was sampled, or leave `model` out.")


class Invariance:
    """How far some actions are from leaving a model's log-density as it is, on a few draws."""

    def __init__(self, terms: ModelTerms, pools: Sequence[Pool]):
        self._terms, self._name = terms, terms.name
        self._free = {rv.name for rv in terms.model.free_RVs}
        pool = next(pool for pool in pools if is_moved(pool.moves).any())
        moved = np.argwhere(is_moved(pool.moves))
        rows = tuple(moved[evenly_spaced(len(moved), CHECKED_DRAWS)].T)
        self._moves, self._signal = pool.moves[rows], pool.aligned[rows]
        self._draws = {key: x[rows] for key, x in pool.others.items() if key in self._free}
        self._before = terms({**self._draws, self._name: pool.signal[rows]})
        sizes = np.abs(self._before).sum(axis=1, where=np.isfinite(self._before))
        dtypes = [pytensor.config.floatX, *(rv.dtype for rv in terms.model.basic_RVs)]
        precision = max(np.finfo(dtype).eps for dtype in dtypes if dtype.startswith("float"))
        self._tolerance = ROUNDINGS * precision * (1 + sizes)

    def settle(self, actions: Mapping[str, Action], options: Sequence[Action]) -> dict[str, Action]:
        """Give actions of the free variables under which the log-density stays, or refuse.

        The search starts at ``actions``, and takes any of the ``options`` that comes closer.
        """
        options = [x for x in options if self._free.issuperset(x.names)]
        best = {name: Action((name,)) for name in self._draws}
        best |= {name: x for name, x in actions.items() if x in options}
        changes, improved = self._changes(best), True
        while improved and changes.any():
            improved = False
            for option in options:
                freed = {k: Action((k,)) for name in option.names for k in best[name].names}
                trial = best | freed | dict.fromkeys(option.names, option)
                if changes.any() and (new := self._changes(trial)).sum() < changes.sum():
                    best, changes, improved = trial, new, True
        if changes.any():
            term = self._terms.names[changes.argmax()]
            raise NoSymmetryError(
                f"No way was found to flip or relabel {self._name!r} that leaves the model as it "
                f"is: the term {term!r} changes. Aligned draws would not be from the posterior. If "
                "the labels differ in their priors or their effects, use the trace as it is."
            )
        return best

    def _changes(self, actions: Mapping[str, Action]) -> np.ndarray:
        """Give a measure of the change in each term, or zeros if their sum stays."""
        draws = {self._name: self._signal}
        for action in dict.fromkeys(actions.values()):
            draws |= action(self._draws, self._moves)
        after = self._terms(draws)
        with np.errstate(invalid="ignore"):
            change = np.where(after == self._before, 0, after - self._before)
            # Terms can trade places, as the priors of two scalar means do.
            if (np.abs(change.sum(axis=1)) <= self._tolerance).all():
                return np.zeros(change.shape[1])
        return np.log1p(np.nan_to_num(np.abs(change), nan=np.finfo(float).max)).sum(axis=0)


def recompute(model: pm.Model, draws: xr.Dataset, names: Collection[str]) -> dict[str, np.ndarray]:
    """Give some of the model's Deterministics at the draws of its free variables."""
    free = xr.Dataset(
        {rv.name: draws[rv.name].astype(rv.dtype, copy=False) for rv in model.free_RVs}
    )
    values = pm.compute_deterministics(free, var_names=list(names), model=model, progressbar=False)
    return {name: values[name].values.astype(draws[name].dtype, copy=False) for name in names}


def downstream(model: pm.Model, changed: Collection[str]) -> set[str]:
    """Give the Deterministics that depend on some variables."""
    sources = {rv for rv in model.free_RVs if rv.name in changed}
    return {x.name for x in model.deterministics if sources & set(ancestors([x], model.free_RVs))}
