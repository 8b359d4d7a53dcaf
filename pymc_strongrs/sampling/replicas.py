"""Draw independent replicas of a posterior."""

import time
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from pymc.util import RandomState

from pymc_strongrs.arguments import check_count
from pymc_strongrs.lowering.lowered import Lowered
from pymc_strongrs.modelling.marks import stored_truth
from pymc_strongrs.modelling.support import Support, default_values, find_signal, support_of
from pymc_strongrs.resources import available_cores, progress_bar, require_memory
from pymc_strongrs.sampling import traces, warmup
from pymc_strongrs.sampling.chains import Threads, log_density
from pymc_strongrs.sampling.run import Run, default_sweeps
from pymc_strongrs.sampling.step import NO_FEASIBLE_STATE
from pymc_strongrs.sampling.tempering import Tempered
from pymc_strongrs.sampling.with_pymc import sample_with_pymc
from pymc_strongrs.seeding import generator

DRAWS_RANGE = (50, 250)  # by default, as many as fit in DEFAULT_TRACE_BYTES
DEFAULT_TRACE_BYTES = 2**28


def sample_replicas(
    model: pm.Model | None = None,
    var_name: str | None = None,
    replicas: int = 32,
    draws: int | None = None,
    tune: int | None = None,
    sweeps: int | None = None,
    cores: int | None = None,
    step: Any = None,
    *,
    controls: int = 4,
    tempering: bool | int | None = None,
    max_tune: int = warmup.MAX_SWEEPS,
    alphabet: ArrayLike | Mapping[str, ArrayLike] | None = None,
    random_seed: RandomState = None,
    progressbar: bool = True,
) -> xr.DataTree:
    """Draw replicas: independent chains on one posterior, from independent starts.

    If every free variable is finite-valued, all replicas run together in the compiled kernels.
    Otherwise, or with ``step``, `pm.sample` runs them.

    Parameters
    ----------
    model : pymc.Model, optional
        By default the model on the context stack. It is left unchanged.
    var_name : str, optional
        The signal. It can be left out if only one variable can be it.
    replicas : int, default 32
        The number of chains.
    draws : int, optional
        Draws for each chain. By default 250, or down to 50 where the trace would pass 256 MB.
    tune : int, optional
        Warm-up sweeps. By default the kernels watch the chains until they agree and have stopped
        drifting, and `pm.sample` takes 500 steps.
    sweeps : int, optional
        Sweeps for each stored draw. By default 4 to 32, more after a longer warm-up.
    cores : int, optional
        By default all. The draws do not depend on it.
    step : PyMC step method, its class, or a list of methods, optional
        Samples in place of the kernels.
    controls : int, default 4
        Extra chains started at the truth, if the model holds it. They go to the group ``control``
        and reveal a state that the replicas cannot find.
    tempering : bool or int, optional
        Run parallel tempering, for rugged posteriors; an integer fixes the number of temperatures.
        By default it is used only where hard constraints tie several sites together.
    max_tune : int, default 4096
        The cap on a watched warm-up, in sweeps. Reaching it gives a warning.
    alphabet : array_like or dict of them by name, optional
        The values of a signal that does not declare them.
    random_seed : int or numpy.random.Generator, optional
    progressbar : bool, default True

    Returns
    -------
    xarray.DataTree
        An ArviZ trace with one chain for each replica. Discrete draws are int8 where they fit.

    Examples
    --------
    >>> from pymc_strongrs.models import spiked_wigner
    >>> model = spiked_wigner(n=100, snr=3.0, random_seed=1)
    >>> idata = sample_replicas(model, random_seed=2, progressbar=False)
    >>> idata.posterior["sigma"].shape, idata.posterior.attrs["warmup"]
    ((32, 250, 100), 'settled')
    """
    model = pm.modelcontext(model)
    signal, support, alphabets = _signal(model, var_name, alphabet)
    truth = stored_truth(model, signal, support)
    replicas = check_count("replicas", replicas)
    controls = check_count("controls", controls, 0) if truth is not None else 0
    cores = available_cores() if cores is None else check_count("cores", cores)
    tune = None if tune is None else check_count("tune", tune, 0)
    sweeps = None if sweeps is None else check_count("sweeps", sweeps)
    if not (tempering is None or isinstance(tempering, bool)):
        tempering = check_count("tempering", tempering, 2)
    size = sum(value.size for value in default_values(model, model.free_RVs).values())
    if draws is None:
        draws = int(np.clip(DEFAULT_TRACE_BYTES // (replicas * max(size, 1)), *DRAWS_RANGE))
    draws = check_count("draws", draws)
    rng, started = generator(random_seed, "sample"), time.perf_counter()

    finite = [rv for rv in model.free_RVs if rv.name in alphabets or _is_finite(model, rv)]
    if step is None and len(finite) == len(model.free_RVs):
        _require_trace((replicas + controls) * draws * (size + 32))
        lowered = Lowered(model, finite, alphabets=alphabets)
        starts = [lowered.draw_start(own) for own in rng.spawn(replicas + controls)]
        [block] = (block for block in lowered.blocks if block.name == signal.name)
        for start in starts[replicas:]:
            start[block.span] = block.states(truth)
        tempering = lowered.constrained if tempering is None else tempering
        with Threads(cores) as threads, progress_bar(progressbar) as progress:
            run = Run(lowered, np.array(starts), rng, threads, tempering, progress)
            groups = _run(
                model, run, replicas, draws, tune, sweeps, check_count("max_tune", max_tune)
            )
    elif tempering:
        raise ValueError(
            "Tempering needs a model whose free variables are all finite-valued, and no step=. "
            "Fix the others with pm.do, or leave tempering out."
        )
    else:
        tune = 500 if tune is None else tune
        _require_trace(16 * (replicas + controls) * (draws * (sweeps or 1) + tune) * size)
        options = {"draws": draws, "tune": tune, "cores": cores, "progressbar": progressbar}
        counts = {"posterior": replicas, "control": controls}
        groups = sample_with_pymc(
            model, signal, truth, finite, alphabets, counts, step, sweeps, rng, options
        )
    groups["posterior"].attrs |= {
        "signal": signal.name,
        "sampling_time": time.perf_counter() - started,
    }
    return xr.DataTree.from_dict(groups | traces.data_groups(model, signal.name, support))


def _is_finite(model: pm.Model, rv: Any) -> bool:
    support = support_of(model, rv)
    return support is not None and support.levels > 0


def _require_trace(size: float) -> None:
    require_memory(size, "The trace", "Store fewer draws, with more sweeps= between them.")


def _signal(
    model: pm.Model, var_name: str | None, alphabet: Any
) -> tuple[Any, Support, dict[str, ArrayLike]]:
    if isinstance(alphabet, Mapping):
        return *find_signal(model, var_name, alphabet), dict(alphabet)
    if alphabet is None:
        return *find_signal(model, var_name), {}
    names = [var_name] if var_name else [var.name for var in model.discrete_value_vars]
    return _signal(model, var_name, dict.fromkeys(names, alphabet))


def _run(
    model: pm.Model,
    run: Run,
    replicas: int,
    draws: int,
    tune: int | None,
    sweeps: int | None,
    max_tune: int,
) -> dict[str, xr.Dataset]:
    """Sample with the kernels, and return the groups of the trace that hold draws."""
    lowered = run.chains.lowered
    warm = run.warm_up(tune, max_tune)
    result = run.draw(draws, sweeps or default_sweeps(warm))
    lp = log_density(result.scores)
    if np.isinf(lp[:replicas]).any():
        if len(lp) == replicas or np.isinf(lp[replicas:]).all():
            names = [block.name for block in lowered.blocks]
            raise pm.exceptions.SamplingError(NO_FEASIBLE_STATE.format(names=names))
        warnings.warn(
            f"{np.isinf(lp[:replicas]).any(axis=1).sum()} of {replicas} replicas found no state "
            "that meets the constraints, although the truth does. Their draws have lp = -inf and "
            "are not from the posterior. Raise max_tune=.",
            stacklevel=3,
        )
    elif warm.outcome == "capped":
        warnings.warn(
            f"The chains still disagreed or drifted after {warm.sweeps} warm-up sweeps, so the "
            "draws may not represent the posterior. Raise max_tune= or try tempering=True.",
            stacklevel=3,
        )

    values = {block.name: traces.to_values(block, result.states) for block in lowered.blocks}
    stats = {"lp": lp[:replicas]}
    attrs = {"sweeps": result.sweeps, "tuning_steps": warm.sweeps, "warmup": warm.outcome}
    groups = {
        "posterior": traces.dataset(model, {name: x[:replicas] for name, x in values.items()}),
        "sample_stats": traces.dataset(model, stats),
    }
    groups["posterior"].attrs |= attrs | {"routes": repr(lowered.routes)}
    if isinstance(run.chains, Tempered):
        groups["sample_stats"]["round_trips"] = "chain", run.chains.round_trips[:replicas]
        groups["sample_stats"]["beta"] = "rung", run.chains.ladder
    if len(lp) > replicas:
        control = {name: x[replicas:] for name, x in (values | {"lp": lp}).items()}
        groups["control"] = traces.dataset(model, control)
    return groups
