"""Where chains start, and in which kernel."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pymc_strongrs.lowering.candidates import SoftLowered
from pymc_strongrs.lowering.lowered import Lowered
from pymc_strongrs.sampling.chains import AlphabetChains, SpinChains
from pymc_strongrs.sampling.soft import SoftChains
from pymc_strongrs.sampling.threads import Threads

NO_FEASIBLE_STATE = (
    "No state of {names} was found in which the model's log-density is finite. Check that the "
    "data are possible under the model, and that constraints do not contradict each other."
)


def draw_starts(
    lowered: Lowered,
    truths: Mapping[str, np.ndarray],
    replicas: int,
    controls: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a draw from the prior for each replica, then the truth for each control."""
    starts = np.array([lowered.draw_start(own) for own in rng.spawn(replicas + controls)])
    for block in lowered.blocks:
        if block.name in truths:
            starts[replicas:, block.span] = block.states(truths[block.name])
    return starts


def start_chains(
    lowered: Lowered, states: np.ndarray, streams: np.ndarray, threads: Threads
) -> Any:
    """Start a chain at each row of ``states``, in the fastest kernel that suits the model."""
    if isinstance(lowered, SoftLowered):
        return SoftChains(lowered, states, streams, threads)
    kind = AlphabetChains if lowered.couplings is None else SpinChains
    return kind(lowered, states, streams, threads)
