"""Replicas through the compiled kernels, all at once."""

import warnings
from collections.abc import Mapping

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from pymc_strongrs.core.resources import progress_bar
from pymc_strongrs.core.variables import is_finite
from pymc_strongrs.lowering.candidates import SoftLowered
from pymc_strongrs.lowering.live import Unsupported
from pymc_strongrs.lowering.lowered import Lowered
from pymc_strongrs.lowering.terms import term_values
from pymc_strongrs.sampling import traces
from pymc_strongrs.sampling.chains import log_density
from pymc_strongrs.sampling.plan import Plan
from pymc_strongrs.sampling.run import Draws, Run, default_sweeps
from pymc_strongrs.sampling.starts import NO_FEASIBLE_STATE, draw_starts
from pymc_strongrs.sampling.tempering import Tempered
from pymc_strongrs.sampling.threads import Threads
from pymc_strongrs.sampling.warmup import WarmUp


def sample_with_kernels(
    model: pm.Model,
    truths: Mapping[str, np.ndarray],
    alphabets: Mapping[str, ArrayLike],
    sites: int,
    plan: Plan,
    rng: np.random.Generator,
) -> dict[str, xr.Dataset]:
    """Return the groups of the trace that hold draws, or raise `Unsupported`."""
    finite = all(is_finite(model, rv, alphabets) for rv in model.free_RVs)
    plan.require_trace(plan.draws * (sites * (1 if finite else 8) + 64))
    if alphabets and not finite:
        raise Unsupported("an alphabet was given beside continuous variables")
    lowered = (
        Lowered(model, model.free_RVs, {}, alphabets) if finite else SoftLowered(model, plan.chains)
    )
    starts = draw_starts(lowered, truths, plan.replicas, plan.controls, rng)
    tempering = lowered.constrained if plan.tempering is None else plan.tempering
    with Threads(plan.cores) as threads, progress_bar(plan.progressbar) as progress:
        run = Run(lowered, starts, rng, threads, tempering, progress)
        warm = run.warm_up(plan.tune, plan.max_tune)
        result = run.draw(plan.draws, plan.sweeps or default_sweeps(warm))
    groups = _groups(model, run, warm, result, plan.replicas)
    if len(truths) == len(model.free_RVs) == 1:
        groups["sample_stats"]["lp_true"] = sum(term_values(model, truths).values())
    return groups


def _groups(
    model: pm.Model, run: Run, warm: WarmUp, result: Draws, replicas: int
) -> dict[str, xr.Dataset]:
    lowered = run.chains.lowered
    lp = log_density(result.scores)
    if np.isinf(lp[:replicas]).any():
        if len(lp) == replicas or np.isinf(lp[replicas:]).all():
            names = [block.name for block in lowered.blocks]
            raise pm.exceptions.SamplingError(NO_FEASIBLE_STATE.format(names=names))
        warnings.warn(
            f"{np.isinf(lp[:replicas]).any(axis=1).sum()} of {replicas} replicas found no state "
            "that meets the constraints, although the truth does. Their draws have lp = -inf and "
            "are not from the posterior. Raise max_tune=.",
            stacklevel=4,
        )
    elif warm.outcome == "capped":
        warnings.warn(
            f"The chains still disagreed or drifted after {warm.sweeps} warm-up sweeps, so the "
            "draws may not represent the posterior. Raise max_tune= or try tempering=True.",
            stacklevel=4,
        )

    values = {block.name: traces.to_values(block, result.states) for block in lowered.blocks}
    stats = {"lp": lp[:replicas]}
    attrs = {"sweeps": result.sweeps, "tuning_steps": warm.sweeps, "warmup": warm.outcome}
    groups = {
        "posterior": traces.dataset(model, {name: x[:replicas] for name, x in values.items()}),
        "sample_stats": traces.dataset(model, stats),
    }
    groups["posterior"].attrs |= attrs | {
        "routes": repr(lowered.routes),
        "drawing_time": result.seconds,
    }
    if isinstance(run.chains, Tempered):
        groups["sample_stats"]["round_trips"] = "chain", run.chains.round_trips[:replicas]
        groups["sample_stats"]["beta"] = "rung", run.chains.ladder
    if len(lp) > replicas:
        control = {name: x[replicas:] for name, x in (values | {"lp": lp}).items()}
        groups["control"] = traces.dataset(model, control)
    return groups
