import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_strongrs as srs
from pymc_strongrs import models
from tests.oracle import FALSE_ALARM, assert_chain_means

QUIET = {"random_seed": 1, "progressbar": False}


@pytest.mark.parametrize(
    "build",
    [
        lambda: srs.perturb(models.spiked_wigner(20, 3.0, random_seed=0), random_seed=0),
        lambda: models.censored_block_model(20, 4, 0.1, random_seed=0),
        lambda: models.ldpc(20, 3, 5, 0.1, random_seed=0),
        lambda: models.planted_sat(18, 3.0, random_seed=0),
        lambda: models.perceptron(16, 1.0, random_seed=0),
        lambda: models.planted_colouring(11, 3, random_seed=0),
    ],
)
def test_free_entropy_agrees_with_enumeration(build):
    model = build()
    estimate = srs.free_entropy(model, **QUIET)
    assert 0 < estimate["mcse"] < 0.1
    gap = abs(estimate["mean"] - srs.exact(model)["log_evidence"])
    assert gap < stats.t.isf(FALSE_ALARM / 2, 15) * estimate["mcse"]


def test_errors_have_the_size_of_the_actual_errors():
    model = models.spiked_wigner(12, 2.0, random_seed=0)
    runs = [
        srs.free_entropy(model, sweeps=100, random_seed=k, progressbar=False) for k in range(40)
    ]
    z = np.array([(run["mean"] - srs.exact(model)["log_evidence"]) / run["mcse"] for run in runs])
    assert stats.kstest(z, stats.t(15).cdf).pvalue > FALSE_ALARM
    assert 0.6 < z.std() < 1.6


def test_information_of_one_spin_through_a_noisy_channel():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.math.switch(srs.Spin("s") > 0, 0.9, 0.1), observed=1)
    for seed in range(4):
        planted = srs.plant(model, random_seed=seed)
        seen = planted.rvs_to_values[planted["y"]].eval()
        chance = 0.9 if (planted["s_true"].get_value() > 0) == seen else 0.1
        assert srs.free_entropy(planted, sweeps=2, **QUIET)["information"] == pytest.approx(
            np.log(2 * chance)
        )


def test_i_mmse_3_5_and_the_bound_2_23_with_sampled_free_entropies():
    n, snr, step, slopes, shifts = 8, 0.5, 0.2, [], []
    for seed in range(40):
        model = models.spiked_wigner(n, 2.0, random_seed=seed)

        def side(epsilon, model=model, seed=seed):  # one seed, so the same noise at every strength
            return srs.perturb(model, epsilon=epsilon, lambdas=[1.0], random_seed=seed)

        def information(of):
            return srs.free_entropy(of, replicas=4, sweeps=60, **QUIET)["information"].item() / n

        low, high = information(side(snr - step)), information(side(snr + step))
        overlap = srs.exact(side(snr))["multioverlap"].sel(order=2).item()
        slopes.append((high - low) / (2 * step) - (1 - overlap) / 2)
        shifts.append(high - information(model))
    assert_chain_means(np.array(slopes)[:, None], 0)
    # Without exponential channels, (2.23) bounds the information that the side data add.
    error = np.std(shifts, ddof=1) / np.sqrt(len(shifts))
    assert 4 * error < np.mean(shifts) < (snr + step) / 2


def test_continuous_variables_are_refused():
    with pytest.raises(ValueError, match="finitely many values"):
        srs.free_entropy(models.spiked_wigner(5, 1.0, "uniform"))
