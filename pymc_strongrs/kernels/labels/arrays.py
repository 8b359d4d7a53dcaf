"""The arrays of the kernel that holds any alphabet in vector lanes.

A continuous site counts as one with `FINE` values. Where other sites have a row of numbers, one for
each value, it has the coefficients of a Chebyshev series.
"""

from typing import Any, NamedTuple

import numpy as np

from pymc_strongrs.core.compiling import inlined
from pymc_strongrs.graph.series import MAX_DEGREE
from pymc_strongrs.kernels.ising import LANES, STREAM_LANES, aligned_zeros, lane_streams
from pymc_strongrs.kernels.native import address_of, call
from pymc_strongrs.kernels.vector import convert, full, load, log_ratio, multiply_add, pick, store

FINE = 2**30
FEATURE_TERMS = MAX_DEGREE + 1
NEVER = np.float32(-1e30)  # the log-weight of an impossible value
BLOCK = 4  # values, or rows of products, whose sums stay in registers together
MAX_CLUSTER = 16  # sites that a move gathers in one lane
UNIT_TOTAL = 0  # the total that is always 1; the next is always 0

# The parts of the kernel call each other by address. So each is compiled once, and only for a
# model that needs it. One for each link, with and without its gates, follows these.
SWEEP, SLIDE, FORCE, REBUILD, SCORE, RATE, COMMIT, PULL, RATE_ROWS, COMMIT_ROWS, SUM_ROWS = range(
    11
)


class Lookups(NamedTuple):
    """Table elements. Against value 0, value a adds ``weight * values[base + a * size + at]``."""

    start: np.ndarray  # for each site, its finite elements and then its counts of broken ones
    entries: np.ndarray  # base and size, then other sites and strides: ``at`` sums their products
    weight: np.ndarray
    values: np.ndarray
    largest: int  # of the sizes


class Sums(NamedTuple):
    """Each site's contributions to some totals, which enter quadratic forms and products."""

    start: np.ndarray
    #: Its total and its row of features; the values at which that is not 0; the first total and
    #: the size of its form, and its row in `weights`; its range of panels.
    entries: np.ndarray
    features: np.ndarray
    #: A range of totals, its `BLOCK` weights for each, and for each of those the totals that
    #: multiply the weighted sum.
    panels: np.ndarray
    weights: np.ndarray


class Rows(NamedTuple):
    """The rows of the links, whose predictors are places in their splines, in fixed point."""

    #: For each site its columns, then the rows that each of its values opens. Last, the links.
    start: np.ndarray
    columns: np.ndarray  # its range of runs, its link, and the value that opens it
    features: np.ndarray  # (columns, values)
    run_start: np.ndarray  # of entries whose rows share a spline
    row: np.ndarray  # of each entry
    weight: np.ndarray
    spline: np.ndarray  # of each row, in `pieces`
    gate: np.ndarray  # (rows, 2): a row counts only while this site has this value
    pieces: np.ndarray
    #: The degree, the bits within a piece, the number of pieces, and whether the link constrains,
    #: has gates, and has every row in every column.
    links: np.ndarray


class Labels(NamedTuple):
    """A whole log-density, and what follows from the state in which all sites have value 0."""

    levels: np.ndarray
    order: np.ndarray  # in which a sweep visits the sites
    single: np.ndarray  # (sites, values), which is never tempered
    curves: np.ndarray  # the same for continuous sites: a series, then the weights of two logs
    tempered: np.ndarray
    lookups: Lookups
    sums: Sums
    rows: Rows
    constrains: int
    scale: np.ndarray  # (sites, 2): a state's offset and unit, if draws are to hold values
    constant: float
    score: np.ndarray  # interactions and broken constraints, without the links
    totals: np.ndarray
    predictors: np.ndarray
    routines: np.ndarray  # their addresses, once the first lanes have started


class LabelLanes(NamedTuple):
    """The state of a group of replicas. The last axis of each array is the lanes."""

    narrow: np.ndarray  # (2, ...): the next three arrays, and a copy to return to
    values: np.ndarray
    totals: np.ndarray
    predictors: np.ndarray
    wide: np.ndarray  # the same for the next three
    score: np.ndarray
    exact_totals: np.ndarray
    link_sums: np.ndarray
    labels: np.ndarray  # the values of discrete sites again, in a quarter of the cache
    streams: np.ndarray
    beta: np.ndarray
    windows: np.ndarray  # the share of its support in which each continuous site looks
    options: np.ndarray  # the values among which a continuous site is choosing
    choice: np.ndarray  # the option that it or any other site takes, its value, and the old one
    gain: np.ndarray  # (options, 2): interactions and broken constraints, up to a shift
    odds: np.ndarray
    trial_sums: np.ndarray  # (links, options, 2): of a column's rows, by steps from the held option
    cluster_sites: np.ndarray  # a list, and the lanes in which each entry is in the cluster
    cluster_lanes: np.ndarray
    passed: np.ndarray  # a vector, from one routine to another
    summed: np.ndarray  # and two in double precision
    sweeps: np.ndarray  # one count, since the last rebuild
    hopeless: np.ndarray  # one count, of the latest swaps of nearly all sites that no lane wanted
    tuning: np.ndarray  # one flag: whether the windows and that count adapt


class LabelGroup(NamedTuple):
    """Replicas in lanes, as the moves see them."""

    model: Labels
    state: LabelLanes
    lanes: tuple[int, ...]


def allocate(model: Labels, states: np.ndarray, streams: np.ndarray) -> LabelLanes:
    """Lay out replicas given as rows of states, or of values if some sites are continuous."""
    sites, width = len(model.levels), model.single.shape[1]
    totals, links = len(model.totals), len(model.rows.links)
    narrow = aligned_zeros((2, sites + 1 + totals + len(model.predictors), LANES))
    values, own_totals, predictors = np.split(narrow[0], [sites + 1, sites + 1 + totals])
    wide = aligned_zeros((2, 2 + totals + 2 * links, 2 * LANES)).view(float)
    if len(model.scale):
        offset, unit = model.scale.T
        states = np.clip(np.rint((states - offset) / unit), 0, model.levels - 1)
    values[:-1] = states.T

    def floats(*shape: int) -> np.ndarray:
        return aligned_zeros((*shape, LANES)).view(np.float32)

    return LabelLanes(
        narrow,
        values,
        own_totals.view(np.float32),
        predictors,
        wide,
        wide[0, :2],
        wide[0, 2 : 2 + totals],
        wide[0, 2 + totals :],
        np.zeros(values.shape, np.int8),
        lane_streams(streams),
        np.ones(LANES, np.float32),
        np.ones((len(model.scale), LANES), np.float32),
        aligned_zeros((width, LANES)),
        aligned_zeros((3, LANES)),
        floats(width + BLOCK, 2),
        floats(width + 1),
        np.zeros((links, width, 2, LANES)),
        np.zeros(LANES * (MAX_CLUSTER + 1), np.intp),
        aligned_zeros((LANES * (MAX_CLUSTER + 1), LANES)),
        floats(1),
        np.zeros((2, LANES)),
        np.zeros(1, np.int64),
        np.zeros(1, np.int64),
        np.zeros(1, bool),
    )


def state_of(model: Labels, state: LabelLanes, lane: int) -> np.ndarray:
    """Return one replica's state, as `allocate` takes it."""
    own = state.values[:-1, lane]
    return model.scale[:, 0] + own * model.scale[:, 1] if len(model.scale) else own


@inlined
def run(ref: Any, routine: int, first: int, second: int) -> None:
    """Call one of the routines, all of which take a pointer to the group and two numbers."""
    call(ref.model.routines[routine], (address_of(ref), first, second))


@inlined
def row_of(array: np.ndarray, row: int) -> Any:
    """Return one row of an array whose last axis is the lanes."""
    return load(array, np.intp(row) * LANES, STREAM_LANES)


@inlined
def put(array: np.ndarray, row: int, vector: Any) -> None:
    """Write one row of such an array."""
    store(array, np.intp(row) * LANES, vector)


@inlined
def add(array: np.ndarray, row: int, vector: Any) -> None:
    """Add to one row of such an array."""
    put(array, row, row_of(array, row) + vector)


@inlined
def every(number: float) -> Any:
    """Return one number in every lane, in single precision."""
    return full(STREAM_LANES, np.float32(number))


@inlined
def series(table: np.ndarray, row: int, terms: int, value: Any) -> Any:
    """Sum one row's Chebyshev series at a continuous site's values, by Clenshaw's recurrence."""
    twice = convert(value - FINE // 2, np.float32) * (4 / FINE)
    latest, earlier = every(0), every(0)
    for term in range(terms - 1, 0, -1):
        latest, earlier = multiply_add(twice, latest, table[row, term] - earlier), latest
    return multiply_add(twice * 0.5, latest, table[row, 0] - earlier)


@inlined
def feature(table: np.ndarray, row: int, value: Any, smooth: bool) -> Any:
    """Return one row's function of a site, at its value in each lane."""
    if smooth:
        return series(table, row, FEATURE_TERMS, value)
    return pick(table, row * table.shape[1], value, table.shape[1])


@inlined
def single_at(model: Labels, site: int, value: Any) -> Any:
    """Return a site's own terms, at its value in each lane."""
    if model.levels[site] != FINE:
        return feature(model.single, site, value, False)
    terms = model.curves.shape[1] - 2
    total = series(model.curves, site, terms, value)
    low, high = model.curves[site, terms], model.curves[site, terms + 1]
    if low or high:
        total = total + log_ratio(convert(value, np.float32) + 0.5, every(FINE / 2)) * low
        total = total + log_ratio(convert(FINE - value, np.float32) - 0.5, every(FINE / 2)) * high
    return total
