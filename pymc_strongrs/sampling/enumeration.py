"""Exact posterior averages of a small discrete model."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from pymc_strongrs.core.arguments import check_count
from pymc_strongrs.core.variables import find_signal, require_finite
from pymc_strongrs.kernels.alphabets import enumerate_states
from pymc_strongrs.kernels.problem import allocate
from pymc_strongrs.lowering.lowered import Lowered
from pymc_strongrs.lowering.sites import find_blocks
from pymc_strongrs.sampling.traces import dataset

MAX_STATES = 2**22


def exact(
    model: pm.Model | None = None,
    var_name: str | None = None,
    orders: Sequence[int] = (1, 2, 3, 4, 5, 6),
    *,
    alphabet: Mapping[str, ArrayLike] | None = None,
) -> xr.Dataset:
    """Enumerate a model whose free variables are all finite-valued, up to 2**22 states.

    Parameters
    ----------
    model : pymc.Model, optional
    var_name : str, optional
        The signal. The other variables are summed over.
    orders : sequence of int, default 1 to 6
    alphabet : dict, optional
        The values of variables that do not declare them, by name.

    Returns
    -------
    xarray.Dataset
        ``log_evidence``, the log of the summed density; ``magnetization``, each site's posterior
        mean with the support mapped onto [-1, 1]; and ``multioverlap`` (2.24) over ``order``.

    Examples
    --------
    >>> from pymc_strongrs import Spin
    >>> with pm.Model() as model:
    ...     s = Spin("s", field=0.5, shape=3)
    >>> result = exact(model)
    >>> bool(np.isclose(result["multioverlap"].sel(order=2), np.tanh(0.5) ** 2))
    True
    """
    model = pm.modelcontext(model)
    orders = [check_count("Each order", order) for order in orders]
    signal, support = find_signal(model, var_name, alphabet)
    require_finite(model, alphabet)
    blocks = find_blocks(model, model.free_RVs, alphabet or {})
    bits = sum(block.default.size * math.log2(len(block.alphabet)) for block in blocks)
    if bits > math.log2(MAX_STATES):
        raise ValueError(
            f"The model has 2**{bits:.4g} states, and exact enumerates at most "
            f"2**{math.log2(MAX_STATES):.0f}. Use sample_replicas."
        )

    lowered = Lowered(model, model.free_RVs, alphabets=alphabet)
    levels = lowered.levels.tolist()
    log_density = np.empty(math.prod(levels))
    enumerate_states(lowered.problem, allocate(lowered.problem), log_density)
    if log_density.max() == -np.inf:
        raise ValueError("Every state is impossible. Check the data and the constraints.")
    log_evidence = logsumexp(log_density)
    probability = np.exp(log_density - log_evidence)

    [block] = (block for block in lowered.blocks if block.name == signal.name)
    marginals = [
        probability.reshape(-1, levels[site], math.prod(levels[:site])).sum(axis=(0, 2))
        for site in range(len(levels))[block.span]
    ]
    means = (np.array(marginals) @ support.to_spins(block.alphabet)).reshape(block.shape)
    result = dataset(model, {signal.name: means}, ()).rename({signal.name: "magnetization"})
    return result.assign_coords(order=orders).assign(
        log_evidence=log_evidence,
        multioverlap=("order", [np.mean(means**order) for order in orders]),
    )
