"""Sparse plus low-rank structure in a table over all pairs of sites.

In a block model written on the adjacency matrix, nearly all pairs are non-edges and share one
table. Their sum depends only on how many sites hold each label, so a move need visit only edges.
"""

import numpy as np
from scipy import sparse

from pymc_strongrs.graph.factors import Factor, Quadratic, Tables, Totals
from pymc_strongrs.graph.parameters import times
from pymc_strongrs.graph.table import NO_SITE, Table
from pymc_strongrs.lowering.algebra import LOW_RANK, indicators
from pymc_strongrs.lowering.findings import Findings

MIN_SITES = 16
MAX_EXCEPTIONS = 0.25  # of the pairs
MIN_ORDERED = 0.6  # of all ordered pairs; with fewer, each pair is taken to occur once


def split_background(factors: Tables, findings: Findings) -> list[Factor]:
    """Return the factors as they are, or as a form in label counts plus corrections."""
    table = factors.table
    if len(table.sites) != 2 or np.size(factors.weight) != 1 or not len(table.row):
        return [factors]
    (levels, other_levels), (first, second) = table.levels, table.sites
    low = min(first.min(), second.min())
    count = max(first.max(), second.max()) - low + 1
    common = np.bincount(table.row).argmax()
    is_common = table.row == common
    if (
        low == NO_SITE
        or count < MIN_SITES
        or not levels == other_levels <= LOW_RANK
        or is_common.sum() < (1 - MAX_EXCEPTIONS) * count * (count - 1) / 2
    ):
        return [factors]

    times_used = np.bincount(
        (first[is_common] - low) * count + second[is_common] - low, minlength=count**2
    ).reshape(count, count)
    background = table.values[..., common].astype(float)
    if is_common.sum() > MIN_ORDERED * count**2:
        share, surplus = 1.0, sparse.coo_array(times_used - 1)
    elif findings.assume(np.all(abs(background - background.T) <= 1e-13 * abs(background))):
        # Each unordered pair occurs once, which is half of the sum over ordered pairs.
        unordered = np.triu(times_used + times_used.T - 1.0, 1) + np.diag(
            times_used.diagonal() - 0.5
        )
        share, surplus = 0.5, sparse.coo_array(unordered)
    else:
        return [factors]
    if surplus.nnz > MAX_EXCEPTIONS * share * count**2 + count:
        return [factors]
    if not findings.assume(np.all(np.isfinite(background))):
        return [factors]

    row = np.append(table.row[~is_common], np.full(surplus.nnz, common))
    sites = (
        np.append(first[~is_common], surplus.row + low),
        np.append(second[~is_common], surplus.col + low),
    )
    multiplicity = np.append(np.ones(len(row) - surplus.nnz), surplus.data)
    counting = sparse.kron(np.ones((1, count)), sparse.eye_array(levels), "csr")
    return [
        Tables(Table(row.shape, sites, row, table.values), times(factors.weight, multiplicity)),
        Quadratic(
            (Totals(indicators(low + np.arange(count), levels), counting),),
            (background + background.T) * (share / 2),
            factors.weight[0],
        ),
    ]
