"""What is sampled must be the model as written, and what is stored must compute as PyMC's does."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import pymc_strongrs as srs
from pymc_strongrs.sampling import settings
from tests.oracle import assert_chain_means

QUIET = {"random_seed": 1, "progressbar": False}
STEP = {"quiet": True, "compute_convergence_checks": False, "cores": 1, "chains": 1}


def test_bounds_from_data_and_from_parents():
    with pm.Model():
        caught = pm.Poisson("caught", 3, observed=[50, 44])
        first = pm.Binomial("first", caught, 0.5)
        pm.DiscreteUniform("second", first - 2.5, 2 * first)
        posterior = srs.sample_replicas(var_name="second", **QUIET).posterior
    assert_chain_means(posterior["first"].values, [25, 22])
    assert_chain_means(posterior["second"].values, [36, 31.5])


def test_planting_marks_the_support_that_the_new_data_give():
    with pm.Model() as model:
        pm.Binomial("k", pm.Poisson("n", 60, observed=[1, 2]), 0.9)
    planted = srs.plant(model, random_seed=0)
    assert planted["k_support"].get_value()[1] == planted.rvs_to_values[planted["n"]].eval().max()


def poisson_counts(rate=9.0):
    pm.Normal("y", pm.Poisson("k", rate, shape=3), 2, observed=[12, 13, 14])


CUT = {
    "a tail": (poisson_counts, np.arange(14)),
    "the start": (poisson_counts, np.arange(12, 40)),
    "a gap": (lambda: pm.DiscreteUniform("k", -1, 1, shape=3), [-1, 1]),
    "a far peak": (
        lambda: pm.Potential("y", (pm.DiscreteUniform("k", 0, 99) - 49.0) ** 2 / 20),
        range(9),
    ),
    "a tail beside a table": (
        lambda: pm.Potential("y", pt.arange(9.0)[pm.Poisson("k", 2)]),
        range(4),
    ),
    "a tail of a derived law": (
        lambda: pm.CustomDist("k", dist=lambda size: pm.Poisson.dist(9, size=size) + 1),
        range(1, 8),
    ),
    "a fixed total": (lambda: pm.Multinomial("k", 9, [0.1, 0.2, 0.7]), np.arange(6)),
}
ENTRIES = {
    "replicas": lambda alphabet: srs.sample_replicas(alphabet=alphabet, **QUIET),
    "exact": lambda alphabet: srs.exact(alphabet={"k": alphabet}),
    "step": lambda alphabet: srs.SpinMetropolis(alphabet=alphabet),
}


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("name", CUT)
def test_an_alphabet_that_cuts_off_mass_is_refused(name, entry):
    build, alphabet = CUT[name]
    with pm.Model(), pytest.raises(ValueError, match="alphabet of 'k' cuts off"):
        build()
        ENTRIES[entry](alphabet)


def test_an_alphabet_is_watched_beside_other_steps():
    with pm.Model():
        poisson_counts(pm.Gamma("rate", 90, 10))
        pm.sample(20, tune=20, step=srs.SpinMetropolis(alphabet=range(40)), random_seed=1, **STEP)
        with pytest.raises(ValueError, match="cuts off"):
            pm.sample(
                20, tune=20, step=srs.SpinMetropolis(alphabet=range(13)), random_seed=1, **STEP
            )


def test_an_alphabet_that_holds_the_posterior_is_taken():
    with pm.Model():
        poisson_counts()
        draws = srs.sample_replicas(alphabet=np.arange(2, 25), **QUIET).posterior["k"].values
    k = np.arange(80)[:, None]
    law = stats.poisson.pmf(k, 9) * stats.norm.pdf([12, 13, 14], k, 2)
    assert_chain_means(draws, (k * law).sum(axis=0) / law.sum(axis=0))


TABLE = pt.as_tensor([0.0, 1.0, 2.0])
STRAY = {
    "past the end": lambda z: TABLE[z + 2],
    "before the start": lambda z: TABLE[-4 * z],
    "in a rare state": lambda z: TABLE[3 * z[:9].prod()],
    "on an axis of length 1": lambda z: pt.as_tensor([1.0])[z],
    "of a one-hot code": lambda z: pt.extra_ops.to_one_hot(3 * z, 3) @ TABLE,
    "among the sites": lambda z: z[z[0] + 29],
    "that is a constant": lambda z: z[pm.Data("where", [0, 30])],
    "of a scatter": lambda z: pt.zeros(2)[2 * z].inc(1.0) ** 2,
    "in a general term": lambda z: pt.zeros(17)[pt.sort(z).sum()],
}


@pytest.mark.parametrize("name", STRAY)
def test_an_index_out_of_range_is_an_error_that_names_the_term(name):
    with pm.Model(), pytest.raises(IndexError, match="In 'y'"):
        pm.Potential("y", STRAY[name](pm.Bernoulli("z", 0.5, shape=30)))
        srs.sample_replicas(replicas=2, **QUIET)


def test_an_index_that_only_impossible_states_stretch_is_fine():
    with pm.Model():
        low = pm.DiscreteUniform("low", 0, 2)
        pm.Potential("y", TABLE[pm.DiscreteUniform("high", low, low + 2) - low])
        assert srs.exact(var_name="low")["log_evidence"] == pytest.approx(
            np.log(np.exp([0, 1, 2]).mean())
        )


def test_an_index_that_another_step_moves_does_not_wrap():
    with pm.Model():
        z, k = pm.Bernoulli("z", 0.5, shape=4), pm.Poisson("k", 1)
        pm.Potential("y", pt.as_tensor(np.eye(3))[z, k])
        step = srs.SpinMetropolis([z])
    with pytest.raises(IndexError, match="In 'y'"):
        step.step({"z": np.zeros(4, int), "k": np.array(3)})


X = np.where(np.arange(20) == 7, np.nan, np.linspace(1, 2, 20))
WITH_NAN = {
    "behind a switch": lambda z, x: pm.Normal("y", pt.switch(z, x, 0), observed=np.ones(20)),
    "in a scale": lambda z, x: pm.Normal("y", 0, pt.switch(z, x, 1), observed=np.ones(20)),
    "in a rare state": lambda z, x: pm.Potential(
        "y", pt.switch(z[:8].prod() * (1 - z[8]), x[7], 0)
    ),
    "in a predictor": lambda z, x: pm.Poisson("y", 1 + pt.switch(z, x, 0).sum(), observed=3),
    "in a general term": lambda z, x: pm.Potential("y", pt.sort(pt.switch(z, x, 0))),
}


@pytest.mark.parametrize("name", WITH_NAN)
def test_nan_in_data_is_an_error_that_names_them(name):
    with pm.Model(), pytest.raises(ValueError, match="'dose' behind 'y' contain NaN"):
        WITH_NAN[name](pm.Bernoulli("z", 0.5, shape=20), pm.Data("dose", np.ones(20)))
        pm.modelcontext(None)["dose"].set_value(X)
        srs.SpinMetropolis()


def test_nan_that_data_give_by_themselves_is_an_error():
    with pm.Model(), pytest.raises(ValueError, match="'dose' behind 'y'"):
        dose = pm.Data("dose", [1.0, -1.0, 2.0])
        pm.Potential("y", pt.switch(pm.Bernoulli("z", 0.5, shape=3), pt.log(dose), 0))
        srs.exact()


def test_set_data_reaches_a_logp_that_closes_over_the_data():
    with pm.Model():
        pull = pm.Data("pull", 50.0)
        pm.CustomDist("z", logp=lambda z: pull * z, dtype="int64", shape=3)
        step = srs.SpinMetropolis(alphabet=[0, 1])
        for value, expected in [(50.0, 1), (-50.0, 0)]:
            pm.set_data({"pull": value})
            assert (step.step({"z": np.ones(3, int)})[0]["z"] == expected).all()


def test_nan_that_the_model_masks_is_fine():
    with pm.Model():
        z = pm.Bernoulli("z", 0.5, shape=20)
        pm.Potential("y", pt.switch(np.isnan(X), 0, z * X))
        means = srs.exact()["marginals"].sel(value=1)
    np.testing.assert_allclose(means, special.expit(np.nan_to_num(X)))


@pytest.mark.parametrize(
    "term",
    [
        lambda x: pt.log(1 - pt.sigmoid(x)),
        lambda x: -pt.log(1 + pt.exp(x)),
        lambda x: pt.exp(x) / (1 + pt.exp(x)) - x,
        lambda x: pt.log(pt.special.softmax(pt.stack([x, 0]), axis=0))[1],
        lambda x: -pt.log(pt.exp(x) + pt.exp(x - 1)),
        lambda x: pt.log(pt.erfc(pt.sqrt(x))),
    ],
)
def test_a_term_is_stabilised_as_pymc_compiles_it(term):
    with pm.Model() as model:
        pm.Potential("y", term(800.0 + pm.Bernoulli("z", 0.5) * np.float64(1)))
    logp = model.compile_logp()
    expected = np.logaddexp(logp({"z": 0}), logp({"z": 1}))
    assert np.isfinite(expected)
    assert srs.exact(model)["log_evidence"] == pytest.approx(expected)


@pytest.mark.parametrize("step", [None, pm.Metropolis])
def test_arithmetic_on_default_draws_does_not_wrap(step):
    with pm.Model() as model:
        pm.Deterministic("power", pm.Binomial("k", 100, 0.9, shape=2) ** 6)
        trace = srs.sample_replicas(replicas=2, draws=5, tune=9, step=step, cores=1, **QUIET)
    draws = trace.posterior.to_dataset()[["k"]]
    power = pm.compute_deterministics(draws, model=model, progressbar=False)["power"]
    np.testing.assert_array_equal(power, draws["k"].astype(float) ** 6)
    np.testing.assert_array_equal(power, draws["k"] ** 6)


def test_only_a_request_gives_narrow_draws(monkeypatch):
    model = srs.models.spiked_wigner(200, 2.0, random_seed=0)

    def draws(**options):
        trace = srs.sample_replicas(model, draws=4, **options, **QUIET)
        assert trace.control["sigma"].dtype == trace.posterior["sigma"].dtype
        return trace.posterior["sigma"].values

    wide, compact = draws(), draws(compact=True)
    monkeypatch.setattr(settings, "MAX_WIDE_BYTES", 0)
    assert (wide.dtype, compact.dtype, draws().dtype) == (np.int64, np.int8, np.int32)
    np.testing.assert_array_equal(wide, compact)


def test_site_numbers_survive_single_precision():
    with pytensor.config.change_flags(floatX="float32"):
        model = srs.models.censored_block_model(40_000, 2.0, 0.1, random_seed=0)
        model = srs.perturb(model, random_seed=0)
    for name in ("sites", "sigma_exp_site"):
        assert model[name].get_value().min() >= 0
        assert model[name].get_value().max() > 2**15
