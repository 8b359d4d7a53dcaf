"""Replicas through `pm.sample`, for a user's step or for variables that need NUTS."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from pytensor.graph import Variable

from pymc_strongrs.modelling.evaluate import evaluate
from pymc_strongrs.modelling.spin import SpinRV
from pymc_strongrs.modelling.support import default_values
from pymc_strongrs.sampling.run import SWEEPS_RANGE
from pymc_strongrs.sampling.step import SpinMetropolis
from pymc_strongrs.sampling.traces import narrowest

MAX_DETERMINISTIC_SIZE = 1024  # larger ones are left to `pm.compute_deterministics`


def _checked_step(model: pm.Model, signal: Variable, step: Any) -> list:
    steps = [step([signal], model=model)] if isinstance(step, type) else step
    steps = list(steps) if isinstance(steps, Sequence) else [steps]
    for method in (inner for outer in steps for inner in getattr(outer, "methods", [outer])):
        if isinstance(method, pm.BinaryGibbsMetropolis | pm.BinaryMetropolis):
            spins = [v.name for v in method.vars if isinstance(model[v.name].owner.op, SpinRV)]
            if spins:
                raise ValueError(
                    f"{type(method).__name__} proposes 0 and 1, so it would never move the Spin "
                    f"{spins[0]!r}. Use pm.Metropolis, or write the spin as 2 * Bernoulli - 1."
                )
    return steps


def sample_with_pymc(
    model: pm.Model,
    signal: Variable,
    truth: np.ndarray | None,
    finite: Sequence[Variable],
    alphabets: Mapping[str, ArrayLike],
    counts: Mapping[str, int],
    step: Any,
    sweeps: int | None,
    rng: np.random.Generator,
    options: dict[str, Any],
) -> dict[str, xr.Dataset]:
    """Return the groups of the trace that hold draws; ``counts`` gives each group's chains."""
    thinning = sweeps or 1
    if step is not None:
        step = _checked_step(model, signal, step)
    elif finite:
        sweeps, thinning = sweeps or SWEEPS_RANGE[0], 1
        step = SpinMetropolis(finite, sweeps, alphabet=alphabets, model=model)

    defaults = default_values(model, model.free_RVs)
    sizes = map(np.size, evaluate(model.deterministics, defaults))
    small = [
        d for d, n in zip(model.deterministics, sizes, strict=True) if n <= MAX_DETERMINISTIC_SIZE
    ]
    # A variable with a given alphabet may have no way to draw from its prior; our step scatters it.
    starts = {rv.name: "prior" for rv in [signal, *finite] if rv.name not in alphabets}
    groups = {}
    for group, chains in counts.items():
        if not chains:
            continue
        trace = pm.sample(
            **options | {"draws": options["draws"] * thinning},
            model=model,
            step=step,
            chains=chains,
            initvals=starts if group == "posterior" else starts | {signal.name: truth},
            init="adapt_diag",  # jitter would move a control away from the truth
            var_names=[var.name for var in model.free_RVs + small],
            random_seed=rng,
            quiet=not options["progressbar"],
            compute_convergence_checks=False,
        ).isel(draw=slice(thinning - 1, None, thinning), missing_dims="ignore")
        numbered = {"draw": np.arange(trace.posterior.sizes["draw"])}
        draws = trace.posterior.to_dataset().assign_coords(numbered)
        for rv in finite:
            if draws[rv.name].dtype.kind == "i":
                draws[rv.name] = draws[rv.name].astype(narrowest(draws[rv.name].values))
        groups[group] = draws
        if group == "posterior" and "sample_stats" in trace:
            groups["sample_stats"] = trace.sample_stats.to_dataset().assign_coords(numbered)
    groups["posterior"].attrs |= {
        "sweeps": sweeps or 1,
        "tuning_steps": options["tune"],
        "warmup": "fixed",
    }
    return groups
