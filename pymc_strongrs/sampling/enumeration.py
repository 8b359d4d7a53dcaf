"""Exact posterior averages of a small discrete model."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax

from pymc_strongrs.core.arguments import check_count
from pymc_strongrs.core.support import label_multioverlap
from pymc_strongrs.core.variables import find_signal, require_finite
from pymc_strongrs.kernels.layout import AlphabetArrays
from pymc_strongrs.lowering.latents import find_latents
from pymc_strongrs.lowering.lower import lower
from pymc_strongrs.sampling.chains import log_density
from pymc_strongrs.sampling.spill import Spill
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
        mean with the support mapped onto [-1, 1]; ``marginals``, the probability of each ``value``
        at each site; and ``multioverlap`` (2.24) over ``order``. Unordered labels have no
        ``magnetization``.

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
    latents = find_latents(model, model.free_RVs, alphabet or {})
    bits = sum(x.default.size * math.log2(len(x.alphabet)) for x in latents)
    if bits > math.log2(MAX_STATES):
        raise ValueError(
            f"The model has 2**{bits:.4g} states, and exact enumerates at most "
            f"2**{math.log2(MAX_STATES):.0f}. Use sample_replicas."
        )

    graph = lower(model, alphabets=alphabet)
    Spill(model, model.free_RVs, alphabet or {}).check()
    levels = graph.levels.tolist()
    weights = np.empty(math.prod(levels))
    whole = np.array([0, len(levels)]), np.arange(len(levels)), np.array([0, len(weights)])
    peak = log_density(AlphabetArrays(graph).tabulate(*whole, weights))
    if peak == -np.inf:
        raise ValueError("Every state is impossible. Check the data and the constraints.")

    [own] = (latent for latent in graph.latents if latent.name == signal.name)
    probability = softmax(weights)
    marginals = np.reshape(
        [
            probability.reshape(-1, levels[site], math.prod(levels[:site])).sum(axis=(0, 2))
            for site in range(len(levels))[own.span]
        ],
        (*own.shape, -1),
    )
    means = marginals @ support.to_spins(own.alphabet)
    result = dataset(model, {signal.name: means}, ()).rename({signal.name: "magnetization"})
    overlaps = [
        label_multioverlap(marginals, order) if support.unordered else np.mean(means**order)
        for order in orders
    ]
    result = result.assign_coords(order=orders, value=own.alphabet).assign(
        marginals=((*result["magnetization"].dims, "value"), marginals),
        log_evidence=peak + logsumexp(weights),
        multioverlap=("order", overlaps),
    )
    return result.drop_vars("magnetization") if support.unordered else result
