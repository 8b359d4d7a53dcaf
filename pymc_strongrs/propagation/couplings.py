"""Many weak pair couplings, in the relaxed form of belief propagation (AMP, or TAP)."""

from collections.abc import Sequence
from typing import override

import numpy as np
from scipy import sparse

from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.factors import Tables, arity
from pymc_strongrs.graph.table import NO_SITE, Table
from pymc_strongrs.propagation.block import MAX_ENTRIES, Block, moments, parabola
from pymc_strongrs.propagation.sums import ROUNDING

MIN_DEGREE = 200  # below it, a message for each pair is both affordable and better
MAX_TYPICAL, MAX_STRONGEST = 1.0, 6.0  # nats by which one site moves another's log-odds


class Couplings(Block):
    """``x @ matrix @ x / 2`` for one feature x of each of some sites, with a zero diagonal."""

    def __init__(self, sites: np.ndarray, features: np.ndarray, matrix: np.ndarray) -> None:
        self._sites, self._features = sites, features
        self._matrix, self._squares = matrix, matrix**2

    @override
    def reset(self) -> None:
        self._heard, self._slope, self._variance = np.zeros((3, len(self._sites)))

    @override
    def update(self, beliefs: np.ndarray, step: float, in_turn: bool) -> np.ndarray:
        mean, variance = moments(beliefs[self._sites], self._features)
        reaction = self._squares @ variance
        # The Onsager term takes out the echo of what the others last heard from a site.
        self._slope += step * (self._matrix @ mean - reaction * self._heard - self._slope)
        self._variance += step * (reaction - self._variance)
        self._heard += step * (mean - self._heard)
        sent = np.zeros_like(beliefs)
        sent[self._sites] = parabola(self._features, self._slope, -self._variance)
        return sent

    @override
    def log_evidence(self, beliefs: np.ndarray) -> float:
        mean, variance = moments(beliefs[self._sites], self._features)
        return mean @ self._matrix @ mean / 2 + variance @ self._squares @ variance / 4


def _direction(values: np.ndarray) -> np.ndarray:
    """Return the leading direction along the first axis, scaled as a bit is, with a fixed sign."""
    flat = values.reshape(len(values), -1)
    leading = np.linalg.eigh(flat @ flat.T)[1][:, -1]
    first = leading[np.abs(leading) > ROUNDING**0.5][0]
    return leading * np.sign(first) / (2 * leading.std() or 1)


def _relax(factor: Tables, features: np.ndarray, levels: np.ndarray) -> tuple | None:
    """Split dense, weak pair tables into couplings of features and tables on fewer sites.

    The sites' features are added to ``features``, and must agree with those already there.
    """
    table = factor.table
    if arity(factor) != 2 or len(table.row) < MIN_DEGREE**2 / 2:
        return None
    used = [np.flatnonzero(np.bincount(sites % (len(levels) + 1))) for sites in table.sites]
    count, values = len(np.union1d(*used)), table.values.astype(float)
    if (
        2 * len(table.row) < MIN_DEGREE * count
        or count**2 > MAX_ENTRIES
        or not np.isfinite(values).all()
        or any(NO_SITE in sites for sites in table.sites)
        or any((levels[own] != size).any() for own, size in zip(used, table.levels, strict=True))
    ):
        return None
    singles = values.mean(axis=1), values.mean(axis=0) - values.mean(axis=(0, 1))
    joint = values - singles[0][:, None] - singles[1]
    ends = _direction(joint), _direction(joint.swapaxes(0, 1))
    outer = np.outer(*ends)
    strength = np.tensordot(outer, joint, 2) / np.sum(outer**2)
    if np.abs(joint - outer[..., None] * strength).max() > ROUNDING * np.abs(values).max():
        return None
    weight, apart = table.flat(factor.weight), table.sites[0] != table.sites[1]
    coupling = (weight * strength[table.row])[apart]
    if (
        not apart.any()
        or np.mean(coupling**2) > MAX_TYPICAL**2
        or np.abs(coupling).max() > MAX_STRONGEST
    ):
        return None
    extended = features.copy()
    for sites, own in zip(used, ends, strict=True):
        before = extended[sites, : len(own)]
        if not np.allclose(before[before.any(axis=1)], own):
            return None
        extended[sites, : len(own)] = own
    features[:] = extended

    pairs = sparse.coo_array((coupling, [x[apart] for x in table.sites]), (len(levels),) * 2)
    rest = [
        Tables(Table(table.shape, (sites,), table.row, single), weight)
        for sites, single in zip(table.sites, singles, strict=True)
    ]
    if not apart.all():
        sites, row = table.sites[0][~apart], table.row[~apart]
        rest.append(Tables(Table(row.shape, (sites,), row, np.diagonal(joint).T), weight[~apart]))
    return pairs, rest


def split_couplings(
    factors: Sequence[Tables], graph: FactorGraph
) -> tuple[list[Block], list[Tables]]:
    """Return a block for the dense, weak pair tables among some tables, and what is left."""
    features, found, rest = np.zeros((len(graph.levels), graph.width)), [], list[Tables]()
    for factor in factors:
        if relaxed := _relax(factor, features, graph.levels):
            found.append(relaxed[0].tocsr())
        rest += relaxed[1] if relaxed else [factor]
    if not found:
        return [], rest
    sites = np.flatnonzero(features.any(axis=1))
    matrix = sum(found[1:], found[0])[sites][:, sites].toarray()
    return [Couplings(sites, features[sites], matrix + matrix.T)], rest
