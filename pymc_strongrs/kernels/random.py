"""One xoshiro128++ stream for each replica, and the variates that decide moves."""

from typing import Any

import numpy as np

from pymc_strongrs.core.compiling import inlined
from pymc_strongrs.kernels.vector import (
    convert,
    first_lane,
    load,
    reinterpret,
    store,
)


def seed_streams(rng: np.random.Generator, count: int) -> np.ndarray:
    """Return random generator states, shape (count, 4). The all-zero state is excluded."""
    return rng.bit_generator.random_raw((count, 4)).astype(np.uint32) | np.uint32(1)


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
def logistic(streams: np.ndarray, lanes: Any) -> Any:
    """Draw from the standard logistic law in each lane, to float32 precision.

    A draw exceeds a move's cost with probability 1 / (1 + exp(cost)). That is Barker's rule which,
    unlike Metropolis's, is not periodic when two states tie.
    """
    bits = reinterpret(next_bits(streams, lanes), np.int32)
    small = (convert(bits & 0x7FFFFFFF, np.float32) + 0.5) * 2.0**-32
    large = 1.0 - small
    # log(large / small): take out the nearest power of 2, and sum the series of atanh.
    twos = (reinterpret(large, np.int32) - reinterpret(small, np.int32) + 2**22) >> 23
    scaled = reinterpret(reinterpret(small, np.int32) + (twos << 23), np.float32)
    z = (large - scaled) / (large + scaled)
    square = z * z
    series = ((square * (2 / 7) + 2 / 5) * square + 2 / 3) * square + 2.0
    size = z * series + convert(twos, np.float32) * 0.6931471805599453
    return reinterpret(reinterpret(size, np.int32) ^ (bits & -(2**31)), np.float32)
