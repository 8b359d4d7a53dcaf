"""Effective samples per second on the uniform-prior Wigner model, against nutpie."""

import time

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.backends.arviz import find_constants, find_observations
from scipy import sparse

import pymc_strongrs as srs
from tests.benchmarks.timing import report

SNR = 18.0
QUANTITIES = ["Overlap with the truth", "The same, chain by chain", "Median site, signs aligned"]


def by_hand(model, n):
    """Write the same posterior with one matrix product, and the side data as polynomials."""
    data = find_constants(model) | find_observations(model)
    upper = sparse.coo_array((data["y"], tuple(data["sites"])), shape=(n, n)).toarray()
    couplings = np.sqrt(SNR / n) * (upper + upper.T)
    snr = data["sigma_gauss_lambda"] * data["sigma_epsilon"]
    series = np.zeros((2 * len(snr) + 1, n))
    series[1 : len(snr) + 1] = np.sqrt(snr)[:, None] * data["sigma_gauss"]
    series[2::2] -= snr[:, None] / 2
    rates = (data["sigma_exp_lambda"][:, None] * data["sigma_exp_polynomial"])[
        data["sigma_exp_channel"]
    ].T

    def horner(coefficients, x):
        total = coefficients[-1]
        for coefficient in coefficients[-2::-1]:
            total = total * x + coefficient
        return total

    with pm.Model() as written:
        x = pm.Uniform("sigma", -1, 1, shape=n)
        # The matrix is symmetric, so the gradient can reuse the product.
        field = pytensor.gradient.disconnected_grad(couplings @ x)
        quadratic = x @ field - pytensor.gradient.disconnected_grad(x @ field) / 2
        quartic = SNR / (4 * n) * ((x @ x) ** 2 - (x**4).sum())
        rate = 1 + horner(rates, x[data["sigma_exp_site"]])
        side = horner(series, x).sum() + (pt.log(rate) - rate * data["sigma_exp"]).sum()
        pm.Potential("y", quadratic - quartic + side)
    return written


def efficiency(draws, seconds, truth):
    """Return ESS per second of the overlap with the truth, and two that forgive a mirror state."""
    overlap = (draws * truth).mean(axis=-1)
    sites = az.ess(
        np.moveaxis(draws * np.sign(overlap)[..., None], -1, 0)[:50], chain_axis=1, draw_axis=2
    )
    within_chains = az.ess(overlap[:, None], chain_axis=1, draw_axis=2).sum()
    return np.array([az.ess(overlap), within_chains, np.median(sites)]) / seconds


def rows():
    import nutpie

    for n in (200, 1_000):
        planted = srs.models.spiked_wigner(n, SNR, "uniform", random_seed=n)
        model, truth = srs.perturb(planted, random_seed=n), planted["sigma_true"].get_value()
        options = {"cores": 1, "random_seed": 1, "progressbar": False}
        srs.sample_replicas(model, tune=1, draws=1, **options)
        trace = srs.sample_replicas(model, **options).posterior
        ours = efficiency(trace["sigma"].values, trace.attrs["sampling_time"], truth)

        compiled = nutpie.compile_pymc_model(by_hand(model, n))
        started = time.perf_counter()
        trace = nutpie.sample(compiled, chains=4, cores=1, seed=1, progress_bar=False).posterior
        theirs = efficiency(trace["sigma"].values, time.perf_counter() - started, truth)
        for row in zip(QUANTITIES, ours, theirs, ours / theirs, strict=True):
            yield n, *row


def main():
    header = ["N", "Quantity", "sample_replicas", "nutpie", "Ratio"]
    report("ESS/s on one core, warm-up included and compilation not", header, rows())
