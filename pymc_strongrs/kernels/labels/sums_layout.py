"""Lay out quadratic forms and products of sites, for the kernel of `labels`."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pymc_strongrs.core.arrays import flat, group_by, padded_rows
from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.factors import Quadratic
from pymc_strongrs.graph.products import Product
from pymc_strongrs.kernels.labels.arrays import BLOCK, UNIT_TOTAL, Sums
from pymc_strongrs.kernels.labels.features import as_rows, features_of, floats


class SumsLayout:
    """Totals, and the sites' contributions to them, as they are added.

    Attributes
    ----------
    squares : ndarray of shape (sites, values)
        The part of the forms that depends on one site alone.
    largest : float
        The most that one contribution can add to the log-density.
    """

    def __init__(self, graph: FactorGraph) -> None:
        self._graph, self.largest = graph, 0.0
        self.squares = np.zeros((len(graph.levels), graph.width))
        self._totals, self._weights = [np.array([1.0, 0.0])], list[np.ndarray]()
        self._sites, self._entries = list[np.ndarray](), list[np.ndarray]()
        self._features, self._panels = [np.zeros((0, graph.width))], list[np.ndarray]()

    @property
    def totals(self) -> np.ndarray:
        """Their values while all sites have value 0."""
        return np.concatenate(self._totals)

    def _add(
        self, site: np.ndarray, total: np.ndarray, features: np.ndarray, *rest: ArrayLike
    ) -> None:
        """Add contributions to new totals, which are numbered from 0."""
        real = site >= 0
        fields = np.broadcast_arrays(len(self.totals) + total, 0, 0, 0, *rest)
        self._sites.append(site[real])
        self._entries.append(np.column_stack(fields)[real])
        self._features.append(features[real])
        self._totals.append(np.bincount(total, features[:, 0].astype(np.float32)))

    def add_form(self, factor: Quadratic) -> None:
        """Add a quadratic form."""
        count, matrix = len(self._graph.levels), factor.scale * factor.matrix
        firsts = np.cumsum([0, *map(len, factor.totals)])
        parts = [(x.table, x.entries, at) for x, at in zip(factor.totals, firsts, strict=False)]
        site = flat([table.sites[0][e.column] for table, e, _ in parts], np.intp)
        total = flat([at + e.row for _, e, at in parts], np.intp)
        features = np.concatenate(
            [features_of(x, e.column, self._graph.width) * e.data[:, None] for x, e, _ in parts]
        )
        if not len(site):
            return
        # Totals that no site enters are 0.
        used, total = np.unique(total, return_inverse=True)
        matrix = matrix if len(used) == len(matrix) else matrix[np.ix_(used, used)]

        entry, value = np.nonzero(features * (site >= 0)[:, None])
        places = site[entry] * self._graph.width + value, total[entry]
        shape = count * self._graph.width, len(matrix)
        own, shares = padded_rows(sparse.csr_array((features[entry, value], places), shape=shape))
        squares = np.einsum("ia,iab,ib->i", shares, matrix[own[..., None], own[:, None]], shares)
        self.squares += squares.reshape(count, -1)

        size = np.abs(features).max(axis=1)
        pulls = np.abs(matrix) @ np.bincount(total, size)
        self.largest = max(self.largest, (pulls[total] * size).max())
        rows = sum(map(np.size, self._weights)) + total * len(matrix)
        self._add(site, total, features, len(self.totals), len(matrix), rows, 0, 0)
        self._weights.append(2 * matrix)

    def add_product(self, product: Product, dense: bool) -> None:
        """Add a product of sites. Each distinct function of a site becomes a total."""
        count, width = len(self._graph.levels), self._graph.width
        padded = [np.pad(x, (0, width - len(x)), "edge") for x in product.features]
        kinds, kind = np.unique(np.round(padded, 12), axis=0, return_inverse=True)
        codes = [own * count + sites for own, sites in zip(kind, product.sites, strict=True)]
        used = np.any([np.bincount(own, minlength=len(kinds) * count) for own in codes], axis=0)
        members = (np.cumsum(used, dtype=np.int32) - 1)[np.array(codes)]
        if not (members[1:] > members[:-1]).all():
            members.sort(axis=0)
        size, first = int(used.sum()), len(self.totals)
        start, panels, weights = (_runs if dense else _singly)(members, product.weight, size, first)

        reach = sum(np.bincount(own, np.abs(product.weight), size) for own in members)
        self.largest = max(self.largest, np.max(reach))
        panels[:, 2] += sum(map(np.size, self._weights))
        start = start.astype(np.intp) + sum(map(len, self._panels))
        own_kind, site = np.divmod(np.flatnonzero(used), count)
        self._add(site, np.arange(size), kinds[own_kind], 0, 0, 0, start[:-1], start[1:])
        self._totals.append(np.zeros(1))  # a run of odd length reads one more
        self._panels.append(panels)
        self._weights.append(weights)

    def finish(self) -> Sums:
        """Return the arrays."""
        site = flat(self._sites, np.intp)
        entries, features = flat(self._entries, np.intp, 9), np.concatenate(self._features)
        features, entries[:, 1] = _distinct(as_rows(self._graph, site, features))
        nonzero = features != 0
        entries[:, 2] = nonzero.argmax(axis=1)[entries[:, 1]]
        entries[:, 3] = features.shape[1] - nonzero[:, ::-1].argmax(axis=1)[entries[:, 1]]
        start, order = group_by(site, len(self._graph.levels))
        longest = max((x.shape[1] for x in self._panels), default=3)
        panels = [
            np.pad(x, ((0, 0), (0, longest - x.shape[1])), constant_values=UNIT_TOTAL)
            for x in self._panels
        ]
        weights = flat(self._weights, np.float32)
        return Sums(
            start, entries[order], floats(features), flat(panels, np.uint32, longest), weights
        )


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows, and which one each row is."""
    marks = rows @ np.random.default_rng(0).random(rows.shape[1])
    _, first, which = np.unique(marks, return_index=True, return_inverse=True)
    return rows[first], which


def _panels(low: ArrayLike, length: np.ndarray, prefixes: np.ndarray) -> np.ndarray:
    """Return rows of `Sums.panels`, given prefixes of shape (totals, panels, BLOCK)."""
    offset = BLOCK * (np.cumsum(length) - length)
    ranges = np.broadcast_arrays(low, length + low, offset)
    return np.column_stack([*ranges, *prefixes])


def _singly(
    members: np.ndarray, weight: np.ndarray, size: int, first: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each element, under each of its totals, a row that weights the unit total."""
    start, order = group_by(members.ravel(), size)
    others = np.hstack([np.delete(members, slot, axis=0) for slot in range(len(members))])
    panel_start = np.append(0, np.cumsum(-(-np.diff(start).astype(np.intp) // BLOCK)))
    row = np.arange(members.size) + (BLOCK * panel_start[:-1] - start[:-1]).repeat(np.diff(start))
    prefixes = np.full((len(others), panel_start[-1], BLOCK), UNIT_TOTAL)
    weights = np.zeros((panel_start[-1], 2, BLOCK))
    prefixes[:, row // BLOCK, row % BLOCK] = first + others[:, order]
    weights[row // BLOCK, 0, row % BLOCK] = weight[order % len(weight)]
    return panel_start, _panels(UNIT_TOTAL, np.full(len(weights), 2), prefixes), weights


def _runs(
    members: np.ndarray, weight: np.ndarray, size: int, first: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give a row to the elements that differ only in their last other total."""
    shape = (size,) * (len(members) - 2) + (-(-size // BLOCK),)
    keys, rows, lasts = [], [], []
    for slot, own in enumerate(members):
        *leading, row, last = (x for other, x in enumerate(members) if other != slot)
        keys.append(np.ravel_multi_index((own, *leading, row // BLOCK), shape))
        rows.append(row % BLOCK)
        lasts.append(last)
    low, high = np.full(np.prod(shape), size, np.int32), np.full(np.prod(shape), -1, np.int32)
    for key, last in zip(keys, lasts, strict=True):
        np.minimum.at(low, key, last)
        np.maximum.at(high, key, last)
    length = np.maximum((high - low + 2) // 2 * 2, 0).astype(np.intp)
    base, weights = np.cumsum(length) - length - low, np.zeros(BLOCK * length.sum(), np.float32)
    for key, row, last in zip(keys, rows, lasts, strict=True):
        np.add.at(weights, BLOCK * (base[key] + last) + row, weight.astype(np.float32))

    [used] = np.nonzero(length)
    own, *leading, block = np.array(np.unravel_index(used, shape))
    row = np.minimum(BLOCK * block[:, None] + np.arange(BLOCK), size - 1)
    prefixes = first + np.array([*(np.broadcast_to(x[:, None], row.shape) for x in leading), row])
    panels = _panels(first + low[used], length[used], prefixes)
    return np.searchsorted(own, np.arange(size + 1)), panels, weights
