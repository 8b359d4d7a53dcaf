"""Starts from belief propagation, for chains that do not arrive from the prior."""

import itertools

import numpy as np
from scipy.optimize import linear_sum_assignment

from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.propagation.block import Unsupported
from pymc_strongrs.propagation.network import FixedPoint, Network

MIN_BITS = 64  # of a state; on a smaller model the beliefs are poor, and tempering is cheap
MAX_ITERATIONS, TOLERANCE = 200, 1e-3
NEGLIGIBLE = 10.0  # nats of evidence below the best fixed point
SAME = 0.1  # the most by which a marginal differs between two runs to one fixed point
MAX_TRIES, IDLE_TRIES = 12, 2  # to reach a better fixed point: in all, and in a row without one


class Guide:
    """Draws starts from a fixed point of belief propagation that outweighs all others known.

    Replicas that start in one state cannot reveal another, so `Guide.among` looks first. Every
    start comes from a random run of its own, and none sees the truth.
    """

    def __init__(self, network: Network, best: FixedPoint) -> None:
        self._network, self._best = network, best

    @classmethod
    def among(cls, graph: FactorGraph, rivals: np.ndarray) -> "Guide | None":
        """Return a guide, unless the messages fail or some other state matters.

        ``rivals`` are the possible states that chains have found by themselves. Messages that
        start at one must lead to the guide's fixed point, or to one of negligible evidence.
        """
        if graph.is_continuous or graph.inputs or np.log2(graph.levels).sum() <= MIN_BITS:
            return None
        try:
            network = Network(graph)
        except Unsupported:
            return None
        rng = np.random.default_rng(0)
        if not (first := _solve(network, network.perturbed_prior(rng))).converged:
            return None
        guide, found, idle = cls(network, first), [first], 0
        while idle < IDLE_TRIES and len(found) < MAX_TRIES:
            found.append(run := guide._retry(guide._best, rng))
            idle = 0 if run.log_evidence > guide._best.log_evidence + 1 else idle + 1
            guide._best = guide._best if idle else run
        informed = (_solve(network, network.certain_of(x)) for x in np.unique(rivals, axis=0))
        return guide if all(map(guide._allows, itertools.chain(found, informed))) else None

    def _retry(self, run: FixedPoint, rng: np.random.Generator) -> FixedPoint:
        """Start again at the sites of the commonest label and of the two rarest.

        A poor fixed point tends to give two groups one label, and to waste another.
        """
        ranked = np.argsort(run.marginals.sum(axis=0))
        state = run.marginals.argmax(axis=1)
        forgotten = np.isin(state, [*ranked[:2], ranked[-1]])[:, None]
        fresh, kept = self._network.perturbed_prior(rng), self._network.certain_of(state)
        return _solve(self._network, np.where(forgotten, fresh, kept))

    def _is_negligible(self, run: FixedPoint) -> bool:
        return not run.log_evidence > self._best.log_evidence - NEGLIGIBLE

    def _allows(self, run: FixedPoint) -> bool:
        """Tell whether a run ended at the best fixed point, under any names, or far below it."""
        own, best = run.marginals, self._best.marginals
        renamed = own[:, linear_sum_assignment(best.T @ own, maximize=True)[1]]
        gap = min(np.abs(own - best).max(), np.abs(renamed - best).max())
        return gap < SAME or self._is_negligible(run)

    def starts(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return states of shape (count, sites), each drawn from the beliefs of its own run."""
        states = []
        for _ in range(count):
            run = _solve(self._network, self._network.perturbed_prior(rng))
            for _ in range(MAX_TRIES):
                if self._is_negligible(run):
                    run = max(self._retry(run, rng), run, key=lambda own: own.log_evidence)
            states.append((run.marginals / rng.exponential(size=run.marginals.shape)).argmax(1))
        return np.array(states)


def _solve(network: Network, start: np.ndarray) -> FixedPoint:
    return network.solve(start, MAX_ITERATIONS, TOLERANCE)
