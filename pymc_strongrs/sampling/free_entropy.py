"""The log of the evidence, by bridging along a ladder of temperatures."""

import warnings
from collections.abc import Mapping

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from pymc.util import RandomState
from scipy.special import logsumexp

from pymc_strongrs.core.arguments import check_count
from pymc_strongrs.core.resources import available_cores, progress_bar
from pymc_strongrs.core.seeding import generator
from pymc_strongrs.core.terms import term_values
from pymc_strongrs.core.variables import find_signal, require_finite
from pymc_strongrs.graph.factors import arity
from pymc_strongrs.lowering.lower import lower
from pymc_strongrs.modelling.marks import stored_truths
from pymc_strongrs.sampling import warmup
from pymc_strongrs.sampling.planner import Planner
from pymc_strongrs.sampling.run import Run
from pymc_strongrs.sampling.spill import Spill
from pymc_strongrs.sampling.starts import no_feasible_state, replica_starts
from pymc_strongrs.sampling.tempering import Tempered
from pymc_strongrs.sampling.threads import Threads


def free_entropy(
    model: pm.Model | None = None,
    var_name: str | None = None,
    *,
    replicas: int = 16,
    sweeps: int = 500,
    cores: int | None = None,
    alphabet: Mapping[str, ArrayLike] | None = None,
    random_seed: RandomState = None,
    progressbar: bool = True,
) -> xr.Dataset:
    """Estimate ln Z, the log of the evidence, for a model whose variables are all finite-valued.

    Parallel tempering leads from independent sites, whose ln Z is a sum, to the posterior. Each
    step is a geometric bridge (Meng and Wong, 1996), and the error is a jackknife over independent
    ladders. If the truth is known a quarter of the ladders start there, so that a state which the
    others cannot find shows as a warning and a wide error.

    Parameters
    ----------
    model : pymc.Model, optional
    var_name : str, optional
        The signal whose ``information`` is reported; by default the only free variable.
    replicas : int, default 16
        The number of independent ladders.
    sweeps : int, default 500
        Sweeps to average over, after the warm-up.
    cores : int, optional
    alphabet : dict, optional
        The values of variables that do not declare them, by name.
    random_seed : int or numpy.random.Generator, optional
    progressbar : bool, default True

    Returns
    -------
    xarray.Dataset
        ``mean`` and ``mcse`` of ln Z. For a planted model with one free variable also
        ``information``, ln p(data | truth) - ln Z with the same error, whose mean over instances
        is the mutual information in nats.

    Examples
    --------
    >>> from pymc_strongrs import exact, models
    >>> model = models.spiked_wigner(n=12, snr=2.0, random_seed=1)
    >>> estimate = free_entropy(model, random_seed=2, progressbar=False)
    >>> bool(abs(estimate["mean"] - exact(model)["log_evidence"]) < 4 * estimate["mcse"])
    True
    """
    model, rng = pm.modelcontext(model), generator(random_seed, "free entropy")
    replicas, sweeps = check_count("replicas", replicas, 4), check_count("sweeps", sweeps)
    cores = available_cores() if cores is None else check_count("cores", cores)
    if var_name is not None:
        find_signal(model, var_name, alphabet)
    require_finite(model, alphabet)
    graph, truths = lower(model, alphabets=alphabet), stored_truths(model)
    Spill(model, model.free_RVs, alphabet or {}).check()
    controls = replicas // 4 if truths else 0
    plan = Planner(graph).tempered()
    starts = replica_starts(plan, truths, [None] * (replicas - controls), controls, rng)
    with Threads(cores) as threads, progress_bar(progressbar) as progress:
        run = Run(plan, starts, rng, threads, progress)
        settled = run.warm_up(None, warmup.MAX_SWEEPS).outcome == "settled"
        ladder = run.chains
        assert isinstance(ladder, Tempered)
        run.announce("Bridging", sweeps)
        sums = np.full((2, replicas, len(ladder.ladder) - 1), -np.inf)
        for _ in range(sweeps):
            run.advance(1, 1)
            upward, downward = ladder.log_ratios()
            sums = np.logaddexp(sums, [upward / 2, -downward / 2])

    feasible = ladder.scores[:, -1, 2] == 0
    if feasible.sum() < 2:
        raise no_feasible_state(graph)
    if not settled or not feasible.all() or ladder.rejection.max() > 0.95:
        warnings.warn(
            "The ladders disagree or barely overlap, as they do at a first-order transition or in "
            "a very large model, so ln Z may be off by more than its error. Try a smaller model.",
            stacklevel=2,
        )
    tempered = set(graph.tempered_singles)
    singles = graph.single_site_terms([x for x in graph.factors if x not in tempered])
    constant = sum(np.sum(x.summands(np.zeros(1, int))) for x in graph.factors if not arity(x))
    mean, mcse = _bridge(sums[:, feasible])
    result = xr.Dataset({"mean": constant + logsumexp(singles, axis=1).sum() + mean, "mcse": mcse})
    if truths and len(graph.latents) == 1:
        data = (value for name, value in term_values(model, truths).items() if name not in truths)
        result["information"] = sum(data) - result["mean"]
    return result


def _bridge(sums: np.ndarray) -> tuple[float, float]:
    """Return the summed log-ratios and their error; ``sums`` is (direction, replica, step)."""

    def estimate(kept: np.ndarray) -> float:
        upward, downward = logsumexp(kept, axis=1)
        return (upward - downward).sum()

    count = sums.shape[1]
    left_out = [estimate(np.delete(sums, replica, axis=1)) for replica in range(count)]
    return estimate(sums), np.sqrt((count - 1) * np.var(left_out))
