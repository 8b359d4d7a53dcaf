"""What is exact at finite N, on enumerated instances and on sampled ones."""

from functools import cached_property
from itertools import product

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy.special import logsumexp, softmax

import pymc_strongrs as srs
from pymc_strongrs.statistics import as_replicas, marginals, read_signal
from pymc_strongrs.studies.side import SideData
from tests.statistics.enumeration import Posterior
from tests.studies.common import assert_within, quick_study, wigner

N, SNR, FIELD, EPSILON, S, LAMBDAS = 6, 1.5, 0.4, 0.8, 3.0, [0.75, 0.45]
SIDE = {"epsilon": EPSILON, "s": S, "lambdas": LAMBDAS}
STATES = np.array(list(product([-1.0, 1.0], repeat=N)))
ROWS, COLUMNS = np.triu_indices(N, 1)
SIGNAL = np.sqrt(SNR / N) * STATES[:, ROWS] * STATES[:, COLUMNS]
LOG_PRIOR = FIELD * STATES.sum(axis=1) - N * np.log(2 * np.cosh(FIELD))
INSTANCES = 200


def build(n, random_seed):
    """Give a Wigner model in a field, so that odd multioverlaps are not zero by symmetry."""
    with pm.Model() as model:
        sigma = srs.Spin("sigma", field=FIELD, shape=n)
        mean = np.sqrt(SNR / n) * sigma[ROWS] * sigma[COLUMNS]
        pm.Normal("y", mean, 1, observed=np.zeros(len(ROWS)))
    return srs.plant(model, "sigma", random_seed=random_seed)


class Enumerated:
    """Many instances of the perturbed model, straight from the paper, as (instance, state)."""

    def __init__(self, count, rng):
        gauss, strength = EPSILON * LAMBDAS[0], LAMBDAS[1]
        index = rng.choice(len(STATES), count, p=np.exp(LOG_PRIOR))
        self.truth = truth = STATES[index]
        energy = (SIGNAL[index] + rng.normal(size=(count, len(ROWS)))) @ SIGNAL.T
        energy -= energy[np.arange(count), index, None]

        z, seen = rng.normal(size=(count, N)), rng.poisson(S / N, (count, N))
        xi, rate = rng.gamma(seen), 1 + strength * truth  # summed over a site's observations
        side = (gauss * truth + np.sqrt(gauss) * z - strength * xi / rate) @ STATES.T
        side += seen @ np.log1p(strength * STATES).T - gauss * N / 2  # (2.12) and (2.17)
        self.probability = softmax(LOG_PRIOR + energy + side, axis=1)
        self.free_entropy = logsumexp(LOG_PRIOR + energy + side, axis=1)
        self.information = side[np.arange(count), index] - self.free_entropy

        noise_score = xi / rate**2 @ STATES.T / S
        self.scores = {
            "L": (truth + z / (2 * np.sqrt(gauss))) @ STATES.T / N - 1 / 2,
            "L_1": seen @ (STATES / (1 + strength * STATES)).T / S - noise_score,
            "L~_1": noise_score,
        }
        self.with_truth = truth @ STATES.T / N
        self.m = self.probability @ STATES
        self.pairs = np.einsum("as,si,sj->aij", self.probability, STATES, STATES, optimize=True)

    @cached_property
    def fds_terms(self):
        """Give the terms of (3.15) for f = R1*, on the first few instances."""
        instances = zip(self.probability[:200], self.truth[:200], strict=True)
        return np.transpose(
            [Posterior(STATES, p).fds(1, True, x, LAMBDAS[1]) for p, x in instances]
        )

    def mean(self, values):
        return (self.probability * values).sum(axis=1)

    def moments(self, values):
        """Give the posterior mean and variance of a function of one replica."""
        return self.mean(values), self.mean(values**2) - self.mean(values) ** 2

    def overlap(self, order):
        mean = (self.m**order).mean(axis=1)
        return mean, (self.pairs**order).mean(axis=(1, 2)) - mean**2


@pytest.fixture(scope="module")
def exact():
    return Enumerated(50_000, np.random.default_rng(1))


@pytest.fixture(scope="module")
def sampled():
    options = {"replicas": 12, "draws": 32, "tune": 32, "channels": 1, "cores": 1}
    result = srs.study(build, N, INSTANCES, SIDE, **options, random_seed=1, progressbar=False)
    return result.isel(n=0, missing_dims="ignore")


def assert_mean_zero(terms):
    assert_within(terms.mean(), terms.std() / np.sqrt(len(terms)), len(terms))


def assert_estimate(group, name, exact, error=None):
    assert_within(group[name] - exact, group[error or f"{name}_mcse"], INSTANCES / 5)


def assert_variances(group, mean, thermal):
    assert_estimate(group, "mean", mean.mean(), "mcse")
    assert_estimate(group, "thermal_var", thermal.mean())
    assert_estimate(group, "quenched_var", mean.var())
    assert_estimate(group, "total_var", thermal.mean() + mean.var())


def test_perturbed_instances_obey_the_nishimori_identities():
    """(2.33), with side channels that are strong enough to show a wrong law for either."""
    orders = np.array([2, 3, 4])
    for side in ({"epsilon": 1.0, "s": 0}, {"epsilon": 0, "s": 12.0}):
        gaps = []
        for seed in range(25):
            model = srs.models.spiked_wigner(12, 0.5, srs.Spin.dist(FIELD), random_seed=seed)
            model = srs.perturb(model, **side, lambdas=[0.75, 0.7], random_seed=seed)
            posterior = srs.exact(model, orders=orders.tolist())
            others = posterior["magnetization"].values ** (orders[:, None] - 1)
            with_truth = np.mean(others * model["sigma_true"].get_value(), axis=1)
            gaps.append(with_truth - posterior["multioverlap"].values)
        for terms in np.transpose(gaps):
            assert_mean_zero(terms)


def test_variances_agree_with_enumeration(sampled, exact):
    for order in (1, 2, 3, 4):
        assert_variances(sampled["summary"].sel(order=order), *exact.overlap(order))
    for name, values in exact.scores.items():
        assert_variances(sampled["fluctuations"].sel(score=name), *exact.moments(values))


def test_fds_agrees_with_the_other_form_of_its_terms(sampled, exact):
    """(3.41), with each function averaged over all replicas but the first."""
    score = exact.scores["L~_1"]
    functions = {"R12": exact.m, "R123": exact.m**2, "R1*": exact.truth}
    for name, weights in functions.items():
        f, group = weights @ STATES.T / N, srs.fds(sampled).sel(function=name, channel=1)
        lhs, rhs = exact.mean(f * score).mean(), exact.mean(f).mean() * exact.mean(score).mean()
        assert_estimate(group, "lhs", lhs)
        assert_estimate(group, "rhs", rhs)
        assert_estimate(group, "residual", lhs - rhs, "mcse")
        assert_estimate(group, "residual_rms", abs(lhs - rhs))

    lhs, f_mean, d_term = exact.fds_terms
    terms = lhs - f_mean * d_term
    error = np.hypot(group["thermal_residual_mcse"], terms.std() / np.sqrt(len(terms)))
    assert_within(group["thermal_residual"] - terms.mean(), error, INSTANCES / 5)


def test_marginals_agree_with_enumeration(sampled, exact):
    assert_estimate(sampled["information"], "mmse", np.mean((exact.m - exact.truth) ** 2))
    covariance = exact.pairs - exact.m[:, :, None] * exact.m[:, None]
    assert_estimate(sampled["decoupling"], "thermal", np.mean(covariance**2))
    assert_estimate(sampled["decoupling"], "lhs", np.tanh(FIELD) ** 2)
    density = np.histogram(exact.m, 51, (-1, 1), density=True)[0]
    assert_estimate(sampled["zeta"].isel(magnetization=slice(-12, None)), "density", density[-12:])


def test_identities_and_bounds_on_sampled_instances(sampled):
    assert_estimate(srs.nishimori(sampled), "difference", 0, "mcse")
    assert_estimate(sampled["calibration"], "difference", 0, "mcse")
    assert_estimate(sampled["decoupling"], "residual", 0, "mcse")
    score = sampled["instances/fluctuations"]["mean"].sel(score="L")
    assert_mean_zero((score - sampled["instances/overlaps"]["mean"].sel(order=2) / 2).values)

    bounds = sampled["bounds"].to_dataset()
    assert_within((bounds["measured"] - bounds["bound"]).clip(0), bounds["mcse"], INSTANCES / 5)
    sharp = bounds["bound"].sel(inequality=["Var R1 <= 1/N", "(3.6) thermal Var L"])
    np.testing.assert_allclose(sharp, [1 / 6, 0.48887], rtol=1e-4)
    assert bounds["vacuous"].sel(inequality="(3.15) R12, k=1")
    assert not bounds["vacuous"].sel(inequality="(3.6) thermal Var L")


def test_identity_5_2_on_sampled_instances():
    moments = []
    for seed in range(150):
        model = srs.perturb(build(N, seed), **SIDE, random_seed=seed)
        idata = srs.sample_replicas(model, None, 12, 32, 32, random_seed=seed, progressbar=False)
        spins, truth = idata["posterior"]["sigma"].values, read_signal(idata).truth
        overlap, score = spins @ truth / N, SideData(idata, "sigma", truth).scores([])["L"](spins)
        moments.append([overlap.mean(), overlap.var(), score.mean(), np.mean(overlap * score)])
    mean, thermal, score, joint = np.transpose(moments)
    covariance = joint - mean * score + (mean - mean.mean()) * (score - score.mean())
    assert_mean_zero(2 * covariance - (mean - mean.mean()) ** 2 - 2 * thermal)


def test_free_entropy_agrees_with_enumeration(exact):
    result = quick_study(build, N, 60, perturb=SIDE, free_entropy=True)
    information = result["information"].isel(n=0)
    for name, value in {
        "mutual_information": exact.information.mean() / N,
        "v_n": exact.free_entropy.var() / N,
    }.items():
        assert_within(information[name] - value, information[f"{name}_mcse"], 12)
    entropy = result["instances/information"]["free_entropy"].values[0]
    assert_mean_zero(entropy - exact.free_entropy.mean())
    expected = np.sqrt(2128 / S + 4e4 * (information["v_n"] * N / S**2) ** (1 / 3))
    np.testing.assert_allclose(
        result["bounds"]["bound"].sel(inequality="(3.15) R12, k=1"), expected
    )


def test_noise_does_not_bias_the_marginals():
    rng, sites = np.random.default_rng(3), 100_000
    m = rng.normal(0, 0.08, sites)
    spins = np.where(rng.random((601, sites), np.float32) < (1 + m) / 2, np.int8(1), np.int8(-1))
    replicas = as_replicas(spins[1:].reshape(4, -1, sites), truth=spins[0])
    zeta = marginals.zeta(replicas)
    second_moment = (zeta * zeta["magnetization"] ** 2).sum() * 2 / 51 - (2 / 51) ** 2 / 12
    error = 3 * np.sqrt(2 / sites) * m.var()  # the extrapolation at most triples it
    assert_within(second_moment["density"] - m.var(), error, sites)
    assert second_moment["raw_density"] > m.var() + 10 * error
    sums = marginals.calibration(replicas)
    assert_within(sums["observed"] - sums["predicted"], np.sqrt(sums["share"] / sites), sites)
    assert_within(marginals.squared_error(replicas) - np.mean((spins[0] - m) ** 2), 3e-4, sites)


def test_an_alphabet_obeys_the_soft_identities():
    def ternary(n, random_seed):
        prior = pm.DiscreteUniform.dist(-1, 1)
        return srs.models.spiked_wigner(n, 3.0, prior, random_seed=random_seed)

    options = {"powers": [(2,), (1, 1), (2, 2)], "replicas": 8, "draws": 16, "tune": 32}
    result = quick_study(ternary, 10, 60, perturb={"epsilon": 2.0}, **options)
    mean = result["instances/overlaps"]["mean"].values[0]
    scores = result["instances/fluctuations"]["mean"].isel(n=0)
    assert result["summary"]["name"].values.tolist() == ["R1^(2)", "R12", "R12^(2,2)"]
    assert_mean_zero(mean[:, 0] - 2 / 3)
    assert_mean_zero(scores.sel(score="L").values - mean[:, 1] / 2)
    d_term = result["instances/fds"]["d_term"].values.ravel()
    assert_mean_zero(scores.sel(score="L~_1").values - d_term)
    assert_within(result["nishimori"]["difference"], result["nishimori"]["mcse"], 12)


def test_a_continuous_signal_obeys_the_nishimori_identities():
    def uniform(n, random_seed):
        return srs.models.spiked_wigner(n, 18.0, "uniform", random_seed=random_seed)

    result = quick_study(uniform, 10, 30, powers=[(1, 1), (2, 2)], replicas=8, draws=16, tune=64)
    assert_mean_zero(result["instances/nishimori"]["difference"].values[0, :, 0])
    assert_within(result["nishimori"]["difference"], result["nishimori"]["mcse"], 6)


def censored(n, random_seed):
    return srs.models.censored_block_model(n, degree=5, noise=0.2, random_seed=random_seed)


@pytest.mark.parametrize("build", [lambda **where: wigner(**where, snr=2.0), censored])
def test_perturbed_models_concentrate(build):
    result = srs.study(build, [30, 240], 25, cores=1, random_seed=1, progressbar=False)
    decay = result["decay"].sel(order=[2, 3, 4])
    assert (decay["total_var"] + 2 * decay["total_var_mcse"] < 0).all()
    small, large = abs(srs.fds(result, functions="R12", channels=1)["residual"])
    assert large < small


def test_trace_functions_say_what_a_study_lacks(sampled):
    with pytest.raises(ValueError, match="keeps no draws"):
        srs.fds(sampled, channels=2)
    with pytest.raises(ValueError, match="keeps no draws"):
        srs.multioverlaps(sampled)
    assert isinstance(srs.nishimori(sampled, orders=2), xr.Dataset)
