"""The figures that a verdict on one trace rests on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from pymc_strongrs.report.geometry import Cloud, evenly_spaced
from pymc_strongrs.statistics import align, read_signal
from pymc_strongrs.statistics.support import Support
from pymc_strongrs.statistics.trace import MIN_DRAWS, Signal, Trace, restore_sample_dims

EXAMINED_DRAWS = 1024  # Of all chains together, evenly spaced.
MIN_EXAMINED_DRAWS = 32  # For each chain that has as many.
FAR = 3.0  # Posterior standard deviations.


class Evidence(NamedTuple):
    """What one trace shows. A figure that the trace cannot give is NaN."""

    chains: float
    draws: float
    sites: float
    sweeps: float  # Run by each chain, warm-up included.
    started_apart: float  # 1 if the chains are known to have had independent starts.
    capped: float  # 1 if the warm-up reached its cap.
    infeasible: float  # The share of chains with a draw of zero probability.
    round_trips: float  # The median over chains, with tempering.
    frozen_sites: float = np.nan  # The share of sites that moved in no chain.
    split_sites: float = np.nan  # How many of those differ between chains.
    rhat: float = np.nan  # The worse of the overlap's and the log-density's.
    ess: float = np.nan
    memory: float = np.nan  # The share of variance that a chain keeps for half of the run.
    memory_mcse: float = np.nan
    short_memory: float = np.nan  # The same, for about an eighth of the run.
    symmetric: float = np.nan  # 1 if a symmetry showed. It is undone in all other figures.
    switched: float = np.nan  # The share of draws that undoing it changed.
    overlap: float = np.nan
    overlap_spread: float = np.nan
    coupling: float = np.nan  # How many sites move together.
    coupling_mcse: float = np.nan
    truth_gap: float = np.nan  # The truth's overlap with the replicas, less their own.
    truth_tail: float = np.nan  # The share of draws that lie as far out as the truth.
    control_truth_gap: float = np.nan  # As `truth_gap`, among the controls.
    control_spread: float = np.nan
    control_gap: float = np.nan  # The controls' overlap with the truth, less the replicas'.
    control_gap_mcse: float = np.nan
    stranded: float = np.nan  # The share of replicas that stayed far from the controls.


class Sample(NamedTuple):
    """Some draws of the replicas and the controls, with shape (chain, draw, site)."""

    replicas: np.ndarray
    controls: np.ndarray | None
    truth: np.ndarray | None
    support: Support

    def cloud(self) -> Cloud:
        """Give the overlaps among the replicas."""
        return Cloud(self.replicas, self.support, self.truth)

    def aligned(self) -> "Sample | None":
        """Undo the symmetry that the support allows, if it allows any."""
        low, high, levels = self.support
        if levels == 0 and low != -high:
            return None
        dims = ("chain", "draw", "site")
        groups = {"posterior": xr.Dataset({"x": (dims, self.replicas)})}
        if self.controls is not None:
            groups["control"] = xr.Dataset({"x": (dims, self.controls)})
        if self.truth is not None:
            groups["constant_data"] = xr.Dataset({"x_true": ("site", self.truth)})
        tree = align(xr.DataTree.from_dict(groups), "x", label_dims=(), support=self.support)
        controls = None if self.controls is None else tree["control/x"].values
        return self._replace(replicas=tree["posterior/x"].values, controls=controls)


def trace_evidence(
    idata: Trace, var_name: str | None = None, *, support: Sequence[float] | None = None
) -> dict[str, float]:
    """Measure how the chains of a trace lie relative to each other and to the truth.

    Parameters
    ----------
    idata, var_name, support
        As in `multioverlaps`.

    Returns
    -------
    dict
        The fields of `Evidence`, always all of them.

    Examples
    --------
    >>> draws = np.random.default_rng(0).choice([-1, 1], p=[0.1, 0.9], size=(4, 200, 100))
    >>> evidence = trace_evidence(xr.Dataset({"sigma": (("chain", "draw", "site"), draws)}))
    >>> round(evidence["overlap"], 1), round(evidence["coupling"])
    (0.6, 1)
    """
    signal = read_signal(idata, var_name, support)
    resolved, stats = signal.support(), _group(idata, "sample_stats")
    figures = _run_figures(signal, stats)
    if figures["chains"] >= 2 and figures["draws"] >= MIN_DRAWS:
        count = max(EXAMINED_DRAWS // len(signal.draws), MIN_EXAMINED_DRAWS)
        controls = _group(idata, "control").get(signal.name)
        truth = None if signal.truth is None else signal.truth.ravel()
        sample = Sample(
            _thin(signal.draws, count),
            None
            if controls is None or truth is None
            else _thin(controls.transpose(*signal.draws.dims), count),
            truth,
            resolved,
        )
        lp = _log_density(stats)
        figures |= _sample_figures(sample, None if lp is None else _thin(lp, count)[..., 0])
    return {name: float(value) for name, value in Evidence(**figures)._asdict().items()}


def _group(idata: Trace, name: str) -> xr.Dataset:
    if isinstance(idata, xr.DataTree) and name in idata.children:
        return restore_sample_dims(idata.children[name].to_dataset())
    return xr.Dataset()


def _log_density(stats: xr.Dataset) -> xr.DataArray | None:
    lp = stats.get("lp", stats.get("logp"))
    return None if lp is None else lp.transpose("chain", "draw", ...)


def _thin(draws: xr.DataArray, count: int) -> np.ndarray:
    chosen = draws.values[:, evenly_spaced(draws.shape[1], count)]
    return chosen.reshape(*chosen.shape[:2], -1)


def _run_figures(signal: Signal, stats: xr.Dataset) -> dict[str, float]:
    chains, draws = signal.draws.shape[:2]
    attrs, lp = signal.posterior.attrs, _log_density(stats)
    return {
        "chains": chains,
        "draws": draws,
        "sites": signal.draws.size // (chains * draws),
        "sweeps": attrs.get("tuning_steps", 0) + draws * attrs.get("sweeps", 1),
        "started_apart": "warmup" in attrs,
        "capped": attrs.get("warmup") == "capped",
        "infeasible": np.nan if lp is None else np.isneginf(lp.values).any(axis=1).mean(),
        "round_trips": np.median(stats["round_trips"]) if "round_trips" in stats else np.nan,
    }


def _sample_figures(sample: Sample, lp: np.ndarray | None) -> dict[str, float]:
    raw = sample
    sample, cloud = _without_symmetry(raw)
    symmetric = sample is not raw
    frozen = (sample.replicas == sample.replicas[:, :1]).all(axis=(0, 1))
    split = frozen & (sample.replicas[:, 0] != sample.replicas[0, 0]).any(axis=0)
    # Under a weak perturbation, mirror images differ in log-density without being unmixed.
    usable = lp is not None and not symmetric and np.isfinite(lp).all()
    series = [cloud.closeness.mean(axis=-1), *([lp] if usable else [])]
    rhats, sizes = zip(*map(_convergence, series), strict=True)
    figures = {
        "frozen_sites": frozen.mean(),
        "split_sites": split.sum(),
        "rhat": max(rhats),
        "ess": min(sizes),
        "short_memory": cloud.memory(0.1, 0.35)[0],
        "symmetric": symmetric,
        "switched": (sample.replicas != raw.replicas).any(axis=-1).mean() if symmetric else 0.0,
        "overlap": cloud.with_others.mean(),
        "overlap_spread": cloud.spread(cloud.with_others),
    }
    figures["memory"], figures["memory_mcse"] = cloud.memory(0.5, 1.0)
    figures["coupling"], figures["coupling_mcse"] = cloud.coupling()
    return figures | _truth_figures(sample, cloud)


def _without_symmetry(sample: Sample) -> tuple[Sample, Cloud]:
    """Align the sample if that removes most of its spread or of its distance from the truth."""
    cloud = sample.cloud()
    coupling, gap = cloud.coupling()[0], cloud.truth_gap()
    is_wide = coupling > coupling_limit(cloud.n_sites)
    is_far = sample.truth is not None and gap.size < -FAR * gap.spread
    if not (is_wide or is_far) or (aligned := sample.aligned()) is None:
        return sample, cloud
    folded = aligned.cloud()
    if (is_wide and folded.coupling()[0] < coupling / 2) or (
        is_far and abs(folded.truth_gap().size) < -gap.size / 2
    ):
        return aligned, folded
    return sample, cloud


def coupling_limit(sites: float) -> float:
    """Give the most sites that may move together in a single state.

    That number stays bounded in one state and grows like N with several, so the limit is the
    geometric mean of 1 and N.
    """
    return float(np.sqrt(max(sites, 25)))


def _convergence(series: np.ndarray) -> tuple[float, float]:
    """Give ArviZ's split R-hat and effective size. A constant series counts as mixed."""
    if np.ptp(series) <= 1e-5 * (1 + np.abs(series).max()):
        return 1.0, series.size
    with np.errstate(divide="ignore"):
        rhat = array_stats.rhat(series, method="split")
    return min(float(rhat), 99.0), float(array_stats.ess(series, method="mean"))


def _truth_figures(sample: Sample, cloud: Cloud) -> dict[str, float]:
    if sample.truth is None:
        return {}
    gap = cloud.truth_gap().size
    beyond = np.sign(gap) * (cloud.with_others - cloud.with_truth.mean()) >= -1e-6
    figures = {"truth_gap": gap, "truth_tail": beyond.mean()}
    if sample.controls is None or len(sample.controls) < 2:
        return figures
    controls = Cloud(sample.controls, sample.support, sample.truth)
    figures["control_truth_gap"], figures["control_spread"] = controls.truth_gap()
    reached, held = cloud.with_truth.mean(axis=1), controls.with_truth.mean(axis=1)
    return figures | {
        "control_gap": held.mean() - reached.mean(),
        "control_gap_mcse": np.sqrt(sum(x.var(ddof=1) / len(x) for x in (reached, held))),
        "stranded": (held.mean() - reached > FAR * controls.spread(controls.with_truth)).mean(),
    }
