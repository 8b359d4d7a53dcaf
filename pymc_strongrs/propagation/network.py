"""Sort a graph's factors into blocks, and iterate their messages to a fixed point."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from pymc_strongrs.graph.factor_graph import FactorGraph, Term
from pymc_strongrs.graph.factors import IMPOSSIBLE, General, Link, Quadratic, Tables, arity
from pymc_strongrs.kernels.messages import BARRED
from pymc_strongrs.propagation.block import Block, Unsupported, probabilities
from pymc_strongrs.propagation.couplings import split_couplings
from pymc_strongrs.propagation.links import read_link
from pymc_strongrs.propagation.merging import merge
from pymc_strongrs.propagation.quadratic import read_quadratic
from pymc_strongrs.propagation.tables import SumProduct

PERTURBATION = 0.1  # nats, on each value of each site
CERTAINTY = 30.0  # nats
# The step shrinks when a change reverses the one before, or when changes have stopped falling.
REVERSAL, PATIENCE, SHRINK, GROWTH, LEAST_STEP = -0.5, 40, 0.7, 1.02, 0.05
IMPOSSIBLE_MODEL = "Every state is impossible. Check the data and the constraints."


class FixedPoint(NamedTuple):
    """Where the iteration stopped. ``marginals`` has the shape (sites, values)."""

    marginals: np.ndarray
    log_evidence: float
    converged: bool
    iterations: int


def _read(term: Term, graph: FactorGraph) -> Iterator[Block | Tables]:
    singles = graph.single_site_terms(term.factors)[:-1]
    for factor in term.factors:
        if isinstance(factor, General):
            raise Unsupported(f"{term.name!r} does not split into factors: {factor.obstacle}")
        if isinstance(factor, Quadratic):
            yield from read_quadratic(factor, singles, graph)
        elif isinstance(factor, Link):
            yield from read_link(factor, graph)
        else:
            yield factor


class Network:
    """The messages on a graph whose sites are discrete and whose parameters are numbers."""

    def __init__(self, graph: FactorGraph) -> None:
        if graph.is_continuous:
            raise Unsupported("it has continuous sites")
        parts = [part for term in graph.terms for part in _read(term, graph)]
        tables = [x for x in parts if isinstance(x, Tables) and len(x.table.row)]
        self._blocks, tables = split_couplings(tables, graph)
        self._blocks += [x for x in parts if isinstance(x, Block)]
        # Tables converge fastest in turn, but would then outrun any other block.
        self._in_turn = self._is_exact = not self._blocks
        if joint := [x for x in tables if arity(x) > 1]:
            self._blocks.append(block := SumProduct(merge(joint, graph), graph.levels))
            self._is_exact &= block.is_forest

        local = graph.single_site_terms(tables)
        constants = (x.summands(np.zeros(1, int)).sum() for x in tables if not arity(x))
        self._local, self._constant = local[:-1], local[-1, 0] + sum(constants)
        if not (self._constant > -np.inf and (self._local.max(axis=1) > -np.inf).all()):
            raise ValueError(IMPOSSIBLE_MODEL)
        # The single-site part of an expanded interaction says nothing on its own.
        alone = [x for term in graph.terms if not term.is_joint for x in term.factors]
        self._prior = np.where(
            self._local > IMPOSSIBLE, graph.single_site_terms(alone)[:-1], self._local
        )

    def perturbed_prior(self, rng: np.random.Generator) -> np.ndarray:
        """Return the beliefs before any interaction, with noise that breaks their symmetries."""
        return self._prior + rng.normal(0, PERTURBATION, self._prior.shape)

    def certain_of(self, state: np.ndarray) -> np.ndarray:
        """Return beliefs that favour one state overwhelmingly."""
        is_held = state[:, None] == np.arange(self._prior.shape[1])
        return np.where(self._prior > -np.inf, CERTAINTY * is_held, -np.inf)

    def _advance(self, beliefs: np.ndarray, step: float, in_turn: bool) -> np.ndarray:
        """Update all messages once, and return the new beliefs."""
        new = sum((x.update(beliefs, step, in_turn) for x in self._blocks), self._local)
        for block in self._blocks:
            new = block.settle(new)
        return new

    def iterate(self, start: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """Yield the beliefs after each iteration, and the most that a marginal moved, undamped."""
        for block in self._blocks:
            block.reset()
        beliefs = self._advance(start, 1.0, in_turn=False)
        marginals, previous = probabilities(beliefs), np.zeros(beliefs.shape)
        step, longest, least, waited = 1.0, 1.0, np.inf, 0
        yield beliefs, np.inf
        while True:
            beliefs = self._advance(beliefs, step, self._in_turn)
            before, marginals = marginals, probabilities(beliefs)
            moved = marginals - before
            change = np.abs(moved).max() / step
            yield beliefs, change

            least, waited = (change, 0) if change < least else (least, waited + 1)
            if waited == PATIENCE:
                longest, least = max(longest * SHRINK, LEAST_STEP**0.5), np.inf
            sizes = (np.vdot(moved, moved) * np.vdot(previous, previous)) ** 0.5
            reverses, previous = np.vdot(moved, previous) < REVERSAL * sizes, moved
            step = min(max(step * (SHRINK if reverses else GROWTH), LEAST_STEP), longest)

    def log_evidence(self, beliefs: np.ndarray) -> float:
        """Return the Bethe approximation of the log of the summed density."""
        marginals = probabilities(beliefs)
        own = np.sum(marginals * np.where(marginals > 0, self._local, 0) + entr(marginals))
        return float(self._constant + own + sum(x.log_evidence(beliefs) for x in self._blocks))

    def solve(self, start: np.ndarray, max_iterations: int, tolerance: float) -> FixedPoint:
        """Iterate from some beliefs until no marginal moves by more than a tolerance."""
        for count, (beliefs, change) in enumerate(self.iterate(start), 1):  # noqa: B007
            if count == max_iterations or not change > tolerance:
                break
        evidence = self.log_evidence(beliefs)
        consistent = evidence > BARRED / 2
        if self._is_exact and count > 1 and not consistent:
            raise ValueError(IMPOSSIBLE_MODEL)
        converged = bool(change <= tolerance and consistent)
        return FixedPoint(probabilities(beliefs), evidence, converged, count)
