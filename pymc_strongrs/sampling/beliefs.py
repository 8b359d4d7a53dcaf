"""Posterior marginals and evidence by belief propagation."""

import warnings
from collections.abc import Mapping
from typing import Literal

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from pymc.util import RandomState

from pymc_strongrs.core.arguments import check_count, check_range
from pymc_strongrs.core.seeding import generator
from pymc_strongrs.core.variables import find_signal
from pymc_strongrs.modelling.marks import stored_truths
from pymc_strongrs.propagation.block import Unsupported
from pymc_strongrs.propagation.network import Network
from pymc_strongrs.sampling.grids import check_resolved, lower_on_grids
from pymc_strongrs.sampling.traces import dataset


def message_passing(
    model: pm.Model | None = None,
    var_name: str | None = None,
    start: Literal["prior", "truth"] = "prior",
    *,
    max_iterations: int = 1000,
    tolerance: float = 1e-6,
    alphabet: Mapping[str, ArrayLike] | None = None,
    random_seed: RandomState = None,
) -> xr.Dataset:
    """Run belief propagation on a model whose free variables are finite-valued or bounded.

    It is exact on trees. On dense factors it takes its relaxed form, approximate message passing.

    Parameters
    ----------
    model : pymc.Model, optional
    var_name : str, optional
        The signal. The other variables are summed over.
    start : {"prior", "truth"}
        The prior, with a little noise to break symmetries, or the model's planted truth, which
        leads to the informed fixed point.
    max_iterations : int, default 1000
    tolerance : float, default 1e-6
        It has converged when an iteration moves no marginal probability by more.
    alphabet : dict, optional
        The values of variables that do not declare them, by name.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    xarray.Dataset
        ``mean``, each site's posterior mean in the signal's own values; ``marginals``, the
        probability of each ``value`` at each site of a finite-valued signal;
        ``log_evidence``, the Bethe approximation of
        that of `exact`; ``converged``; and ``iterations``.

    Warns
    -----
    RuntimeWarning
        If it has not converged.

    Examples
    --------
    >>> from pymc_strongrs import models
    >>> code = models.ldpc(1008, noise=0.05, random_seed=1)
    >>> result = message_passing(code, random_seed=1)
    >>> bool((result["mean"].round() == code["sigma_true"].get_value()).all())
    True
    """
    model = pm.modelcontext(model)
    if not isinstance(start, str) or start not in ("prior", "truth"):
        raise ValueError(f"start must be 'prior' or 'truth', got {start!r}.")
    limits = check_count("max_iterations", max_iterations), check_range("tolerance", tolerance)
    signal, _ = find_signal(model, var_name, alphabet)
    truths = stored_truths(model) if start == "truth" else {}
    if start == "truth" and signal.name not in truths:
        raise ValueError(
            f"The model holds no truth for {signal.name!r}. Use plant, or start='prior'."
        )

    graph, gridded = lower_on_grids(model, alphabet or {})
    try:
        network = Network(graph)
    except Unsupported as obstacle:
        raise ValueError(
            f"Messages cannot be passed on this model, because {obstacle}. Use sample_replicas."
        ) from None
    beliefs = network.perturbed_prior(generator(random_seed, "message passing"))
    for latent in graph.latents:
        if latent.name in truths:
            state = np.zeros(len(beliefs), int)
            state[latent.span] = latent.states(truths[latent.name])
            beliefs[latent.span] = network.certain_of(state)[latent.span]
    found = network.solve(beliefs, *limits)
    if found.converged:
        for latent in gridded:
            check_resolved(latent, found.marginals[latent.span])
    else:
        warnings.warn(
            f"Belief propagation has not converged after {found.iterations} iterations, so its "
            "results are not a fixed point. Raise max_iterations, or use sample_replicas.",
            RuntimeWarning,
            stacklevel=2,
        )

    [own] = (latent for latent in graph.latents if latent.name == signal.name)
    marginals = found.marginals[own.span, : len(own.alphabet)].reshape(*own.shape, -1)
    result = dataset(model, {signal.name: marginals @ own.alphabet}, ())
    result = result.rename({signal.name: "mean"}).assign_coords(value=own.alphabet)
    result = result.assign(
        marginals=((*result["mean"].dims, "value"), marginals),
        log_evidence=found.log_evidence,
        converged=found.converged,
        iterations=found.iterations,
    )
    return result.drop_dims("value") if own in gridded else result
