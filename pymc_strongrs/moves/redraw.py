"""Move each site in turn, by its conditional law."""

from typing import Any, NamedTuple

import numpy as np

from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.ties import Ties
from pymc_strongrs.kernels.interface import sweep
from pymc_strongrs.moves.base import Move

LONG_ALPHABET = 32
WALLED_VALUES = 2**12  # that a sweep rates, of long alphabets behind walls


class Shares(NamedTuple):
    """The chance that a sweep redraws each site; empty if it redraws all."""

    shares: np.ndarray


def update(move: Any, chain: Any) -> None:
    """Sweep once."""
    sweep(chain, move[0].shares)


class Redraw(Move):
    """The heat bath or, in lanes, a rule that overshoots it. Neither is periodic at zero field."""

    update = update
    reason = "each site by its conditional law"

    def __init__(self, graph: FactorGraph, ties: Ties) -> None:
        # Counts with a fixed total have many values, and no redraw can change them.
        costly = ties.walls.tied & (graph.levels > LONG_ALPHABET)
        share = WALLED_VALUES / max(graph.levels[costly].sum(), 1)
        self.data = Shares(np.where(costly, share, 1.0) if share < 1 else np.zeros(0))
