"""Flip many spins, or swap two labels at many sites, at once."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.factors import General
from pymc_strongrs.graph.ties import FEW_SITES, TIE, WALL, Ties, grouped
from pymc_strongrs.kernels.alphabets import REVERSE
from pymc_strongrs.kernels.interface import accepts, below, settle_swap, swap_is_due, try_swap
from pymc_strongrs.moves.base import Move, indices

REVERSE_ONE_IN = 4  # offers, where there are more than three values


class Groups(NamedTuple):
    """Sets of sites. A large one is given by the sites that are ``outside`` it."""

    start: np.ndarray
    sites: np.ndarray
    outside: np.ndarray
    levels: np.ndarray  # 0 to reverse the alphabets every time


def update(move: Any, chain: Any) -> None:
    """Offer a swap in each group."""
    groups = move[0]
    for group in range(len(groups.levels)):
        sites = groups.sites[groups.start[group] : groups.start[group + 1]]
        outside, levels = groups.outside[group] != 0, groups.levels[group]
        if levels and not swap_is_due(chain, sites, outside):
            continue
        one, two = 0, REVERSE
        if levels == 3 or (levels > 3 and below(chain, REVERSE_ONE_IN)):
            one = below(chain, levels)
            two = (one + 1 + below(chain, levels - 1)) % levels
        settle_swap(
            chain, sites, outside, accepts(chain, try_swap(chain, sites, outside, one, two))
        )


def _as_groups(rows: sparse.csr_array, levels: np.ndarray) -> Groups:
    """Return the distinct ones among some sets of sites."""
    marks = rows @ np.random.default_rng(0).random(len(levels))
    rows = rows[np.sort(np.unique(marks, return_index=True)[1])]
    own = levels[rows.indices[rows.indptr[:-1]]]
    outside = 2 * np.diff(rows.indptr) > len(levels)
    large, small = np.flatnonzero(outside), np.flatnonzero(~outside)
    rows = sparse.vstack([sparse.csr_array(~rows[large].toarray()), rows[small]], "csr")
    order = np.append(large, small)
    return Groups(*indices(rows.indptr, rows.indices, outside[order], own[order]))


class Relabel(Move):
    """No single move reaches a mirror image, even a far likelier one.

    The groups are all sites, each variable, each connected component whose sites hold each other
    firmly, each cluster of ties, and each tie within a small cluster.
    """

    update = update

    def __init__(self, graph: FactorGraph, ties: Ties) -> None:
        chosen = graph.discrete & (graph.levels > 1)

        def groups(label: np.ndarray, among: Any = True) -> sparse.csr_array:
            alike = np.unique(label * (graph.width + 1) + graph.levels, return_inverse=True)[1]
            return grouped(alike, chosen & among)

        rows = [groups(np.zeros(len(chosen), int))]
        if ties.component.any():
            firm = np.bincount(ties.component, ties.load >= TIE) > 0
            rows.append(groups(ties.component, firm[ties.component]))
        if len(graph.latents) > 1:
            rows.append(groups(graph.latent_of, _may_flip(graph)[graph.latent_of]))
        if len(ties.barrier):
            sizes = np.diff(ties.clusters.indptr)
            rows.append(groups(ties.clusters.T @ np.arange(len(sizes)), ties.tied))
            crowded = (ties.clusters.T @ sizes > FEW_SITES) | (graph.levels != 2) | ~chosen
            rows.append(ties.select(ties.members @ crowded.astype(int) == 0).members)
        self.data = _as_groups(sparse.vstack(rows, "csr"), graph.levels)
        self.reason = f"a flip or a swap of labels in {len(self.data.levels):,} group(s) of sites"

    @classmethod
    def applies(cls, graph: FactorGraph, ties: Ties) -> bool:
        """Tell whether any discrete sites interact."""
        return bool(ties.load[graph.discrete].any())


def _may_flip(graph: FactorGraph) -> np.ndarray:
    """Rule out the two-valued variables whose flip alone plainly changes the interactions."""
    graph = graph.at()
    state = np.random.default_rng(0).integers(np.append(graph.levels, 1))
    factors = [factor for term in graph.terms if term.is_joint for factor in term.factors]

    def energy(flipped: slice) -> float:
        own = state.copy()
        own[flipped] ^= 1
        return sum(np.sum(factor.summands(own)) for factor in factors)

    large = [x.default.size > FEW_SITES and len(x.choices) == 2 for x in graph.latents]
    if not any(large) or graph.joint(General):
        return np.ones(len(large), bool)
    with np.errstate(all="ignore"):
        before = energy(slice(0))
        changes = [
            energy(x.span) - before if own else 0
            for x, own in zip(graph.latents, large, strict=True)
        ]
    return ~(np.abs(changes) > WALL)


class Reflect(Move):
    """The same for continuous sites. Of candidates, the first and last must be mirror images."""

    update = update
    reason = "each variable, and all of them, about the middle of the support"

    def __init__(self, graph: FactorGraph, ties: Ties) -> None:
        each = np.arange(len(graph.latents))[:, None] == graph.latent_of
        rows = sparse.csr_array(np.vstack([each.any(axis=0), each]))
        # Chains on candidates decide for themselves when to reflect.
        levels = np.full_like(graph.levels, 0 if graph.batch > 1 else 2)
        self.data = _as_groups(rows[np.flatnonzero(np.diff(rows.indptr))], levels)

    @classmethod
    def applies(cls, graph: FactorGraph, ties: Ties) -> bool:
        """Tell whether any site is continuous."""
        return graph.is_continuous
