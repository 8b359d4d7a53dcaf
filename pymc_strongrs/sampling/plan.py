"""How a graph is to be sampled: in which kernel, by which moves, and why."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numba
import numpy as np

from pymc_strongrs.graph.factor_graph import FactorGraph, Term
from pymc_strongrs.graph.factors import Factor, General, Link, Quadratic, Tables, arity
from pymc_strongrs.graph.ties import Ties
from pymc_strongrs.kernels.labels.layout import LabelArrays
from pymc_strongrs.kernels.layout import AlphabetArrays
from pymc_strongrs.kernels.polynomial import SpinArrays
from pymc_strongrs.moves.base import Move
from pymc_strongrs.sampling.guidance import Guide

_BY_COST = [Tables, Quadratic, Link, General]


def _costliest(term: Term) -> Factor | None:
    return max(term.factors, key=lambda x: (_BY_COST.index(type(x)), arity(x)), default=None)


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Mapping[str, str]):
    """Each term's costliest route, by the term's name. Printing it gives the whole plan.

    The routes are "few-site factors", "quadratic form", "linear predictor" and "general".

    Attributes
    ----------
    arrays : SpinArrays, LabelArrays or AlphabetArrays
        The graph, laid out for the chosen kernel.
    moves : tuple of Move
        Applied in this order in every sweep.
    ties : Ties
        Those that no move solves exactly.
    tempering : bool or int
        Whether each replica has a ladder of heated chains, or the number of its rungs.
    finding : str
        Why there is tempering, or none.
    guide : Guide, optional
        What starts the chains, if not the prior.
    """

    arrays: SpinArrays | LabelArrays | AlphabetArrays
    moves: tuple[Move, ...]
    ties: Ties
    tempering: bool | int = False
    finding: str = ""
    guide: Guide | None = None

    @property
    def graph(self) -> FactorGraph:
        """What is sampled."""
        return self.arrays.graph

    @property
    def vectorised(self) -> bool:
        """Whether replicas are swept together, as the lanes of a vector."""
        return not isinstance(self.arrays, AlphabetArrays)

    @property
    def needs_audit(self) -> bool:
        """Whether a draw can pass a hard threshold by a rounding error."""
        return isinstance(self.arrays, LabelArrays) and self.arrays.has_thresholds

    def calls(self, chain: tuple) -> np.ndarray:
        """Return the moves as a kernel takes them, compiled for chains like the given one."""
        addresses = [move.addresses(numba.typeof(chain)) for move in self.moves]
        return np.array(addresses, np.intp).reshape(-1, 2)

    def __getitem__(self, name: str) -> str:
        return (_costliest({term.name: term for term in self.graph.terms}[name]) or Tables).route

    def __iter__(self) -> Iterator[str]:
        return (term.name for term in self.graph.terms)

    def __len__(self) -> int:
        return len(self.graph.terms)

    def __repr__(self) -> str:
        # repr keeps a control character in a name from reaching the terminal.
        names = [name if name.isprintable() else repr(name) for name in self]
        width, factors = max(map(len, names), default=0), map(_costliest, self.graph.terms)
        lines = [
            f"{name:{width}}  {(factor or Tables).route:16}  {factor or 'the same in every state'}"
            for name, factor in zip(names, factors, strict=True)
        ]
        lines.append(
            f"Kernel: {'vectorised over replicas' if self.vectorised else 'one replica at a time'}"
        )
        lines += [f"{type(move).__name__}: {move.reason}" for move in self.moves]
        if self.guide:
            lines.append("Starts: from message passing, as chains from the prior were stranded")
        return "\n".join([*lines, self.finding] if self.finding else lines)
