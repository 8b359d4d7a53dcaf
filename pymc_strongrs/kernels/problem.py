"""The arrays that describe a log-density on sites with any finite alphabets.

A site's state is the index of its value. One extra site, always in state 0, stands for "no site".
"""

from typing import NamedTuple

import numpy as np


class FactorLayout(NamedTuple):
    """Factor f adds ``weight[f] * tables[base[f] + sum of stride * state]``, over its sites."""

    start: np.ndarray  # each site's range in `factor` and `stride`
    factor: np.ndarray
    stride: np.ndarray
    base: np.ndarray


class QuadraticLayout(NamedTuple):
    """Forms ``scale * t @ C @ t`` in totals t, to each of which some sites contribute."""

    start: np.ndarray  # each site's range of contributions
    total: np.ndarray  # the total that a contribution goes to
    feature: np.ndarray  # its row of `features`
    blocks: np.ndarray  # per total: its form, that form's first total and size, its row in C
    matrices: np.ndarray  # every symmetric C, flattened


class LinkLayout(NamedTuple):
    """Compiled functions of linear predictors, applied row by row."""

    start: np.ndarray  # each site's range of columns
    columns: np.ndarray  # link, first entry in `rows`, number of rows, range of parts
    rows: np.ndarray
    parts: np.ndarray  # predictor, row of `features`, first entry in `weights`
    weights: np.ndarray
    links: np.ndarray  # predictors, rows, first entry among all predictors, and among all rows


class Problem(NamedTuple):
    """A whole log-density: fixed layouts, and the numbers that other variables may change."""

    levels: np.ndarray  # number of values of each site
    window: int  # a chain's values start at the multiple of this below its state; usually at 0
    groups: np.ndarray  # ranges of sites whose labels a global move may permute together
    exchanges: bool  # whether to offer pair moves, which hard constraints call for
    cluster_start: np.ndarray  # sets of sites that hard constraints tie together, in CSR form
    cluster_sites: np.ndarray
    overrelaxes: bool  # whether values are ordered, so that reflecting them speeds up mixing
    constant: float
    unary: np.ndarray  # (sites + 1, values): single-site terms, which are never tempered
    factors: FactorLayout
    tables: np.ndarray
    factor_weight: np.ndarray
    quadratics: QuadraticLayout
    quadratic_features: np.ndarray  # (contributions, values)
    quadratic_scale: np.ndarray
    links: LinkLayout
    link_features: np.ndarray  # (contributions, values)
    link_offsets: np.ndarray
    link_calls: np.ndarray  # per link: address of its function, and of its arguments
    general_sites: np.ndarray  # (terms, sites): whether a compiled term reads a site
    general_calls: np.ndarray


class Cache(NamedTuple):
    """What follows from one replica's state."""

    score: np.ndarray  # single-site terms, interactions, broken constraints
    position: np.ndarray  # of each factor in its table
    totals: np.ndarray
    pulls: np.ndarray  # C @ t
    predictors: np.ndarray
    link_values: np.ndarray
    general_values: np.ndarray  # (terms, 2): finite part, number of impossible elements


class Scratch(NamedTuple):
    """Working space for one thread."""

    cache: Cache
    trial: Cache
    trial_state: np.ndarray
    gain: np.ndarray  # (values, 2): interactions and broken constraints, up to a shift
    odds: np.ndarray
    predictors: np.ndarray
    link_values: np.ndarray  # (values, rows that one site touches)
    general_values: np.ndarray  # (values, terms, 2)


def allocate(problem: Problem) -> Scratch:
    """Return working space for the kernels."""
    values, terms = problem.unary.shape[1], len(problem.general_calls)
    totals, rows = len(problem.quadratics.blocks), int(problem.links.links[:, 1].sum())

    def cache() -> Cache:
        return Cache(
            np.zeros(3),
            np.zeros_like(problem.factors.base),
            np.zeros(totals),
            np.zeros(totals),
            np.zeros_like(problem.link_offsets),
            np.zeros(rows),
            np.zeros((terms, 2)),
        )

    return Scratch(
        cache(),
        cache(),
        np.zeros(len(problem.unary), np.int32),
        np.zeros((values, 2)),
        np.zeros(values),
        np.zeros_like(problem.link_offsets),
        np.zeros((values, rows)),
        np.zeros((values, terms, 2)),
    )
