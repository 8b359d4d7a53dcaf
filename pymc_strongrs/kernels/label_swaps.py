"""What the kernel of `labels` offers to moves. ``ref`` is a pointer to a `LabelGroup`."""

from typing import Any

import numpy as np

from pymc_strongrs.core.compiling import helper, inlined
from pymc_strongrs.kernels import flips, labels
from pymc_strongrs.kernels.alphabets import CHEAP_SWAP_SITES, REVERSE
from pymc_strongrs.kernels.ising import LANES, STREAM_LANES
from pymc_strongrs.kernels.labels import force, label_at, look_up, price_of, row_of
from pymc_strongrs.kernels.random import logistic
from pymc_strongrs.kernels.vector import convert, full, store, where

SWAP_ONE_IN = 8  # sweeps, for a swap that costs about two

below, is_heated = flips.below, flips.is_heated


@inlined
def sweep(ref: Any, shares: np.ndarray) -> None:
    """Redraw every site in turn from its conditional law."""
    labels.sweep(ref)


@inlined
def value_at(ref: Any, site: int) -> Any:
    """Return a site's state in every lane."""
    return label_at(ref[0].state, site)


@inlined
def _change(ref: Any, site: int, new: Any) -> Any:
    """Give a site new values, and return the gain in its single-site terms."""
    single = ref[0].model.single
    gain = look_up(single, site, new) - look_up(single, site, value_at(ref, site))
    force(ref, site, new)
    return convert(gain, np.float64)


@inlined
def _gain_since(ref: Any, interactions: Any, broken: Any) -> Any:
    state = ref[0].state
    gain = convert(row_of(state.beta, 0), np.float64) * (row_of(state.score, 0) - interactions)
    return gain - convert(price_of(state), np.float64) * (row_of(state.score, 1) - broken)


@inlined
def try_pair(ref: Any, one: int, two: int, first: Any, second: Any) -> Any:
    """Give two sites new values in the lanes where both exist, and return the gain."""
    model, state, _ = ref[0]
    exist = (
        (first > -1) & (first < model.levels[one]) & (second > -1) & (second < model.levels[two])
    )
    before = row_of(state.score, 0), row_of(state.score, 1)
    gain = _change(ref, one, where(exist, first, value_at(ref, one)))
    gain = gain + _change(ref, two, where(exist, second, value_at(ref, two)))
    return gain + _gain_since(ref, before[0], before[1])


@inlined
def settle_pair(ref: Any, one: int, two: int, first: Any, second: Any, accepted: Any) -> None:
    """Give two sites their old values back, in the lanes where the new ones are not accepted."""
    force(ref, two, where(accepted, value_at(ref, two), second))
    force(ref, one, where(accepted, value_at(ref, one), first))


@inlined
def accepts(ref: Any, gain: Any) -> Any:
    """Apply Barker's rule in each lane."""
    return convert(logistic(ref[0].state.streams, STREAM_LANES), np.float64) < gain


@inlined
def swap_is_due(ref: Any, sites: np.ndarray, outside: bool) -> bool:
    """Decide whether a swap is worth its cost in this sweep."""
    return (len(sites) < CHEAP_SWAP_SITES and not outside) or below(ref, SWAP_ONE_IN) == 0


@helper
def try_swap(ref: Any, sites: np.ndarray, outside: bool, one: int, two: int) -> Any:
    """Return the gain of swapping two labels at some sites, or at all those ``outside`` them."""
    model, state, _ = ref[0]
    before, gain, listed = (
        (row_of(state.score, 0), row_of(state.score, 1)),
        full(STREAM_LANES, 0.0),
        0,
    )
    for turn in range(len(model.levels) if outside else len(sites)):
        site = turn if outside else sites[turn]
        old = label_at(state, site)
        store(state.saved, site * LANES, convert(old, np.int8))
        if outside and listed < len(sites) and sites[listed] == site:
            listed += 1
            continue
        new = where(old == one, old * 0 + two, where(old == two, old * 0 + one, old))
        new = model.levels[site] - 1 - old if two == REVERSE else new
        gain = gain + _change(ref, site, new)
    return gain + _gain_since(ref, before[0], before[1])


@helper
def settle_swap(ref: Any, sites: np.ndarray, outside: bool, accepted: Any) -> None:
    """Keep or undo, in each lane, the swap that was tried last."""
    model, state, _ = ref[0]
    for turn in range(len(model.levels) if outside else len(sites)):
        site = turn if outside else sites[turn]
        force(
            ref,
            site,
            where(accepted, label_at(state, site), convert(row_of(state.saved, site), np.int32)),
        )
