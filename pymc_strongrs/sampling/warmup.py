"""Warm up until the chains agree with each other and with their own past."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pymc_strongrs.core.compiling import kernel
from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.sampling.chains import state_dtype

SNAPSHOTS = 32  # in each window
FIRST_WINDOW = 64  # sweeps; each later window is as long as all that came before it
MAX_SWEEPS = 4096
SNAPSHOT_BYTES = 2**24
MAX_OFFSET = 0.8  # of a chain's mean from the others', in standard deviations of single snapshots
ROUNDING = 1e-4  # nats that each site may add to a running log-density
MAX_DRIFT = 3.5  # standard errors, from the first half of a window to the second


class WarmUp(NamedTuple):
    """How the warm-up went."""

    sweeps: int
    outcome: str  # "settled", "capped" or "fixed"


@kernel
def _agreement(states: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    """Measure how well each chain predicts the next, whatever names they give the labels.

    Energy alone cannot do this job: on the Nishimori line it is the same for a chain that has
    found the signal and for one that has not.
    """
    chains, draws, sites = states.shape
    for chain in range(chains):
        for draw in range(draws):
            own, other = states[chain, draw], states[(chain + 1) % chains, draw]
            pairs = 0.0
            if len(counts) == 2:
                both = first = second = 0
                for site in range(sites):
                    both += own[site] & other[site]
                    first += own[site]
                    second += other[site]
                neither = sites - first - second + both
                pairs += both**2 + neither**2 + (first - both) ** 2 + (second - both) ** 2
            else:
                for site in range(sites):
                    pairs += 2 * counts[own[site], other[site]] + 1
                    counts[own[site], other[site]] += 1
                for site in range(sites):
                    counts[own[site], other[site]] = 0
            out[chain, draw] = np.sqrt(pairs) / sites


def is_settled(series: np.ndarray, rounding: float = 0.0) -> bool:
    """Tell whether no chain stands apart and the chains do not drift; shape (chains, snapshots)."""
    rounding += 1e-9 * (1 + np.abs(series).max())
    means, variances = series.mean(axis=1), series.var(axis=1)
    spread = np.sqrt(np.maximum(variances, variances.mean()))
    early, late = np.split(series, 2, axis=1)
    drift = late.mean(axis=1) - early.mean(axis=1)
    noise = drift.std(ddof=1) / np.sqrt(len(drift)) if len(drift) > 1 else spread[0] / 4
    return bool(
        (np.abs(means - np.median(means)) <= MAX_OFFSET * spread + rounding).all()
        and abs(drift.mean()) <= MAX_DRIFT * noise + rounding
    )


def _halves(graph: FactorGraph, values: np.ndarray) -> np.ndarray:
    """Label continuous values by the half of the support in which they lie."""
    halves = [values[..., latent.span] > latent.support.centre for latent in graph.latents]
    return np.concatenate(halves, axis=-1).view(np.int8)


def _watch(chains: Any, sweeps: int, run: Callable) -> bool:
    graph, [walled] = chains.plan.graph, np.nonzero(chains.plan.ties.walls.tied)
    fitting = np.clip(SNAPSHOT_BYTES / len(chains) / len(graph.levels), 1, SNAPSHOTS)
    batch = int(2 ** np.floor(np.log2(fitting)))
    states: np.ndarray = np.empty((len(chains), batch, len(graph.levels)), state_dtype(graph))
    counts = np.zeros((2 if graph.is_continuous else graph.width,) * 2, np.int64)
    scores, agreements, (means, squares) = [], [], np.zeros((2, len(chains), 2 * len(walled)))
    partners = np.random.default_rng(0).permutation(len(walled))
    for _ in range(SNAPSHOTS // batch):
        scores.append(run(sweeps // SNAPSHOTS, batch, states))
        labels = _halves(graph, states) if graph.is_continuous else states
        agreements.append(np.empty((len(chains), batch)))
        _agreement(labels, counts, agreements[-1])
        # A flip of all sites moves each of them, but leaves alone whether two are equal.
        own = labels[..., walled]
        own = np.concatenate([own, own == own[..., partners]], axis=-1, dtype=np.float32)
        means += own.mean(axis=1, dtype=float) * batch / SNAPSHOTS
        squares += np.square(own).mean(axis=1, dtype=float) * batch / SNAPSHOTS
    single, interactions, broken = np.moveaxis(np.concatenate(scores, axis=1), -1, 0)
    settled = is_settled(single + interactions, ROUNDING * np.sqrt(len(graph.levels)))
    settled = settled and is_settled(np.concatenate(agreements, axis=1))
    # A few sites that are held apart would hardly show in those sums over all sites.
    held = np.var(means, axis=0) > np.mean(squares - means**2, axis=0)
    return settled and not broken.any() and not held.any()


def warm_up(
    chains: Any, tune: int | None, cap: int, run: Callable, adapt: Callable[[], None] = lambda: None
) -> WarmUp:
    """Run ``tune`` sweeps or, if that is None, windows of doubling length until one is settled.

    ``run(sweeps, count, draws)`` advances the chains and returns their scores, and ``adapt`` is
    called before each window.
    """
    if tune is not None:
        run(1, tune, None)
        return WarmUp(tune, "fixed")
    done = min(FIRST_WINDOW, cap)
    run(1, done, None)
    while 2 * done <= cap:
        adapt()
        settled, done = _watch(chains, done, run), 2 * done
        if settled:
            return WarmUp(done, "settled")
    return WarmUp(done, "capped")
