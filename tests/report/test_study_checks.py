import numpy as np
import pytest

import pymc_strongrs as srs
from pymc_strongrs.report.study_checks import N_CHECKS
from tests.report import cases


@pytest.fixture(scope="module")
def sound():
    return cases.wigner_study([60, 240], 0, instances=20)


def changed(study, group, **values):
    study = study.copy(deep=True)
    for name, value in values.items():
        study[group][name].values[...] = value
    return study


def test_no_check_fires_on_a_sound_study(sound):
    report = srs.diagnose(sound)
    assert [check.verdict for check in report.checks] == ["consistent"] * N_CHECKS
    assert "concentration over disorder" in str(report)


def test_a_sparse_model_is_consistent():
    assert srs.diagnose(cases.censored_study([100, 400], 0, instances=20)).verdict == "consistent"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"perturb": False}, ("symmetry", "violated", "sign symmetry")),
        ({"snr": 1.5, "fitted_snr": 6.0}, ("truth", "violated", "mismatched model")),
        ({"tune": 0, "draws": 5, "sweeps": 1}, ("sampling", "inconclusive", "chains not mixed")),
    ],
)
def test_broken_studies_are_caught(options, expected):
    report = srs.diagnose(cases.wigner_study([60, 150], 0, instances=6, **options))
    assert (report.decisive.name, report.verdict, report.cause) == expected


@pytest.mark.parametrize(
    ("group", "values", "expected"),
    [
        ("evidence", {"memory": 1}, ("sampling", "inconclusive", "frozen chains")),
        ("evidence", {"stranded": 1}, ("sampling", "inconclusive", "metastable state")),
        ("evidence", {"coupling": 50}, ("states", "violated", "several states")),
        ("nishimori", {"difference": -0.1}, ("nishimori", "violated", "mismatched model")),
        (
            "decay",
            {"total_var": -0.1, "total_var_mcse": 0.02},
            ("concentration", "violated", "no concentration over data sets"),
        ),
        ("decay", {"total_var_mcse": 2}, ("concentration", "inconclusive", "too little data")),
        ("decay", {"total_var": np.nan}, ("concentration", "inconclusive", "too little data")),
        (
            "decay",
            {"fds_residual": 0, "fds_residual_mcse": 0.02},
            ("stability", "violated", "no concentration over data sets"),
        ),
    ],
)
def test_each_check_fires(sound, group, values, expected):
    report = srs.diagnose(changed(sound, group, **values))
    assert (report.decisive.name, report.verdict, report.cause) == expected


def test_variances_that_have_vanished_need_no_trend(sound):
    sharp = changed(changed(sound, "summary", total_var=0), "decay", total_var=np.nan)
    assert srs.diagnose(sharp).verdict == "consistent"


def test_one_size_shows_no_trend(sound):
    assert srs.diagnose(sound.isel(n=[1], missing_dims="ignore")).cause == "too little data"


def test_instances_that_have_not_run_are_left_out(sound):
    unfinished = sound.copy()
    evidence = sound["evidence"].to_dataset()
    unfinished["evidence"] = evidence.where(evidence["instance"] < 15)
    assert srs.diagnose(unfinished).verdict == "consistent"


def test_a_grid_names_the_point_that_fails():
    grid = {"snr": [0.3, 3.0]}
    study = cases.run_study(srs.models.spiked_wigner, [30, 120], 0, 5, grid=grid, perturb=False)
    report = srs.diagnose(study)
    assert report.cause == "sign symmetry"
    assert "snr = 3.0" in report.decisive.figure


def test_figures_that_a_study_lacks_or_adds_do_not_shift_the_others(sound):
    other = changed(sound, "evidence", coupling=50)
    evidence = other["evidence"].to_dataset().drop_vars(["round_trips", "density_gap"])
    other["evidence"] = evidence.assign(retired=evidence["sites"])
    assert srs.diagnose(other).cause == "several states"
