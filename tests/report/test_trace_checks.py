import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_strongrs as srs
from pymc_strongrs.report.trace_checks import N_CHECKS
from pymc_strongrs.statistics.evidence import Evidence, trace_evidence
from tests.report.synthetic import around, patterns, trace

CENTRE, OTHER = patterns(2)
SOUND = around(CENTRE)
TRUTH = around(CENTRE, seed=1)[0, 0]
CONTROLS = around(CENTRE, chains=4, seed=2)
COINS = np.random.default_rng(3).random((8, 100, 1)) < 0.5
LP = np.random.default_rng(4).normal(size=(8, 100))
STILL = around(CENTRE, 0)


def sticky():
    """Independent fair spins, each of which is redrawn about twice in the run."""
    flips = np.random.default_rng(0).random(SOUND.shape) < 0.01
    return patterns(8)[:, None] * (-1) ** flips.cumsum(axis=1)


def with_stuck_site():
    draws = SOUND.copy()
    draws[..., 0] = (-1) ** np.arange(8)[:, None]
    return draws


def switching_labels():
    rng = np.random.default_rng(0)
    labels = np.where(rng.random(SOUND.shape) < 0.2, rng.integers(4, size=SOUND.shape), range(200))
    return (labels + rng.integers(4, size=(8, 1, 1))) % 4


FAULTS = {
    "impossible draws": (
        trace(SOUND, lp=np.where(np.arange(8)[:, None], LP, -np.inf)),
        ("feasibility", "inconclusive", "infeasible draws"),
    ),
    "overconfident": (
        trace(around(CENTRE, 0.05), TRUTH, around(CENTRE, 0.05, 4, seed=2)),
        ("truth", "violated", "mismatched model"),
    ),
    "underconfident": (trace(SOUND, CENTRE), ("truth", "violated", "mismatched model")),
    "frozen apart": (
        trace(around(patterns(8)[:, None], 0), CENTRE, STILL[:4]),
        ("movement", "inconclusive", "frozen chains"),
    ),
    "frozen at what may be a shared start": (
        trace(STILL, CENTRE, started_apart=False),
        ("movement", "inconclusive", "frozen chains"),
    ),
    "one stuck site": (trace(with_stuck_site()), ("movement", "inconclusive", "frozen chains")),
    "replicas agree on nothing": (
        trace(around(CENTRE, 0.5), TRUTH, CONTROLS),
        ("controls", "inconclusive", "metastable state"),
    ),
    "replicas agree on a wrong word": (
        trace(around(OTHER, 0), CENTRE, STILL[:1]),
        ("controls", "inconclusive", "metastable state"),
    ),
    "slow": (trace(sticky()), ("memory", "inconclusive", "chains not mixed")),
    "a state for each chain": (
        trace(around(patterns(8)[:, None])),
        ("memory", "inconclusive", "several states"),
    ),
    "drift": (
        trace(SOUND, lp=LP + np.linspace(0, 3, 100)),
        ("agreement", "inconclusive", "chains not mixed"),
    ),
    "one chain": (trace(SOUND[:1], TRUTH), ("amount", "inconclusive", "too little data")),
    "one draw": (trace(SOUND[:, :1], TRUTH), ("amount", "inconclusive", "too little data")),
    "ten draws": (trace(SOUND[:, :10]), ("amount", "inconclusive", "too little data")),
    "few in all": (trace(SOUND[:2, :20]), ("amount", "inconclusive", "too little data")),
    "one site": (trace(SOUND[..., :1]), ("amount", "inconclusive", "too little data")),
    "two states": (
        trace(around(np.where(COINS, CENTRE, OTHER))),
        ("states", "violated", "several states"),
    ),
    "two states and their mirrors": (
        trace(around(np.where(COINS, CENTRE, OTHER) * np.sign(LP)[..., None], 0.1)),
        ("states", "violated", "several states"),
    ),
    "mirrors": (
        trace(around(np.where(COINS, CENTRE, -CENTRE)), TRUTH),
        ("symmetry", "violated", "sign symmetry"),
    ),
    "all chains mirror the truth": (
        trace(SOUND[:2], -TRUTH),
        ("symmetry", "violated", "sign symmetry"),
    ),
    "labels": (trace(switching_labels()), ("symmetry", "violated", "label symmetry")),
}

SOUND_TRACES = {
    "two chains": trace(SOUND[:2], started_apart=False),
    "bare posterior": trace(SOUND)["posterior"].to_dataset(),
    "booleans": trace(SOUND > 0, TRUTH > 0),
    "one control": trace(SOUND, TRUTH, CONTROLS[:1]),
    "no information": trace(around(CENTRE, 0.5), TRUTH),
    "sharp": trace(STILL, CENTRE, STILL[:4], lp=np.full((8, 100), -3.0)),
    "sharp but for one wrong site": trace(STILL, np.append(-CENTRE[0], CENTRE[1:])),
    "half of the sites certain": trace(np.where(np.arange(200) % 2, SOUND, STILL)),
    "aligned labels": srs.align(trace(switching_labels())),
}


@pytest.mark.parametrize(("idata", "expected"), FAULTS.values(), ids=FAULTS)
def test_each_fault_is_named(idata, expected):
    report = srs.diagnose(idata)
    assert (report.decisive.name, report.verdict, report.cause) == expected
    assert report.decisive.advice


@pytest.mark.parametrize("idata", SOUND_TRACES.values(), ids=SOUND_TRACES)
def test_sound_traces_pass(idata):
    report = srs.diagnose(idata)
    assert (report.verdict, report.cause) == ("consistent", None)


def test_no_check_fires_on_a_complete_sound_trace():
    checks = srs.diagnose(trace(SOUND, TRUTH, CONTROLS, LP)).checks
    assert [check.verdict for check in checks] == ["consistent"] * N_CHECKS


def test_frozen_chains_do_not_pass_for_a_single_state():
    report = srs.diagnose(trace(STILL, started_apart=False))
    assert report["states"].verdict == "inconclusive"


def test_soft_spins_are_judged_alike_on_a_wide_support():
    rng = np.random.default_rng(0)
    draws = 0.5 * CENTRE + rng.uniform(-0.5, 0.5, (9, 100, 200))
    for bound in (1, 100):
        causes = [
            srs.diagnose(trace(x, truth), support=(-bound, bound)).cause
            for x, truth in [
                (draws[1:], draws[0, 0]),
                (np.where(COINS, draws[1:], -draws[1:]), draws[0, 0]),
                (draws[1:], 0.9 * np.sign(draws[0, 0]) * np.where(np.arange(200) % 9, 1, -1)),
            ]
        ]
        assert causes == [None, "sign symmetry", "mismatched model"]


def test_a_true_draw_is_seldom_taken_for_a_mismatch():
    truths = around(CENTRE, seed=5)[0]
    alarms = sum(srs.diagnose(trace(SOUND[:4, :50], truth)).cause is not None for truth in truths)
    assert alarms <= 5


def test_var_name_picks_the_signal():
    mirrors = np.where(COINS, SOUND, -SOUND)
    posterior = xr.merge(
        [trace(SOUND)["posterior"].dataset, trace(mirrors, name="y")["posterior"].dataset]
    )
    assert [srs.diagnose(posterior, name).cause for name in "xy"] == [None, "sign symmetry"]
    with pytest.raises(ValueError, match="var_name"):
        srs.diagnose(posterior)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    shape=st.tuples(st.integers(1, 5), st.sampled_from([1, 3, 4, 5, 30]), st.integers(1, 15)),
    levels=st.integers(1, 4),
    moving=st.sampled_from([0, 0.02, 1]),
    controls=st.integers(0, 2),
    seed=st.integers(0, 9),
)
@pytest.mark.filterwarnings("error")
def test_any_trace_gets_finite_figures(shape, levels, moving, controls, seed):
    rng = np.random.default_rng(seed)
    draws = rng.integers(levels, size=shape)
    draws = np.where(rng.random(shape) < moving, draws, draws[:, :1])
    idata = trace(draws, draws[0, 0], draws[:controls] if controls else None)
    assert tuple(trace_evidence(idata)) == Evidence._fields
    report = srs.diagnose(idata)
    assert np.isfinite([(check.value, check.error or 0) for check in report.checks]).all()
    assert (report.verdict == "consistent") == all(c.verdict == "consistent" for c in report.checks)
    assert report.verdict in str(report)
    assert report.verdict in report._repr_html_()
