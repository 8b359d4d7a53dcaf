"""The arrays that describe a log-density on sites with any finite alphabets.

A site's state is the index of its value. One extra site, always in state 0, stands for "no site".
"""

from typing import NamedTuple

import numpy as np


class TableLayout(NamedTuple):
    """Element e adds ``weight[e] * values[base[e] + sum of stride * state]``, over its sites."""

    start: np.ndarray  # each site's range in `element` and `stride`
    element: np.ndarray
    stride: np.ndarray
    base: np.ndarray
    values: np.ndarray
    weight: np.ndarray


class QuadraticLayout(NamedTuple):
    """Forms ``scale * t @ C @ t`` in totals t, to each of which some sites contribute."""

    start: np.ndarray  # each site's range of contributions
    total: np.ndarray  # the total that a contribution goes to
    feature: np.ndarray  # its row of features
    blocks: np.ndarray  # per total: its form, that form's first total and size, its row in C
    matrices: np.ndarray  # every symmetric C, flattened
    scale: np.ndarray


class LinkLayout(NamedTuple):
    """Compiled functions of linear predictors, applied row by row."""

    start: np.ndarray  # each site's range of columns
    columns: np.ndarray  # link, first entry in `rows`, number of rows, range of parts
    rows: np.ndarray
    parts: np.ndarray  # predictor, row of features, first entry in `weights`
    weights: np.ndarray
    links: np.ndarray  # predictors, rows, first entry among all predictors, and among all rows
    offsets: np.ndarray
    calls: np.ndarray  # per link: address of its function, and of its arguments


class Choices(NamedTuple):
    """What depends on a site's values, which are the last axis.

    In a `Problem` there is a first axis as well, for chains that have candidates of their own.
    """

    single: np.ndarray  # (sites + 1, values): single-site terms, which are never tempered
    tempered: np.ndarray  # the same for those that are part of an interaction
    quadratic_features: np.ndarray  # (contributions, values)
    link_features: np.ndarray


class Problem(NamedTuple):
    """A whole log-density."""

    levels: np.ndarray  # number of values of each site
    constants: np.ndarray
    choices: Choices
    tables: TableLayout
    quadratics: QuadraticLayout
    links: LinkLayout
    general_sites: np.ndarray  # (factors, sites): whether a general factor reads a site
    general_calls: np.ndarray


class Cache(NamedTuple):
    """What follows from one state."""

    score: np.ndarray  # single-site terms, interactions, broken constraints
    position: np.ndarray  # of each element in its table
    totals: np.ndarray
    pulls: np.ndarray  # C @ t
    predictors: np.ndarray
    link_values: np.ndarray
    general_values: np.ndarray  # (factors, 2): finite part, number of impossible elements


class Scratch(NamedTuple):
    """Working space for one thread."""

    cache: Cache
    trial: Cache
    trial_state: np.ndarray
    gain: np.ndarray  # (values, 2): interactions and broken constraints, up to a shift
    odds: np.ndarray
    predictors: np.ndarray
    link_values: np.ndarray  # (values, rows that one site touches)
    general_values: np.ndarray  # (values, factors, 2)
    work: np.ndarray  # for the moves
    sweep: np.ndarray  # its number since the last draw
    fault: np.ndarray  # one more than the number of a general factor that raised, and the state


class Chain(NamedTuple):
    """One replica, as the moves see it.

    At inverse temperature beta a state has weight ``exp(single + beta * interactions - price *
    broken)``.
    """

    problem: Problem
    choices: Choices
    scratch: Scratch
    state: np.ndarray
    stream: np.ndarray
    beta: float
    price: float


def allocate(problem: Problem, work: int = 0) -> Scratch:
    """Return working space for the kernel, with ``work`` numbers for the moves."""
    (_, sites, values), general = problem.choices.single.shape, len(problem.general_calls)
    totals, rows = len(problem.quadratics.blocks), int(problem.links.links[:, 1].sum())

    def cache() -> Cache:
        return Cache(
            np.zeros(3),
            np.zeros_like(problem.tables.base),
            np.zeros(totals),
            np.zeros(totals),
            np.zeros_like(problem.links.offsets),
            np.zeros(rows),
            np.zeros((general, 2)),
        )

    return Scratch(
        cache(),
        cache(),
        np.zeros(sites, np.int32),
        np.zeros((values, 2)),
        np.zeros(values),
        np.zeros_like(problem.links.offsets),
        np.zeros((values, rows)),
        np.zeros((values, general, 2)),
        np.zeros(work),
        np.zeros(1, np.int32),
        np.zeros(1 + sites, np.int32),
    )
