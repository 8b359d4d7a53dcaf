"""What the kernel of `labels` offers to moves. ``ref`` is a pointer to a `LabelGroup`."""

from typing import Any

import numpy as np

from pymc_strongrs.core.compiling import helper, inlined
from pymc_strongrs.kernels import flips
from pymc_strongrs.kernels.alphabets import CHEAP_SWAP_SITES, REVERSE, SWAP_RATE
from pymc_strongrs.kernels.ising import STREAM_LANES
from pymc_strongrs.kernels.labels.arrays import FORCE, SWEEP, put, row_of, run, single_at
from pymc_strongrs.kernels.labels.sweeps import price_of
from pymc_strongrs.kernels.random import hurdle
from pymc_strongrs.kernels.vector import any_lane, convert, full, where

# After so many swaps in a row that each lane would pay so many nats for, they come less often.
HOPELESS_SWAPS, HOPELESS_COST, RARE_SWAP_ONE_IN = 8, 30.0, 32

below, is_heated = flips.below, flips.is_heated


@inlined
def sweep(ref: Any, shares: np.ndarray) -> None:
    """Move every site in turn."""
    run(ref, SWEEP, 0, 0)


@inlined
def value_at(ref: Any, site: int) -> Any:
    """Return a site's state in every lane."""
    return row_of(ref.state.values, site)


@inlined
def set_to(ref: Any, site: int, new: Any) -> None:
    """Give a site a value in each lane."""
    put(ref.state.choice, 0, new)
    run(ref, FORCE, site, 1)


@inlined
def change(ref: Any, site: int, new: Any) -> Any:
    """Give a site new values, and return the gain in its single-site terms."""
    model = ref.model
    gain = single_at(model, site, new) - single_at(model, site, value_at(ref, site))
    set_to(ref, site, new)
    return convert(gain, np.float64)


@inlined
def gain_since(ref: Any, interactions: Any, broken: Any) -> Any:
    """Return the tempered gain since the score had some value."""
    state = ref.state
    gain = convert(row_of(state.beta, 0), np.float64) * (row_of(state.score, 0) - interactions)
    if not ref.model.constrains:
        return gain
    return gain - convert(price_of(state), np.float64) * (row_of(state.score, 1) - broken)


@inlined
def try_pair(ref: Any, one: int, two: int, first: Any, second: Any) -> Any:
    """Give two sites new values in the lanes where both exist, and return the gain."""
    model, state = ref.model, ref.state
    exist = (
        (first > -1) & (first < model.levels[one]) & (second > -1) & (second < model.levels[two])
    )
    before = row_of(state.score, 0), row_of(state.score, 1)
    gain = change(ref, one, where(exist, first, value_at(ref, one)))
    gain = gain + change(ref, two, where(exist, second, value_at(ref, two)))
    return gain + gain_since(ref, before[0], before[1])


@inlined
def settle_pair(ref: Any, one: int, two: int, first: Any, second: Any, accepted: Any) -> None:
    """Give two sites their old values back, in the lanes where the new ones are not accepted."""
    set_to(ref, two, where(accepted, value_at(ref, two), second))
    set_to(ref, one, where(accepted, value_at(ref, one), first))


@inlined
def accepts(ref: Any, gain: Any) -> Any:
    """Decide on a move in each lane."""
    return convert(hurdle(ref.state.streams, STREAM_LANES), np.float64) < gain


@inlined
def swap_is_due(ref: Any, sites: np.ndarray, outside: bool) -> bool:
    """Decide whether a swap is worth its cost in this sweep."""
    if outside and ref.state.hopeless[0] >= HOPELESS_SWAPS:
        return below(ref, RARE_SWAP_ONE_IN) == 0
    return (len(sites) < CHEAP_SWAP_SITES and not outside) or below(ref, int(1 / SWAP_RATE)) == 0


@helper
def try_swap(ref: Any, sites: np.ndarray, outside: bool, one: int, two: int) -> Any:
    """Return the gain of swapping two labels at some sites, or at all those ``outside`` them."""
    model, state = ref.model, ref.state
    before = row_of(state.score, 0), row_of(state.score, 1)
    gain, listed = full(STREAM_LANES, 0.0), 0
    if outside:
        for row in range(state.narrow.shape[1]):
            put(state.narrow[1], row, row_of(state.narrow, row))
        for row in range(state.wide.shape[1]):
            put(state.wide[1], row, row_of(state.wide, row))
    for turn in range(len(model.levels) if outside else len(sites)):
        site = turn if outside else sites[turn]
        if outside and listed < len(sites) and sites[listed] == site:
            listed += 1
            continue
        old = value_at(ref, site)
        put(state.narrow[1], site, old)
        new = where(old == one, old * 0 + two, where(old == two, old * 0 + one, old))
        gain = gain + change(ref, site, model.levels[site] - 1 - old if two == REVERSE else new)
    gain = gain + gain_since(ref, before[0], before[1])
    if outside and state.tuning[0]:
        state.hopeless[0] = 0 if any_lane(gain > -HOPELESS_COST) else state.hopeless[0] + 1
    return gain


@inlined
def _restore(copies: np.ndarray, accepted: Any) -> None:
    for row in range(copies.shape[1]):
        put(copies, row, where(accepted, row_of(copies, row), row_of(copies[1], row)))


@helper
def settle_swap(ref: Any, sites: np.ndarray, outside: bool, accepted: Any) -> None:
    """Keep or undo, in each lane, the swap that was tried last."""
    state = ref.state
    if outside:
        _restore(state.narrow, accepted)
        _restore(state.wide, accepted)
        for site in range(len(state.labels)):
            put(state.labels, site, convert(value_at(ref, site), np.int8))
    else:
        for site in sites:
            set_to(ref, site, where(accepted, value_at(ref, site), row_of(state.narrow[1], site)))
