"""Sweeps for two-valued sites, with replicas as vector lanes.

Spins are stored site-major, so one pass over the couplings serves every lane. Couplings are
integer multiples of one ``unit``: local fields, their caches and the running energies are then
exact and cannot drift.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from pymc_strongrs.core.compiling import inlined, kernel
from pymc_strongrs.kernels.native import reference_to, run_moves
from pymc_strongrs.kernels.random import hurdle
from pymc_strongrs.kernels.vector import (
    convert,
    first_lane,
    full,
    lanes_of,
    load,
    prefetch,
    store,
    where,
)

LANES = 16  # replicas in a group, and random streams: a lone chain has them all to itself
LOOKAHEAD = 48  # edges; `pair_site` is padded with as many
BLOCK = 64  # sites whose flips reach the cached dense fields together
TILE = 128  # columns of a block that stay in the L1 cache while every lane uses them
TILE_LANES, _BLOCK_LANES = lanes_of(TILE), lanes_of(BLOCK)
STREAM_LANES = lanes_of(LANES)
_SHARE = BLOCK * TILE // LANES
_LIMIT = 2.0**30  # above every field, in units
_TRANSPOSED_SITES = 512  # copied to the draws at a time, so that both sides stay in the cache
_CACHED_SPINS = 2**19  # more than these, and a neighbour is worth prefetching
_CACHED_SITES = 1500  # a larger matrix comes from far enough away to be worth prefetching
_LATER = (np.arange(2 * BLOCK) > BLOCK).astype(np.int32)


class Couplings(NamedTuple):
    """A log-density that is a polynomial in spins of -1 and +1."""

    unit: float
    single_constant: np.ndarray  # the single-site terms, which are neither rounded nor tempered
    single_fields: np.ndarray
    scale: np.ndarray  # one number, which multiplies all the rest: the interactions
    constant: float
    fields: np.ndarray
    order: np.ndarray  # in which a sweep visits the sites
    turn: np.ndarray  # of each site in that order
    pair_start: np.ndarray  # sparse couplings in CSR form, with the rows in that order
    pair_site: np.ndarray
    pair_weight: np.ndarray
    product_start: np.ndarray  # products of three or more: each site's odd, then its even ones
    product_sites: np.ndarray  # the other sites, padded with an extra site that stays +1
    product_weight: np.ndarray
    dense: np.ndarray  # (tiles, sites, TILE), or empty
    loadings: np.ndarray  # (sites, rank): adds sum_r curvature_r (loadings_r . s)**2
    curvature: np.ndarray


class Lanes(NamedTuple):
    """The state of a group of replicas, and their scratch space."""

    spins: np.ndarray  # (sites + 1, lanes)
    streams: np.ndarray  # (4, LANES)
    noise: np.ndarray  # (BLOCK, lanes) hurdles
    beta: np.ndarray  # (lanes,)
    single_energy: np.ndarray  # (lanes,), summed afresh in every sweep
    energies: np.ndarray  # (2, lanes): odd and even interactions
    cached: np.ndarray  # (tiles, lanes, TILE) dense fields
    totals: np.ndarray  # (rank, lanes)
    block: np.ndarray  # (BLOCK, lanes): cached fields before a site's move
    changes: np.ndarray  # and its change
    flipped: np.ndarray  # (lanes,), with a bit for each site of the block
    tuning: np.ndarray  # one flag, of no use here


class Group(NamedTuple):
    """Replicas in lanes, as the moves see them."""

    model: Couplings
    state: Lanes
    lanes: tuple[int, ...]


def allocate(model: Couplings, values: np.ndarray, streams: np.ndarray) -> Lanes:
    """Lay out replicas given as rows of 0 and 1."""
    width, sites = values.shape
    spins = np.ones((sites + 1, width), np.int8)
    spins[:sites] = 2 * values.T - 1
    cached = aligned_zeros((len(model.dense), width, TILE))
    for tile, columns in enumerate(model.dense):
        cached[tile] = spins[:sites].T.astype(float) @ columns
    return Lanes(
        spins,
        lane_streams(streams),
        aligned_zeros((BLOCK, width)).view(np.float32),
        np.ones(width, np.float32),
        np.zeros(width),
        np.zeros((2, width), np.int64),
        cached,
        np.zeros((len(model.curvature), width)),
        aligned_zeros((BLOCK, width)),
        aligned_zeros((BLOCK, width)),
        aligned_zeros((2 * width,)).view(np.int64),
        np.zeros(1, bool),
    )


GROUP = Group


def state_of(model: Couplings, state: Lanes, lane: int) -> np.ndarray:
    """Return one replica's state."""
    return (state.spins[:-1, lane] > 0).view(np.int8)


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Return int32 zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    memory = np.zeros(size + 16, np.int32)
    skip = -memory.ctypes.data % 64 // 4
    return memory[skip : skip + size].reshape(shape)


def lane_streams(streams: np.ndarray) -> np.ndarray:
    """Return a copy of `LANES` random streams, with a lane for each."""
    own = aligned_zeros((4, LANES)).view(np.uint32)
    own[:] = streams.T
    return own


@inlined
def draw_noise(state: Lanes, count: int) -> None:
    """Put ``count`` fresh hurdles in ``state.noise``."""
    for first in range(0, count, LANES):
        store(state.noise, first, hurdle(state.streams, STREAM_LANES))


@inlined
def spin_at(state: Lanes, site: int, lanes: Any) -> Any:
    """Return one site's spin in every lane."""
    return load(state.spins, site * len(lanes), lanes)


@inlined
def _pair_field(model: Couplings, state: Lanes, turn: int, lanes: Any) -> Any:
    field = full(lanes, np.int32(0))
    edges = range(model.pair_start[turn], model.pair_start[turn + np.uintp(1)])
    if len(lanes) > 1 and len(model.fields) * len(lanes) > _CACHED_SPINS:
        for edge in edges:
            prefetch(state.spins, model.pair_site[edge + np.uint32(LOOKAHEAD)] * len(lanes))
    for edge in edges:
        neighbour = convert(spin_at(state, model.pair_site[edge], lanes), np.int32)
        field = field + neighbour * model.pair_weight[edge]
    return field


@inlined
def _product_field(model: Couplings, state: Lanes, group: int, lanes: Any) -> Any:
    field = full(lanes, np.int32(0))
    for term in range(model.product_start[group], model.product_start[group + 1]):
        # The sign bit of an exclusive or is the sign of the product.
        sign = spin_at(state, model.product_sites[term, 0], lanes)
        sign = sign ^ spin_at(state, model.product_sites[term, 1], lanes)
        for other in range(2, model.product_sites.shape[1]):
            sign = sign ^ spin_at(state, model.product_sites[term, other], lanes)
        field = field + convert(sign | 1, np.int32) * model.product_weight[term]
    return field


@inlined
def sparse_fields(model: Couplings, state: Lanes, turn: int, site: int, lanes: Any) -> Any:
    """Return a site's field from the odd terms and from the sparse even ones, in units."""
    odd, even = full(lanes, model.fields[site]), _pair_field(model, state, turn, lanes)
    if len(model.product_weight):
        odd = odd + _product_field(model, state, 2 * site, lanes)
        even = even + _product_field(model, state, 2 * site + 1, lanes)
    return odd, even


@inlined
def _dense_field(model: Couplings, state: Lanes, first: int, site: int, lanes: Any) -> Any:
    """Add the block's flips so far to the field that was cached before the block."""
    field = load(state.block, (site - first) * len(lanes), lanes)
    row, other = model.dense[first // TILE, site, first % TILE :], full(lanes, np.int32(0))
    # Changes that are yet to come are 0.
    for start in range(0, site - first if len(lanes) > 1 else 0, 8):
        for step in range(0, 8, 2):
            at = np.uintp(start + step)
            field = field + load(state.changes, at * len(lanes), lanes) * row[at]
            at += np.uintp(1)
            other = other + load(state.changes, at * len(lanes), lanes) * row[at]
    return field + other


@inlined
def _note_change(
    model: Couplings, state: Lanes, first: int, site: int, change: Any, lanes: Any
) -> None:
    if len(lanes) == 1 and first_lane(change):
        # A lone chain vectorises along the row instead, and updates the later sites at once.
        row = (first // TILE * model.dense.shape[1] + site) * TILE + first % TILE
        later = load(_LATER, BLOCK - (site - first), _BLOCK_LANES) * first_lane(change)
        fields = load(state.block, 0, _BLOCK_LANES) + load(model.dense, row, _BLOCK_LANES) * later
        store(state.block, 0, fields)
    store(state.changes, (site - first) * len(lanes), change)
    before = load(state.flipped, 0, lanes)
    store(state.flipped, 0, where(change != 0, before | (1 << np.intp(site - first)), before))


@inlined
def _open_block(state: Lanes, first: int, count: int) -> None:
    for lane in range(len(state.beta)):
        cached, state.flipped[lane] = state.cached[first // TILE, lane, first % TILE :], 0
        for site in range(np.uintp(count)):
            state.block[site, lane] = cached[site]
    for first in range(0, state.changes.size, LANES):
        store(state.changes, first, full(STREAM_LANES, np.int32(0)))


@inlined
def _close_block(model: Couplings, state: Lanes, first: int) -> None:
    """Add the row of every site that flipped to its lane's cached fields."""
    width, sites = len(state.beta), model.dense.shape[1]
    for tile in range(len(model.dense)):
        for lane in range(width):
            if width > 1 and sites > _CACHED_SITES:  # each lane fetches a share of the next tile
                ahead = (tile + 1) * sites + first if tile + 1 < len(model.dense) else first + BLOCK
                for line in range(0, _SHARE, 16):
                    prefetch(model.dense, ahead * TILE + lane * _SHARE + line)
            at = (tile * width + lane) * TILE
            fields = load(state.cached, at, TILE_LANES)
            flipped = state.flipped[lane]
            while flipped:
                site, flipped = np.uintp(trailing_zeros(flipped)), flipped & (flipped - 1)
                row = (tile * sites + first + np.intp(site)) * TILE
                fields = fields + load(model.dense, row, TILE_LANES) * state.changes[site, lane]
            store(state.cached, at, fields)


@inlined
def sum_totals(model: Couplings, state: Lanes, lanes: Any) -> None:
    """Sum the spins along each direction of the low-rank form."""
    for rank in range(len(model.curvature)):
        total = full(lanes, 0.0)
        for site in range(len(model.loadings)):
            spin = convert(spin_at(state, site, lanes), np.float64)
            total = total + spin * model.loadings[site, rank]
        store(state.totals, rank * len(lanes), total)


@inlined
def add_to_totals(model: Couplings, state: Lanes, site: int, change: Any, lanes: Any) -> None:
    """Follow the change of one spin in those sums."""
    for rank in range(len(model.curvature)):
        step = convert(change, np.float64) * model.loadings[site, rank]
        store(state.totals, rank * len(lanes), load(state.totals, rank * len(lanes), lanes) + step)


@inlined
def low_rank_field(model: Couplings, state: Lanes, site: int, spin: Any, lanes: Any) -> Any:
    """Return a site's field from the low-rank form."""
    field = full(lanes, 0.0)
    for rank in range(len(model.curvature)):
        loading = model.loadings[site, rank]
        others = load(state.totals, rank * len(lanes), lanes) - convert(spin, np.float64) * loading
        field = field + others * (2 * model.curvature[rank] * loading)
    return convert(field, np.float32)


@inlined
def sweep(model: Couplings, state: Lanes, lanes: Any) -> None:
    """Offer every spin in turn a flip."""
    width, sites = len(lanes), len(model.fields)
    per_unit = 1.0 / (load(state.beta, 0, lanes) * (model.unit * abs(model.scale[0])) + 1e-30)
    # Dividing by a negative scale turns the comparison with the threshold around.
    sign = -1.0 if model.scale[0] < 0 else 1.0
    per_unit, inverted = per_unit * sign, np.int32(sign < 0)
    single_energy = full(lanes, 0.0)
    odd_energy, even_energy = load(state.energies, 0, lanes), load(state.energies, width, lanes)
    for first in range(0, sites, BLOCK):
        count = min(BLOCK, sites - first)
        draw_noise(state, count * width)
        if len(model.dense):
            _open_block(state, first, count)
        for turn in range(np.uintp(first), np.uintp(first + count)):
            site = model.order[turn]
            spin = convert(spin_at(state, site, lanes), np.int32)
            single = model.single_fields[site]
            odd, even = sparse_fields(model, state, turn, site, lanes)
            if len(model.dense):
                even = even + _dense_field(model, state, first, site, lanes)

            # The spin ends up if its whole field exceeds half a hurdle, turned against its sign.
            # All that does not wait for the neighbours goes into an integer threshold.
            noise = load(state.noise, (turn - first) * width, lanes) * convert(spin, np.float32)
            threshold = (noise * -0.5 - single) * per_unit
            if len(model.curvature):
                low_rank = low_rank_field(model, state, site, spin, lanes)
                threshold = threshold - low_rank * (1 / model.unit)
            threshold = where(threshold < _LIMIT, threshold, _LIMIT)
            threshold = where(threshold > -_LIMIT, threshold, -_LIMIT)
            up = ((convert(threshold, np.int32) - odd - even) >> 31) ^ inverted
            change = up + up - 1 - spin
            store(state.spins, site * width, convert(spin + change, np.int8))
            single_energy = single_energy + convert(spin + change, np.float64) * single
            odd_energy = odd_energy + convert(change * odd, np.int64)
            even_energy = even_energy + convert(change * even, np.int64)
            if len(model.dense):
                _note_change(model, state, first, site, change, lanes)
            add_to_totals(model, state, site, change, lanes)
        if len(model.dense):
            _close_block(model, state, first)
    store(state.single_energy, 0, single_energy)
    store(state.energies, 0, odd_energy)
    store(state.energies, width, even_energy)


@kernel
def start(model: Couplings, state: Lanes) -> None:
    """Fill in the energies of freshly allocated lanes, counting each term at its first site."""
    spins = state.spins
    for turn, site in enumerate(model.order):
        spin = spins[site]
        for lane in range(len(spin)):
            state.energies[0, lane] += model.fields[site] * spin[lane]
            state.single_energy[lane] += model.single_fields[site] * spin[lane]
        for edge in range(model.pair_start[turn], model.pair_start[turn + 1]):
            if model.pair_site[edge] > site:
                other = spins[model.pair_site[edge]]
                for lane in range(len(spin)):
                    state.energies[1, lane] += model.pair_weight[edge] * spin[lane] * other[lane]
        for group in range(2 * site, 2 * site + 2 if len(model.product_weight) else 0):
            for term in range(model.product_start[group], model.product_start[group + 1]):
                if model.product_sites[term, 0] > site:
                    for lane in range(len(spin)):
                        product = model.product_weight[term] * spin[lane]
                        for other_site in model.product_sites[term]:
                            product *= spins[other_site, lane]
                        state.energies[group % 2, lane] += product
    for lane in range(len(state.beta) if len(model.dense) else 0):
        twice = 0
        for site in range(len(model.fields)):
            twice += state.cached[site // TILE, lane, site % TILE] * spins[site, lane]
        state.energies[1, lane] += twice // 2


@kernel
def advance(
    model: Couplings,
    state: Lanes,
    calls: np.ndarray,
    sweeps: int,
    draws: np.ndarray,
    first_draw: int,
    scores: np.ndarray,
    lanes: Any,
) -> None:
    """Apply the moves ``sweeps`` times before each draw.

    ``draws`` (replicas, draws, sites) receives 0 and 1 from ``first_draw`` on, unless it has no
    sites. ``scores`` (replicas, new draws, 3) receives the single-site terms, the interactions and
    the count of broken constraints. Lanes beyond ``replicas`` are padding.
    """
    sum_totals(model, state, lanes)
    group = reference_to(Group(model, state, lanes))
    for draw in range(scores.shape[1]):
        for _ in range(sweeps):
            run_moves(calls, group)
        for lane in range(len(scores)):
            odd, even = state.energies[:, lane]
            interactions = model.constant + (odd + even) * model.unit
            for rank in range(len(model.curvature)):
                interactions += model.curvature[rank] * state.totals[rank, lane] ** 2
            scores[lane, draw, 0] = model.single_constant[0] + state.single_energy[lane]
            scores[lane, draw, 1] = interactions * model.scale[0]
            scores[lane, draw, 2] = 0
        for first in range(0, draws.shape[2], _TRANSPOSED_SITES):
            for lane in range(len(draws)):
                for site in range(
                    np.uintp(first), np.uintp(min(first + _TRANSPOSED_SITES, draws.shape[2]))
                ):
                    draws[lane, first_draw + draw, site] = state.spins[site, lane] > 0


def advance_boxed(arguments: Any) -> None:
    """Do as `advance`, given a pointer to its arguments."""
    advance(*arguments[0])
