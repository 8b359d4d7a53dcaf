"""Sound and broken inferences, each as a function from a size and a seed to a trace."""

import warnings

import numpy as np
import pymc as pm

import pymc_strongrs as srs


def sample(model, seed, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The chains still disagreed|.* replicas found no state")
        return srs.sample_replicas(model, cores=1, random_seed=seed, progressbar=False, **options)


def wigner_model(n, seed, snr=2.0, perturbed=True):
    model = srs.models.spiked_wigner(n, snr, random_seed=seed)
    return srs.perturb(model, random_seed=seed) if perturbed else model


def wigner(n, seed):
    return sample(wigner_model(n, seed), seed)


def censored(n, seed):
    model = srs.models.censored_block_model(n, degree=5, noise=0.2, random_seed=seed)
    return sample(srs.perturb(model, random_seed=seed), seed)


def unperturbed(n, seed):
    return sample(wigner_model(n, seed, perturbed=False), seed)


def aligned(n, seed):
    return srs.align(unperturbed(n, seed))


def wishart(n, seed):
    return srs.align(sample(srs.models.spiked_wishart(n, snr=3.0, random_seed=seed), seed))


def mixture(n, seed, distance=4.0):
    data = np.random.default_rng(seed).normal(distance * (np.arange(n) % 3 == 0))
    with pm.Model():
        z = pm.Bernoulli("z", pm.Beta("weight", 2, 2), shape=n)
        means = pm.Normal("means", distance / 2, distance, shape=2)
        pm.Normal("y", pm.Deterministic("fitted", means[z]), 1, observed=data)
        idata = pm.sample(
            300, tune=200, step=srs.SpinMetropolis([z]), chains=4, cores=1, random_seed=seed,
            quiet=True, compute_convergence_checks=False,
        )  # fmt: skip
    return srs.align(idata)


def separated_mixture(n, seed):
    return mixture(n, seed, distance=8.0)


def mismatched(n, seed, perturbed=True):
    model = wigner_model(n, seed, 1.5, perturbed)
    pm.set_data({"snr": 6.0}, model=model)
    return sample(model, seed)


def mismatched_unperturbed(n, seed):
    return mismatched(n, seed, perturbed=False)


def glass(n, seed):
    couplings = np.triu(np.random.default_rng(seed).normal(size=(n, n)), 1) / np.sqrt(n)
    with pm.Model() as model:
        sigma = srs.Spin("sigma", shape=n)
        pm.Potential("energy", sigma @ couplings @ sigma / 0.4)
    return sample(model, seed)


def five_draws(n, seed):
    return sample(wigner_model(n, seed), seed, tune=0, draws=5, sweeps=1)


def five_warmup_sweeps(n, seed):
    return sample(wigner_model(n, seed), seed, tune=5, draws=10, sweeps=1)


def tensor(n, seed):
    return sample(srs.models.spiked_tensor(n, snr=9.0, random_seed=seed), seed)


def wigner_study(sizes, seed, instances=30, snr=2.0, fitted_snr=None, **options):
    def build(n, random_seed):
        model = srs.models.spiked_wigner(n, snr, random_seed=random_seed)
        pm.set_data({"snr": fitted_snr or snr}, model=model)
        return model

    return run_study(build, sizes, seed, instances, **options)


def censored_study(sizes, seed, instances=30):
    def build(n, random_seed):
        return srs.models.censored_block_model(n, degree=5, noise=0.2, random_seed=random_seed)

    return run_study(build, sizes, seed, instances)


def run_study(build, sizes, seed, instances, **options):
    return srs.study(
        build, sizes, instances, cores=1, random_seed=seed, progressbar=False, **options
    )
