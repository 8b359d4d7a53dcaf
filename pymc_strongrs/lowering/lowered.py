"""Lower a model: choose each term's route, check it, and keep the numbers up to date."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.compile import SharedVariable
from pytensor.graph import Variable, ancestors

from pymc_strongrs.core.evaluate import leaf_value
from pymc_strongrs.kernels.ising import Couplings
from pymc_strongrs.kernels.problem import Problem
from pymc_strongrs.lowering.check import Checker
from pymc_strongrs.lowering.collect import collect
from pymc_strongrs.lowering.forms import shape_of
from pymc_strongrs.lowering.general import compile_general
from pymc_strongrs.lowering.interpret import Interpreter
from pymc_strongrs.lowering.layout import lay_out, single_site_terms, site_levels
from pymc_strongrs.lowering.live import Guards, Live, Recording, Unsupported, current
from pymc_strongrs.lowering.pieces import Factors
from pymc_strongrs.lowering.routes import Routes, Term
from pymc_strongrs.lowering.sites import Block, find_blocks
from pymc_strongrs.lowering.spins import to_couplings
from pymc_strongrs.lowering.terms import derive_terms


class Lowered:
    """A model's log-density as a function of some discrete variables.

    Parameters
    ----------
    model
        It is read and never changed.
    variables
        The free variables whose elements are the sites.
    point
        Values of the other free variables, by the names of their value variables. If there are
        any, all that no site affects is left out.
    alphabets
        The values of variables that do not declare them, by name.
    """

    def __init__(
        self,
        model: pm.Model,
        variables: Sequence[Variable],
        point: Mapping[str, np.ndarray] | None = None,
        alphabets: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self._lower(model, find_blocks(model, variables, alphabets or {}), point or {})

    def _lower(
        self,
        model: pm.Model,
        own: Sequence[Block],
        point: Mapping[str, np.ndarray],
        allow_general: bool = True,
    ) -> None:
        self.blocks, self.levels, names = own, site_levels(own), {block.name for block in own}
        graphs, sources = derive_terms(model, untransformed=names)
        by_value = {model.rvs_to_values[model[block.name]]: block for block in self.blocks}
        blocks = {var: by_value[source] for var, source in sources.items() if source in by_value}
        self._data = {
            source: leaf_value(source)
            for source in sources.values()
            if isinstance(source, SharedVariable)
        }
        self._others = {
            source.name: Live(np.array(point[source.name], source.dtype))
            for source in sources.values()
            if source not in by_value and source not in self._data
        }
        known = {
            var: self._data[source] if source in self._data else self._others[source.name]
            for var, source in sources.items()
            if var not in blocks
        }

        self._guards = Guards()
        tables = {var: block.table() for var, block in blocks.items()}
        interpreter = Interpreter(known | tables, self._guards)
        checker = Checker(blocks, known, sources, self.levels)
        self.terms: list[Term] = []
        own_first = sorted(graphs, key=lambda name: name not in names)
        with np.errstate(all="ignore"):
            for name in own_first:
                graph = graphs[name]
                if self._others and blocks.keys().isdisjoint(ancestors([graph])):
                    continue
                expected = checker.expected(name, graph)
                try:
                    value = interpreter.term(graph)
                    term = Term(name, collect(value, 1.0, shape_of(value), self._guards))
                    checker.confirm(term.pieces, expected)
                except (Unsupported, RecursionError) as obstacle:
                    if not allow_general:
                        raise Unsupported(f"in {name!r}, {obstacle}") from obstacle
                    general = compile_general(graph, blocks, interpreter, len(self.levels))
                    term = Term(name, [general], str(obstacle))
                self.terms.append(term)
                if name in names:
                    checker.keep_within(current(single_site_terms(term.pieces, self.levels)[1]))
            self.pieces = [piece for term in self.terms for piece in term.pieces]
            if self._others:  # beside other steps only differences matter
                self.pieces = [
                    p for p in self.pieces if not isinstance(p, Factors) or p.table.sites
                ]
            self._couplings = to_couplings(self.pieces, self.levels, self._guards)
        self.constrained = self.couplings is None and checker.is_constrained(self.terms)
        self._recording = Recording([self._couplings or self._problem], self._guards)

    @property
    def dtype(self) -> type:
        """The narrowest dtype for draws of the sites' states."""
        return np.int8 if self.levels.max(initial=1) <= 128 else np.int16

    @property
    def routes(self) -> Routes:
        """An account of the route that each term took."""
        return Routes(self.terms, vectorised=self.couplings is not None)

    @functools.cached_property
    def _problem(self) -> Any:
        with np.errstate(all="ignore"):
            return lay_out(self.pieces, self.blocks, self.constrained)

    @functools.cached_property
    def _prior(self) -> Any:
        own = [piece for term in self.terms[: len(self.blocks)] for piece in term.pieces]
        return current(single_site_terms(own, self.levels)[1])

    @property
    def couplings(self) -> Couplings | None:
        """The arrays for the vectorised kernel, if the model suits it."""
        return current(self._couplings)

    @property
    def problem(self) -> Problem:
        """The arrays for the kernel that takes any alphabet; not refreshed if `couplings` are."""
        return current(self._problem)

    def refresh(self, point: Mapping[str, np.ndarray]) -> bool:
        """Follow the other variables. Return False if the model must be lowered again."""
        if any(leaf_value(source) is not value for source, value in self._data.items()):
            return False
        moved = False
        for name, live in self._others.items():
            if live in self._recording.inputs and not np.array_equal(live.value, point[name]):
                live.value, moved = np.array(point[name], live.value.dtype), True
        return not moved or self._recording.replay()

    def draw_start(self, rng: np.random.Generator) -> np.ndarray:
        """Draw each site from the single-site part of its prior, among the values it can take."""
        logits = self._prior[:-1]
        if self.couplings is None:
            logits = np.where(self.problem.unary[:-1] > -np.inf, np.maximum(logits, -1e3), -np.inf)
        return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
