"""What the vectorised kernel offers to moves. ``ref`` is a pointer to a `Group` of replicas."""

from typing import Any

import numpy as np

from pymc_strongrs.core.compiling import helper, inlined
from pymc_strongrs.kernels import ising
from pymc_strongrs.kernels.alphabets import SWAP_RATE
from pymc_strongrs.kernels.ising import TILE, TILE_LANES
from pymc_strongrs.kernels.random import next_bits
from pymc_strongrs.kernels.vector import any_lane, convert, first_lane, full, load, store, where


@inlined
def sweep(ref: Any, shares: np.ndarray) -> None:
    """Offer every spin in turn a flip."""
    model, state, lanes = ref.model, ref.state, ref.lanes
    ising.sweep(model, state, lanes)


@inlined
def below(ref: Any, count: int) -> int:
    """Draw one whole number below ``count`` for all lanes."""
    return int(first_lane(next_bits(ref.state.streams, ising.STREAM_LANES)) * 2.0**-32 * count)


@inlined
def accepts(ref: Any, gain: Any) -> Any:
    """Decide on a move in each lane."""
    state, lanes = ref.state, ref.lanes
    ising.draw_noise(state, len(lanes))
    return load(state.noise, 0, lanes) < convert(gain, np.float32)


@inlined
def swap_is_due(ref: Any, sites: np.ndarray, outside: bool) -> bool:
    """Decide whether a flip is worth its cost in this sweep. That of all spins is next to none."""
    return len(sites) == 0 or below(ref, int(1 / SWAP_RATE)) == 0


@inlined
def _energy(ref: Any, single: Any, interactions: Any) -> Any:
    model, state, lanes = ref.model, ref.state, ref.lanes
    return single + interactions * convert(load(state.beta, 0, lanes), np.float64) * model.scale[0]


@helper
def _flip(ref: Any, site: int, sign: Any) -> Any:
    """Multiply one spin by a sign in each lane, and return the gain."""
    model, state, lanes = ref.model, ref.state, ref.lanes
    width, spin = len(lanes), convert(ising.spin_at(state, site, lanes), np.int32)
    odd, even = ising.sparse_fields(model, state, np.uintp(model.turn[site]), site, lanes)
    if len(model.dense):
        for lane in range(width):
            state.block[0, lane] = state.cached[site // TILE, lane, site % TILE]
        even = even + load(state.block, 0, lanes)
    low_rank = convert(ising.low_rank_field(model, state, site, spin, lanes), np.float64)
    change = spin * sign - spin
    step = convert(change, np.float64)
    store(state.spins, site * width, convert(spin * sign, np.int8))
    single = step * model.single_fields[site]
    store(state.single_energy, 0, load(state.single_energy, 0, lanes) + single)
    for row, field in enumerate((odd, even)):
        energy = load(state.energies, row * width, lanes) + convert(change * field, np.int64)
        store(state.energies, row * width, energy)
    ising.add_to_totals(model, state, site, change, lanes)
    store(state.block, 0, change)
    for row in range(len(model.dense) * width):
        couplings = load(model.dense, (row // width * len(model.fields) + site) * TILE, TILE_LANES)
        fields = load(state.cached, row * TILE, TILE_LANES)
        store(state.cached, row * TILE, fields + couplings * state.block[0, row % width])
    return _energy(ref, single, step * (convert(odd + even, np.float64) * model.unit + low_rank))


@inlined
def try_swap(ref: Any, sites: np.ndarray, outside: bool, one: int, two: int) -> Any:
    """Return the gain of flipping some spins, or all those ``outside`` them.

    The second is the first followed by the mirror image, in which only the odd terms differ.
    """
    model, state, lanes = ref.model, ref.state, ref.lanes
    gain = full(lanes, 0.0)
    for site in sites:
        gain = gain + _flip(ref, site, full(lanes, np.int32(-1)))
    if outside:
        odd = convert(load(state.energies, 0, lanes), np.float64) * model.unit
        gain = gain - 2 * _energy(ref, load(state.single_energy, 0, lanes), odd)
    return gain


@inlined
def settle_swap(ref: Any, sites: np.ndarray, outside: bool, accepted: Any) -> None:
    """Keep or undo, in each lane, the flip that was tried last."""
    model, state, lanes = ref.model, ref.state, ref.lanes
    width = len(lanes)
    for site in sites:
        _flip(ref, site, where(accepted, full(lanes, np.int32(1)), -1))
    if not outside:
        return
    single, odd = load(state.single_energy, 0, lanes), load(state.energies, 0, lanes)
    store(state.single_energy, 0, where(accepted, 0 - single, single))
    store(state.energies, 0, where(accepted, 0 - odd, odd))
    mirror = where(accepted, full(lanes, np.int8(-2)), 0)
    for site in range(len(model.fields)):
        store(state.spins, site * width, ising.spin_at(state, site, lanes) ^ mirror)
    store(state.block, 0, convert(mirror | 1, np.int32))
    for row in range(len(model.dense) * width):
        fields = load(state.cached, row * TILE, TILE_LANES)
        store(state.cached, row * TILE, fields * state.block[0, row % width])
    ising.sum_totals(model, state, lanes)


@inlined
def is_heated(ref: Any) -> bool:
    """Tell whether some lane is hotter than the posterior."""
    return any_lane(load(ref.state.beta, 0, ref.lanes) < 1)


@inlined
def value_at(ref: Any, site: int) -> Any:
    """Return a site's state, 0 or 1, in every lane."""
    return (convert(ising.spin_at(ref.state, site, ref.lanes), np.int32) + 1) >> 1


@inlined
def _set(ref: Any, site: int, value: Any, chosen: Any) -> Any:
    differs = chosen & (value != value_at(ref, site))
    return _flip(ref, site, where(differs, full(ref.lanes, np.int32(-1)), 1))


@inlined
def try_pair(ref: Any, one: int, two: int, first: Any, second: Any) -> Any:
    """Give two sites new values in the lanes where both exist, and return the gain."""
    exist = (first | second) >> 1 == 0
    return _set(ref, one, first, exist) + _set(ref, two, second, exist)


@inlined
def settle_pair(ref: Any, one: int, two: int, first: Any, second: Any, accepted: Any) -> None:
    """Give two sites their old values back, in the lanes where the new ones are not accepted."""
    _set(ref, two, second, accepted ^ True)
    _set(ref, one, first, accepted ^ True)
