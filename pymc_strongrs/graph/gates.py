"""Write a link of one long sum and one site besides as a link of the sum alone."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pymc_strongrs.graph.factors import Link, Totals
from pymc_strongrs.graph.table import NO_SITE


class Gated(NamedTuple):
    """A link of one predictor. Each row counts only while some site has some value."""

    link: Link
    site: np.ndarray  # `NO_SITE` for a row that always counts
    value: np.ndarray


def gated(link: Link, levels: np.ndarray) -> Gated | None:
    """Repeat each row for each value of its own site, as of the hidden unit that it explains.

    The result is None if a row has two such sites, or its site is in its sum too.
    """
    count, rows = link.offsets.shape
    entries = [(number, totals, totals.entries) for number, totals in link.totals]
    sizes = np.bincount([x[0] for x in entries], [len(x[2].row) for x in entries], count)
    order = np.argsort(-sizes, kind="stable").tolist()
    owner, others = np.full(rows, NO_SITE), [x for x in entries if x[0] != order[0]]
    if not others and count == 1:
        return Gated(link, owner, np.zeros(rows, int))
    for _, totals, own in others:
        np.maximum.at(owner, own.row, totals.table.sites[0][own.column])
    for number, totals, own in entries:
        site = totals.table.sites[0][own.column]
        if ((site != NO_SITE) & ((site == owner[own.row]) == (number == order[0]))).any():
            return None

    row, value = np.nonzero(np.arange(levels.max()) < np.append(levels, 1)[owner, None])
    alike = np.minimum(np.arange(levels.max())[:, None], np.append(levels, 1) - 1)
    known = np.array([link.predictors(state) for state in alike])[value, :, row].T
    place = np.argsort(order).tolist()
    formula = tuple(
        line._replace(operands=tuple(place[x] if x < count else x for x in line.operands))
        for line in link.formula
    )
    sums = tuple(
        (0, Totals(x.table, sparse.csr_array((e.data, (e.row, e.column)), shape=e.shape)[row]))
        for number, x, e in entries
        if number == order[0]
    )
    arguments = *known[order[1:]], *(x[row] if x.size > 1 else x for x in link.arguments)
    offsets = link.offsets[order[0], row][None]
    single = replace(link, formula=formula, arguments=arguments, offsets=offsets, totals=sums)
    return Gated(single, owner[row], value)
