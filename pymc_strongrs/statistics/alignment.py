"""Undo a global sign or label symmetry in a trace."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Literal

import numpy as np
import pymc as pm
import xarray as xr

from pymc_strongrs.statistics import invariance
from pymc_strongrs.statistics.actions import Arrays
from pymc_strongrs.statistics.companions import Companions
from pymc_strongrs.statistics.groups import (
    LOG_DENSITIES,
    UNALIGNED_LP,
    other_variables,
    read_group,
    sampled_names,
    signal_repertoire,
)
from pymc_strongrs.statistics.symmetry import Gauge, choose_symmetry, is_moved
from pymc_strongrs.statistics.trace import (
    SAMPLE_DIMS,
    Signal,
    Trace,
    read_signal,
)
from pymc_strongrs.statistics.values import StatedSupport
from pymc_strongrs.statistics.witness import Pool, Witness

# The groups that are computed from the posterior, draw by draw.
DERIVED_GROUPS = (
    "log_likelihood",
    "log_prior",
    "posterior_predictive",
    "predictions",
    "unconstrained_posterior",
)


def align[T: Trace](
    idata: T,
    var_name: str | None = None,
    *,
    symmetry: Literal["sign", "labels"] | None = None,
    label_dims: str | Iterable[str] | None = None,
    support: StatedSupport | None = None,
    model: pm.Model | None = None,
) -> T:
    """Undo the signal's global sign symmetry or label switching, draw by draw.

    Each draw is flipped or relabelled to agree best with a reference made from the draws, and
    the other variables change with it: means, weights, factors, other labels and Deterministics.
    If the trace has a truth, the common gauge is the one that the truth is already in, so
    `nishimori` and `fds` remain valid. Control chains are aligned too.

    Parameters
    ----------
    idata, var_name, support
        As in `multioverlaps`.
    symmetry : {"sign", "labels"}, optional
        By default ``"sign"`` for two values or a support centred on zero, and ``"labels"`` for
        any other finite alphabet.
    label_dims : str or sequence of str, optional
        The dimensions of other variables that are indexed by label, such as those of mixture
        means; ``()`` for none. By default they are found.
    model : pymc.Model, optional
        By default the model on the context stack, if there is one. Its log-density then settles
        how each variable changes, a model without the symmetry is refused, and Deterministics are
        computed anew. Without a model, the symmetry is taken on trust and the rest is inferred
        from the draws. A variable that cannot be carried along is left out, with a warning.

    Returns
    -------
    DataTree or Dataset
        A copy, which shares unchanged variables with ``idata``. The posterior's attributes
        ``aligned``, ``aligned_symmetry``, ``aligned_dims`` and ``aligned_dropped`` say what was
        done.

    Examples
    --------
    >>> draws = np.array([[[1, 1, -1]] * 4] * 2 + [[[-1, -1, 1]] * 4])
    >>> slope = np.array([[2.0, 2.1, 1.9, 2.0]] * 2 + [[-2.1, -2.0, -2.0, -1.9]])
    >>> dims = "chain", "draw", "site"
    >>> aligned = align(xr.Dataset({"sigma": (dims, draws), "slope": (dims[:2], slope)}))
    >>> aligned["sigma"].values[2, 0], aligned["slope"].values[2]
    (array([ 1,  1, -1]), array([2.1, 2. , 2. , 1.9]))
    """
    signal = read_signal(idata, var_name, support)
    name, group = signal.name, choose_symmetry(signal.support(), symmetry)
    posterior = {name: signal.draws.values, **other_variables(signal.posterior, signal)}
    terms = invariance.model_terms(model, name, posterior)
    repertoire = signal_repertoire(signal, group, label_dims)
    gauge = Gauge(group, signal.draws.values, signal.truth)

    datasets = {"posterior": signal.posterior}
    if name in (control := read_group(idata, "control")):
        datasets["control"] = control
    pools = {}
    for key, dataset in datasets.items():
        draws = dataset[name].transpose(*signal.draws.dims).values
        moves = gauge.moves if key == "posterior" else gauge.moves_of(draws)
        others = other_variables(dataset, signal)
        pools[key] = Pool(draws, gauge.apply(draws, moves), moves, others, group.support)

    dims, dropped = list(repertoire.label_dims or ()), []
    if any(is_moved(pool.moves).any() for pool in pools.values()):
        truths = _truths(read_group(idata, "constant_data"), signal, pools["posterior"])
        companions = Companions([*pools.values(), *truths], repertoire)
        derived = _consult(terms, list(pools.values()), companions) if terms else set()
        for key, pool in pools.items():
            arrays = {name: pool.aligned, **companions.aligned(pool)}
            datasets[key] = _assign(datasets[key], arrays, signal.posterior)
            if terms and (stale := derived & set(pool.others)):
                ordered = datasets[key].transpose(*SAMPLE_DIMS, ...)
                arrays = invariance.recompute(terms.model, ordered, stale)
                datasets[key] = _assign(datasets[key], arrays, signal.posterior)
            datasets[key] = datasets[key].drop_vars(companions.unexplained, errors="ignore")
        dims, dropped = dims or companions.label_dims(), sorted(companions.unexplained)
        _warn_of_doubts(name, companions)
        datasets |= _stale_groups(idata, name, datasets, pools["posterior"], terms is not None)
    if dropped:
        warnings.warn(
            f"{dropped} differ between the gauges of {name!r} in a way that could not be undone, "
            "and are left out of the aligned trace. Pass `model=` to have them worked out from the "
            "model. If they should not depend on the gauge, their chains have not mixed.",
            stacklevel=2,
        )
    earlier = filter(None, [signal.posterior.attrs.get("aligned_dropped")])
    datasets["posterior"] = datasets["posterior"].assign_attrs(
        aligned=name,
        aligned_symmetry=group.kind,
        aligned_dims=", ".join(map(str, dims)),
        aligned_dropped=", ".join([*earlier, *dropped]),
    )

    if isinstance(idata, xr.Dataset):
        return datasets["posterior"]  # type: ignore[return-value]
    result = idata.copy()
    for key, dataset in datasets.items():
        result.children.get(key, result).dataset = dataset
    return result


def _assign(dataset: xr.Dataset, arrays: Arrays, posterior: xr.Dataset) -> xr.Dataset:
    """Put back arrays whose axes are chain, draw and then the rest as in the posterior."""
    variables = {}
    for name, values in arrays.items():
        ordered = dataset[name].transpose(*posterior[name].transpose(*SAMPLE_DIMS, ...).dims)
        variables[name] = ordered.copy(data=values).transpose(*dataset[name].dims)
    return dataset.assign(variables)


def _truths(constants: xr.Dataset, signal: Signal, replicas: Pool) -> list[Pool]:
    """Give the true values as one more draw, which shows the gauge that all are brought to."""
    if signal.truth is None:
        return []
    others = {
        name: constants[f"{name}_true"].values.reshape(1, 1, *x.shape[2:]).astype(x.dtype)
        for name, x in replicas.others.items()
        if f"{name}_true" in constants and constants[f"{name}_true"].size == x[0, 0].size
    }
    truth = signal.truth.reshape(1, 1, *replicas.signal.shape[2:]).astype(replicas.signal.dtype)
    stay = np.arange(replicas.moves.shape[-1])[None, None]
    return [Pool(truth, truth, stay, others, replicas.support)]


def _consult(terms: invariance.ModelTerms, pools: list[Pool], companions: Companions) -> set[str]:
    """Overrule what the draws suggest, and give the Deterministics to compute anew."""
    model, name = terms.model, terms.name
    actions = invariance.Invariance(terms, pools).settle(companions.actions, companions.options)
    companions.overrule(actions, {x.name for x in model.deterministics})
    changed = {name, *(key for key, action in actions.items() if not action.is_identity)}
    return invariance.downstream(model, changed) - {name}


def _warn_of_doubts(name: str, companions: Companions) -> None:
    if companions.doubtful:
        dims = [
            dim for action in companions.doubtful.values() for dim in companions.dims_of(action)
        ]
        remedy = f", or `label_dims` with those of {dims} that index labels" if dims else ""
        warnings.warn(
            f"The draws of {list(companions.doubtful)} look the same whether or not they change "
            f"with {name!r}, so they were left as they are. To settle it, pass `model=`{remedy}.",
            stacklevel=3,
        )


def _stale_groups(
    idata: Trace, name: str, datasets: Mapping[str, xr.Dataset], replicas: Pool, verified: bool
) -> dict[str, xr.Dataset]:
    """Give the groups that were computed from the draws, less what aligning has outdated."""

    def outdated(variable: xr.DataArray) -> bool:
        values = variable.transpose(*SAMPLE_DIMS, ...).values
        if values.shape[:2] != replicas.moves.shape[:2]:
            return False
        witness = Witness.collect("x", [replace(replicas, others={"x": values})])
        return witness.shows_gauge(witness.values)

    if not is_moved(replicas.moves).any():
        return {}
    side = invariance.side_channels(name)
    groups, lost = {}, []
    for key in DERIVED_GROUPS:
        group = read_group(idata, key)
        suspect = not (verified and key == "log_likelihood")
        stale = [x for x in sampled_names(group) if x in side or (suspect and outdated(group[x]))]
        if stale:
            groups[key] = group.drop_vars(stale)
            lost += [f"{key}/{x}" for x in stale]
    if lost:
        warnings.warn(
            f"{lost} depend on the gauge of {name!r} and are left out of the aligned trace. "
            "Compute them from the aligned draws.",
            stacklevel=3,
        )

    stats = read_group(idata, "sample_stats")
    perturbed = not side.isdisjoint(read_group(idata, "observed_data"))
    for lp in set(LOG_DENSITIES) & set(sampled_names(stats)):
        mixed_gauges = not (replicas.moves == replicas.moves[0, 0]).all()
        if not perturbed and (verified or not mixed_gauges or not outdated(stats[lp])):
            continue
        groups["sample_stats"] = stats.rename({lp: UNALIGNED_LP})
        if lp in datasets.get("control", ()):
            groups["control"] = datasets["control"].rename({lp: UNALIGNED_LP})
        if not perturbed:
            warnings.warn(
                f"The log-density differs between the gauges of {name!r}, so the model lacks the "
                "symmetry or the chains have not mixed. Pass `model=` to tell which.",
                stacklevel=3,
            )
    return groups
