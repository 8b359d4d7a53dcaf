"""Statistics of replicas, with Monte Carlo errors.

The functions that take a trace are thin layers over ``estimate_*`` functions, which take the
`Replicas` made by `as_replicas` or by ``read_signal(idata).replicas()``.
"""

from pymc_strongrs.statistics.alignment import align
from pymc_strongrs.statistics.calibration import estimate_nishimori, nishimori
from pymc_strongrs.statistics.channel import Channel
from pymc_strongrs.statistics.fds_terms import estimate_fds
from pymc_strongrs.statistics.franz_de_sanctis import exponential_channels, fds
from pymc_strongrs.statistics.overlaps import (
    estimate_multioverlap,
    multioverlap_trace,
    multioverlaps,
)
from pymc_strongrs.statistics.replicas import Replicas
from pymc_strongrs.statistics.trace import as_replicas, read_signal

__all__ = [
    "Channel",
    "Replicas",
    "align",
    "as_replicas",
    "estimate_fds",
    "estimate_multioverlap",
    "estimate_nishimori",
    "exponential_channels",
    "fds",
    "multioverlap_trace",
    "multioverlaps",
    "nishimori",
    "read_signal",
]
