"""The names and versions under which a trace describes its signal. See docs/trace-format.md."""

import numpy as np

from pymc_strongrs.core.support import Support

FORMAT_VERSION = 1


def support_marks(name: str, support: Support) -> dict[str, np.ndarray]:
    """Return the entries of ``constant_data`` that identify the signal."""
    return {
        f"{name}_format": np.array(FORMAT_VERSION, np.int32),
        f"{name}_support": np.array([support.low, support.high, support.levels], float),
    }
