"""Random generators that stay independent when a user gives every call the same seed."""

import zlib

import numpy as np
from pymc.util import RandomState


def generator(random_seed: RandomState, purpose: str) -> np.random.Generator:
    """Return a generator for one purpose.

    Without the purpose, ``random_seed=1`` would start the first replica at the truth that
    ``random_seed=1`` planted, and correlate the side noise with the data.
    """
    entropy = np.random.default_rng(random_seed).integers(2**63, size=4)
    return np.random.default_rng([zlib.crc32(purpose.encode()), *entropy])
