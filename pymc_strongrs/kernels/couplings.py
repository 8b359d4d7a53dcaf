"""Pack a polynomial in spins into the arrays of the vectorised kernel."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pymc_strongrs.core.arrays import group_by
from pymc_strongrs.kernels.ising import LOOKAHEAD, TILE, Couplings, aligned_zeros

# Integer couplings resolve 2**-30 of the largest local field. Beyond this field a log-odds could
# be off by more than about 1e-5, so such models go to the float64 kernel.
MAX_FIELD = 4096.0
SORTED_RUN = 2048  # sites among which a sweep may change the order
STRIDE = 8


def visiting_order(degrees: np.ndarray) -> np.ndarray:
    """Return the order in which to sweep sites with some numbers of neighbours.

    Runs of equal degree let the processor predict the length of each loop over neighbours, and
    striding keeps a move on a lattice from waiting for the one before.
    """
    sites = np.arange(len(degrees))
    stride = sites % STRIDE if degrees.any() else sites
    return np.lexsort((stride, degrees, sites // SORTED_RUN)).astype(np.uint32)


def pack(
    constant: float,
    fields: np.ndarray,
    pairs: sparse.csr_array | np.ndarray,
    products: Sequence[tuple[np.ndarray, np.ndarray]],
    loadings: np.ndarray,
    curvature: np.ndarray,
) -> Couplings | None:
    """Return the kernel's arrays, or None if integers cannot hold the couplings accurately.

    The single-site terms are left at zero and the scale at one.

    Parameters
    ----------
    constant, fields, loadings, curvature
        As in `Couplings`.
    pairs
        The weight of each product of two spins: symmetric, with a zero diagonal.
    products
        For each higher order, the terms' distinct sites (order, terms), sorted within a term,
        and their weights.
    """
    sites = len(fields)
    reach = np.abs(fields) + abs(pairs).sum(axis=1)
    for members, weights in products:
        for column in members:
            reach += np.bincount(column, np.abs(weights), sites)
    largest = reach.max(initial=1e-9)
    if not largest <= MAX_FIELD:
        return None
    unit = 2.0 ** (np.ceil(np.log2(largest * 1.01)) - 30)

    def in_units(weights: np.ndarray) -> np.ndarray:
        return np.rint(weights / unit).astype(np.int32)

    dense = aligned_zeros((0, sites, TILE))
    if isinstance(pairs, np.ndarray):
        dense = aligned_zeros((-(-sites // TILE), sites, TILE))
        for tile in range(len(dense)):
            columns = pairs[:, tile * TILE : (tile + 1) * TILE]
            dense[tile, :, : columns.shape[1]] = in_units(columns)
        pairs = sparse.csr_array((sites, sites))
    order = np.arange(sites) if len(dense) else visiting_order(np.diff(pairs.indptr))
    pairs = pairs[order]
    product_start, product_sites, product_weight = _by_site(products, sites)
    return Couplings(
        float(unit),
        np.zeros(1),
        np.zeros(sites),
        np.ones(1),
        float(constant),
        in_units(fields),
        order.astype(np.uint32),
        np.argsort(order).astype(np.uint32),
        pairs.indptr.astype(np.uint32),
        np.pad(pairs.indices.astype(np.uint32), (0, LOOKAHEAD)),
        in_units(pairs.data),
        product_start,
        product_sites,
        in_units(product_weight),
        dense,
        np.ascontiguousarray(loadings, float),
        np.ascontiguousarray(curvature, float),
    )


def _by_site(
    products: Sequence[tuple[np.ndarray, np.ndarray]], sites: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List every product under each of its sites, odd orders first."""
    width = max((len(members) - 1 for members, _ in products), default=2)
    groups, others = [np.zeros(0, np.int32)], [np.zeros((0, width), np.uint32)]
    weights = [np.zeros(0)]
    for members, weight in products:
        order = len(members)
        for position in range(order):
            padded = np.full((len(weight), width), sites, np.uint32)
            padded[:, : order - 1] = np.delete(members, position, axis=0).T
            groups.append(2 * members[position] + (order + 1) % 2)
            others.append(padded)
            weights.append(weight)
    start, ranking = group_by(np.concatenate(groups), 2 * sites if products else 0)
    return start, np.concatenate(others)[ranking], np.concatenate(weights)[ranking]
