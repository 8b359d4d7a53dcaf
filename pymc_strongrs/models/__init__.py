"""Ready-made models, each an ordinary `pymc.Model` with no sampler of its own.

The signal is ``"sigma"``. In a planted model its true value is the data variable ``"sigma_true"``.
"""

from pymc_strongrs.models.graphs import censored_block_model, communities
from pymc_strongrs.models.spiked import spiked_tensor, spiked_wigner

__all__ = ["censored_block_model", "communities", "spiked_tensor", "spiked_wigner"]
