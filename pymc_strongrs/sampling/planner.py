"""Choose a plan before sampling: from the graph's ties and, where those leave doubt, by a pilot."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pymc_strongrs.graph.factor_graph import FactorGraph, Point
from pymc_strongrs.graph.ties import Ties, find_ties
from pymc_strongrs.kernels.layout import AlphabetArrays
from pymc_strongrs.kernels.polynomial import spin_arrays
from pymc_strongrs.moves.base import Move
from pymc_strongrs.moves.block import Block
from pymc_strongrs.moves.exchange import Exchange
from pymc_strongrs.moves.excursion import RUNGS, Excursion
from pymc_strongrs.moves.forest import Forest
from pymc_strongrs.moves.redraw import Redraw
from pymc_strongrs.moves.relabel import Relabel
from pymc_strongrs.moves.tabulated import Tabulated
from pymc_strongrs.sampling.pilot import LONG, SHORT, mixes
from pymc_strongrs.sampling.plan import Plan

#: Each is shown the ties that those before it have not solved.
MOVES: tuple[type[Move], ...] = (Tabulated, Forest, Block, Exchange, Relabel, Redraw)
MAX_EXCURSION_SITES = 2**16  # times its rungs

MIXED = "No tempering: pilot chains from far apart came to agree"
TEMPERED = "Tempering: chains stayed apart without it"
TRAPPED = "Trapped: pilot chains stayed apart, with every move and with tempering"


def _moves(graph: FactorGraph, ties: Ties, vectorised: bool) -> tuple[tuple[Move, ...], Ties]:
    """Return the moves that apply, the last first, and the ties that they leave."""
    moves, solved = [], np.zeros(len(graph.levels), bool)
    for kind in MOVES:
        if (kind.vectorises or not vectorised) and kind.applies(graph, ties):
            moves.append(move := kind(graph, ties))
            solved[move.solved] = True
            ties = ties.outside(solved) if len(move.solved) else ties
    return tuple(moves[::-1]), ties


class Planner:
    """The plans for one graph at one point, which is where its barriers are measured."""

    def __init__(self, graph: FactorGraph, point: Point | None = None) -> None:
        self.graph, self._point = graph, point
        with np.errstate(all="ignore"):
            self._ties = find_ties(graph.at(point))

    @functools.cached_property
    def _vectorised(self) -> Plan | None:
        arrays = spin_arrays(self.graph)
        if arrays is None or (self._point is not None and not arrays.refresh(self._point)):
            return None
        return Plan(arrays, *_moves(self.graph, self._ties, vectorised=True))

    @functools.cached_property
    def _every_move(self) -> tuple[tuple[Move, ...], Ties]:
        return _moves(self.graph, self._ties, vectorised=False)

    @functools.cached_property
    def _general(self) -> Plan:
        arrays = AlphabetArrays(self.graph, self._ties.scans)
        if self._point is not None:
            arrays.refresh(self._point)
        for move in self._every_move[0]:
            move.prepare(arrays)
        return Plan(arrays, *self._every_move)

    def by_structure(self) -> Plan:
        """Return the plan that needs no trial: the vectorised one, unless ties call for more."""
        ties = self._ties
        if len(ties.barrier):
            solved = ties.tied.sum() - self._every_move[1].tied.sum()
            if len(ties.walls.barrier) or 2 * solved >= len(ties.load):
                return self._general
        return self._general if self._vectorised is None else self._vectorised

    def tempered(self, rungs: bool | int = True, finding: str = TEMPERED) -> Plan:
        """Return the plan with parallel tempering."""
        return replace(
            self._general if self._vectorised is None else self._vectorised,
            tempering=rungs,
            finding=finding,
        )

    def choose(self, ladders: bool = True) -> Plan:
        """Return the cheapest plan that mixes. Without ``ladders`` a chain tempers by itself."""
        if not len(self._ties.walls.barrier) or not len(self._every_move[1].walls.barrier):
            return self.by_structure()
        for plan, sweeps in self._candidates(ladders):
            if mixes(plan, sweeps):
                return plan
        return self.tempered() if ladders else replace(plan, finding=TRAPPED)

    def _candidates(self, ladders: bool) -> Iterator[tuple[Plan, int]]:
        if self._vectorised is not None:
            yield replace(self._vectorised, finding=MIXED), SHORT
        plan = self._general
        yield replace(plan, finding=MIXED), LONG
        for rungs in () if ladders else RUNGS:
            if rungs * len(self.graph.levels) <= MAX_EXCURSION_SITES:
                moves = (*plan.moves, Excursion(self.graph, plan.ties, rungs))
                yield replace(plan, moves=moves, finding=TEMPERED), SHORT
