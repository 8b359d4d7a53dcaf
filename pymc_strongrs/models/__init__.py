"""Ready-made models, each an ordinary `pymc.Model` with no sampler of its own.

The signal is ``"sigma"``. In a planted model its true value is the data variable ``"sigma_true"``.
"""

from pymc_strongrs.models.codes import ldgm, ldpc, planted_sat
from pymc_strongrs.models.graphs import (
    censored_block_model,
    communities,
    planted_colouring,
    stochastic_block_model,
)
from pymc_strongrs.models.linear import glm, multilayer, perceptron
from pymc_strongrs.models.spiked import (
    generative_wigner,
    spiked_tensor,
    spiked_wigner,
    spiked_wishart,
)

__all__ = [
    "censored_block_model",
    "communities",
    "generative_wigner",
    "glm",
    "ldgm",
    "ldpc",
    "multilayer",
    "perceptron",
    "planted_colouring",
    "planted_sat",
    "spiked_tensor",
    "spiked_wigner",
    "spiked_wishart",
    "stochastic_block_model",
]
