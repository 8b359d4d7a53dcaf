"""Hold draws to the model's hard thresholds on weighted sums, which kernels round differently.

The single-precision kernel lets a sum pass a threshold by its rounding error, so that it loses no
state. In any kernel, a sum of decimals that meets a threshold exactly may fall on either side.
"""

import numpy as np

from pymc_strongrs.graph.factors import IMPOSSIBLE, Link
from pymc_strongrs.graph.matrices import product
from pymc_strongrs.sampling.chains import is_infeasible
from pymc_strongrs.sampling.plan import Plan
from pymc_strongrs.sampling.run import Draws

MAX_STRAYS = 0.0025  # of all draws; more mean that some likely state lies just outside


def _is_possible(link: Link, states: np.ndarray) -> np.ndarray:
    """Judge states of shape (draws, sites + 1)."""
    predictors = list(link.offsets)
    for number, totals in link.totals:
        table = totals.table
        values = table.values[states[:, table.sites[0]], table.row].astype(float)
        predictors[number] = predictors[number] + product(totals.matrix, values.T).T
    with np.errstate(all="ignore"):
        return (link.apply(predictors) > IMPOSSIBLE).all(axis=-1)


def drop_strays(plan: Plan, draws: Draws) -> bool:
    """Put a neighbouring draw in place of each that passes a threshold.

    Return False instead if a more precise kernel has to sample again.
    """
    pairs = zip(plan.graph.joint(Link), plan.ties.scans, strict=True)
    links = [link for link, scan in pairs if scan.guide is not None or plan.needs_audit]
    if not links or plan.graph.is_continuous:
        return True
    possible = np.array(
        [
            np.all([_is_possible(x, np.pad(own, ((0, 0), (0, 1)))) for x in links], 0)
            for own in draws.states
        ]
    )
    broken = draws.scores[..., 2] > 0
    strays = np.where(is_infeasible(draws.scores)[:, None], ~possible & ~broken, ~possible | broken)
    if plan.needs_audit and (strays.mean() > MAX_STRAYS or strays.all(axis=1).any()):
        return False
    strays[strays.all(axis=1)] = False
    for chain, draw in zip(*np.nonzero(strays), strict=True):
        [kept] = np.nonzero(~strays[chain])
        other = kept[np.abs(kept - draw).argmin()]
        for array in (draws.states, draws.scores):
            array[chain, draw] = array[chain, other]
    return True
