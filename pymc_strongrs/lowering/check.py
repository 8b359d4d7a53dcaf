"""Check a model, and what it was lowered to, against its own log-density."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.graph import Constant, Variable, ancestors

from pymc_strongrs.core.evaluate import evaluate
from pymc_strongrs.graph.factor_graph import FactorGraph, Term, with_numbers
from pymc_strongrs.graph.factors import IMPOSSIBLE, Factor, Tables
from pymc_strongrs.graph.latent import Latent
from pymc_strongrs.graph.parameters import Known, current
from pymc_strongrs.graph.table import Table

STATES = 3  # at which the factors are compared with the model
NAN_STATES = 24  # at which NaN in the data is looked for in the log-density


class Checker:
    """A few random states, and what the unlowered graphs give there.

    Parameters
    ----------
    sites
        A graph with the latents, and perhaps no terms yet.
    latents, known
        What each input of the terms' graphs stands for.
    names
        The names of the data among those inputs.
    """

    def __init__(
        self,
        sites: FactorGraph,
        latents: Mapping[Variable, Latent],
        known: Mapping[Variable, Known],
        names: Mapping[Variable, str | None],
    ) -> None:
        self._sites, self._latents, self._names = sites, latents, names
        self._known = {var: current(value) for var, value in known.items()}
        self._rng, self._levels = np.random.default_rng(0), np.append(sites.levels, 1)
        self._states = self._rng.integers(self._levels, size=(STATES, len(self._levels)))

    def keep_within(self, prior: Term) -> None:
        """Redraw the sites whose value a prior rules out: other terms need not be defined there."""
        unary = self._sites.single_site_terms(prior.factors)
        for state in self._states:
            [sites] = np.nonzero(unary[np.arange(len(state)), state] == -np.inf)
            allowed = unary[sites] > -np.inf
            state[sites] = (allowed * (1 + self._rng.random(allowed.shape))).argmax(axis=1)

    def _elements(self, graph: Variable, states: np.ndarray, data: Mapping = {}) -> Iterator[tuple]:
        """Yield the states and the term's elements there. Stray indices are judged elsewhere."""
        for state in states:
            values = {var: latent.values(state) for var, latent in self._latents.items()}
            try:
                yield state, evaluate([graph], {**self._known, **values, **data})[0]
            except IndexError:
                continue

    def mismatch(
        self, name: str, graph: Variable, factors: Sequence[Factor], computed: Mapping
    ) -> str:
        """Say how some factors differ from a term, if they do. Raise if the model is at fault.

        ``computed`` has the values of the term's variables, as far as they are known.
        """
        variables, factors = list(ancestors([graph])), with_numbers(tuple(factors))
        single = any(var.owner and getattr(var.type, "dtype", "") == "float32" for var in variables)
        self._refuse_nan(name, graph, factors, computed)
        for state, elements in self._elements(graph, self._states):
            if np.any(elements == np.inf):
                raise ValueError(
                    f"The log-density of {name!r} is +inf in some states. Write an infinite "
                    "coupling as a constraint: 0 where it holds and -inf where it does not."
                )
            if not factors:
                continue
            summands = [np.ravel(factor.summands(state)) for factor in factors]
            wanted, found = np.sum(elements, dtype=float), sum(map(np.sum, summands))
            if not (wanted > -np.inf or found > -np.inf or any(np.inf in x for x in summands)):
                continue
            tolerance = (1 + np.sum(np.abs(elements), dtype=float)) * (1e-5 if single else 1e-9)
            rounding = 1e-13 * sum(np.abs(part).sum() for part in summands)
            if not (
                np.isfinite(found + wanted)
                and abs(found - wanted) <= tolerance + min(rounding, 1e-4)
            ):
                return f"its fast form gave {found:g} where the model gives {wanted:g}"
        return ""

    def _refuse_nan(
        self, name: str, graph: Variable, factors: Sequence[Factor], computed: Mapping
    ) -> None:
        """Raise if NaN in or from the data reaches the log-density. A term may well mask it."""
        filled = {}
        for var in ancestors([graph]):
            data: Any = var.data if isinstance(var, Constant) else computed.get(var)
            if not isinstance(data, np.ndarray | np.generic) and not hasattr(data, "nnz"):
                continue
            numbers = np.asarray(data.data if hasattr(data, "nnz") else data)
            if numbers.dtype.kind == "f" and numbers.size and np.isnan(numbers).any():
                typical = 1.0 if np.isnan(numbers).all() else np.nanmedian(numbers)
                filled[var] = np.nan_to_num(numbers, nan=typical, posinf=np.inf, neginf=-np.inf)
                if hasattr(data, "nnz"):
                    filled[var] = type(data)((filled[var], data.indices, data.indptr), data.shape)
        if not filled:
            return
        states = self._rng.integers(self._levels, size=(NAN_STATES, len(self._levels)))
        alike = np.arange(NAN_STATES // 3)[:, None] % self._levels
        states = np.concatenate([self._states, alike, states])
        pairs = zip(
            self._elements(graph, states), self._elements(graph, states, filled), strict=False
        )
        tables = [factor.table.used_values() for factor in factors if isinstance(factor, Tables)]
        if any(np.isnan(values).any() for values in tables) or any(
            np.any(~(own > -np.inf) & (other > -np.inf)) for (_, own), (_, other) in pairs
        ):
            labels = sorted(
                filter(
                    None,
                    (self._names.get(var, var.name) for var in ancestors(filled) if not var.owner),
                )
            )
            raise ValueError(
                f"The data {''.join(f'{label!r} ' for label in labels)}behind {name!r} contain "
                "NaN, or give it by themselves. Drop those entries, or pass a masked array as "
                "observed= to impute them."
            )


def refuse_overrun(graph: FactorGraph, name: str, index: Table, length: int) -> None:
    """Raise if an index leaves its axis at some assignment that no table factor rules out."""
    index, unary = index.flattened(), graph.single_site_terms(graph.factors)
    tables = graph.joint(Tables)
    firsts = np.cumsum([0, *(len(factor.table.row) for factor in tables)])
    outside = (index.values < -length) | (index.values >= length)
    for element in np.flatnonzero(outside.reshape(-1, index.rows).any(axis=0)[index.row]):
        sites = np.array([own[element] for own in index.sites], int) % len(unary)
        values = np.argwhere(outside[..., index.row[element]])  # (assignments, sites)
        allowed = (unary[sites, values] > -np.inf).all(axis=1)
        allowed &= ((sites[:, None] != sites) | (values[..., None] == values[:, None])).all((1, 2))
        for number in np.unique(graph.strides[sites[sites < len(graph.levels)]].indices):
            factor = tables[place := np.searchsorted(firsts, number, "right") - 1]
            own = [slot[number - firsts[place]] for slot in factor.table.sites]
            possible = (
                factor.table.values[..., factor.table.row[number - firsts[place]]] > IMPOSSIBLE
            )
            possible = possible.any(tuple(np.flatnonzero(~np.isin(own, sites))))
            allowed &= possible[*(values[:, np.argmax(sites == x)] for x in own if x in sites)]
        if allowed.any():
            stray = index.values[*values[allowed.argmax()], index.row[element]]
            users = [
                x.name
                for x in graph.latents
                if np.isin(sites, range(*x.span.indices(len(unary)))).any()
            ]
            raise IndexError(
                f"In {name!r}, an index{f' made from {users}' if users else ''} can be {stray}, "
                f"which is out of range for an axis of length {length}. Lengthen the array, or "
                "narrow the values that the index can take."
            )
