"""Sparse plus low-rank structure in a table over all pairs of sites.

In a block model written on the adjacency matrix, nearly all pairs are non-edges and share one
table. Their sum depends only on how many sites hold each label, so a move need visit only edges.
"""

import numpy as np
from scipy import sparse

from pymc_strongrs.lowering.algebra import LOW_RANK, Part, times
from pymc_strongrs.lowering.live import Guards, current, lift
from pymc_strongrs.lowering.pieces import Factors, Piece, Quadratic
from pymc_strongrs.lowering.tables import NO_SITE, Table

MIN_SITES = 16
MAX_EXCEPTIONS = 0.25  # of the pairs


def split_background(factors: Factors, guards: Guards) -> list[Piece]:
    """Return the factors as they are, or as a form in label counts plus corrections."""
    table = factors.table
    if len(table.sites) != 2 or np.size(current(factors.weight)) != 1 or not len(table.row):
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
    background = lift(lambda values: values[..., common].astype(float), table.values)
    if is_common.sum() > 0.6 * count**2:
        share, surplus = 1.0, sparse.coo_array(times_used - 1)
    elif guards.hold(lambda values: np.allclose(values, values.T, 1e-13, 0), background):
        # Each unordered pair occurs once, which is half of the sum over ordered pairs.
        unordered = np.triu(times_used + times_used.T - 1.0, 1) + np.diag(
            times_used.diagonal() - 0.5
        )
        share, surplus = 0.5, sparse.coo_array(unordered)
    else:
        return [factors]
    if surplus.nnz > MAX_EXCEPTIONS * share * count**2 + count:
        return [factors]
    if not guards.hold(lambda values: np.isfinite(values).all(), background):
        return [factors]

    row = np.append(table.row[~is_common], np.full(surplus.nnz, common))
    sites = (
        np.append(first[~is_common], surplus.row + low),
        np.append(second[~is_common], surplus.col + low),
    )
    multiplicity = np.append(np.ones(len(row) - surplus.nnz), surplus.data)
    site, label = np.divmod(np.arange(count * levels), levels)
    indicators = Table(site.shape, (site + low,), label, np.eye(levels))
    counting = sparse.csr_array((np.ones(len(site)), (label, np.arange(len(site)))))
    return [
        Factors(Table(row.shape, sites, row, table.values), times(factors.weight, multiplicity)),
        Quadratic(
            (Part(indicators, inner=counting),),
            lift(lambda values: (values + values.T) * share / 2, background),
            lift(lambda weight: float(weight[0]), factors.weight),
        ),
    ]
