"""One xoshiro128++ stream for each replica, and the heat-bath coin."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pymc_strongrs.kernels.vector import (
    convert,
    first_lane,
    inlined,
    load,
    reinterpret,
    store,
    where,
)


def seed_streams(generators: Sequence[np.random.Generator]) -> np.ndarray:
    """Return the generator states, shape (replicas, 4). The all-zero state is excluded."""
    return np.array([rng.integers(1, 2**32, size=4, dtype=np.uint32) for rng in generators])


@inlined
def next_bits(streams: np.ndarray, lanes: Any) -> Any:
    """Advance the streams, shape (4, lanes), and return 32 random bits in each lane."""
    width = len(lanes)
    a, b = load(streams, 0, lanes), load(streams, width, lanes)
    c, d = load(streams, 2 * width, lanes), load(streams, 3 * width, lanes)
    total = a + d
    bits = ((total << 7) | (total >> 25)) + a
    c = c ^ a
    d = d ^ b
    store(streams, 0, a ^ d)
    store(streams, width, b ^ c)
    store(streams, 2 * width, c ^ (b << 9))
    store(streams, 3 * width, (d << 11) | (d >> 21))
    return bits


@inlined
def uniform(stream: np.ndarray) -> float:
    """Draw from (0, 1) with one replica's stream."""
    return (first_lane(next_bits(stream, (0,))) + 0.5) * 2.0**-32


@inlined
def barker(cost: Any, streams: np.ndarray, lanes: Any) -> Any:
    """Return a mask that is true with probability 1 / (1 + exp(cost)), to within 3e-7.

    Unlike the Metropolis rule it is not periodic when two states tie.
    """
    power = cost * 1.4426950408889634
    power = where(power < 40.0, power, 40.0)
    power = where(-40.0 < power, power, -40.0)  # noqa: SIM300
    # Adding 1.5 * 2**23 rounds to an integer and leaves it in the low bits.
    shifted = power + 12582912.0
    x = power - (shifted - 12582912.0)
    # A minimax polynomial for 2**x on [-1/2, 1/2].
    series = ((0.0013276472 * x + 0.0096755413) * x + 0.0555071327) * x + 0.2402211972
    series = (series * x + 0.6931469671) * x + 1.0000000717
    exponent = reinterpret(shifted, np.int32) << 23
    odds = reinterpret(reinterpret(series, np.int32) + exponent, np.float32)
    draw = convert(next_bits(streams, lanes) >> 1, np.float32) + 0.5
    return draw * (odds + 1.0) < 2.0**31
