"""SpinMetropolis against PyMC's default step, on models with continuous parameters."""

import time

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.sampling.mcmc import assign_step_methods

import pymc_strongrs as srs
from tests.benchmarks.timing import report, sample_quietly

rng = np.random.default_rng(7)


def mixture(n=10_000):
    y = rng.normal(np.array([-3.0, 0, 3])[rng.integers(3, size=n)])
    with pm.Model() as model:
        mu, sd = pm.Normal("mu", [-3, 0, 3], 1), pm.HalfNormal("sd", shape=3)
        z = pm.Categorical("z", pm.Dirichlet("w", np.ones(3)), shape=n)
        pm.Normal("y", mu[z], sd[z], observed=y)
    return model, "mu"


def lattice(side=100):
    y = rng.normal(np.sign(np.sin(np.arange(side) / 7))[:, None], 1.5, (side, side))
    with pm.Model() as model:
        s = 2 * pm.Bernoulli("z", 0.5, shape=(side, side)) - 1
        pm.Potential("smooth", 0.4 * s * (pt.roll(s, 1, 0) + pt.roll(s, 1, 1)))
        pm.Normal("y", s, pm.HalfNormal("sd", 2), observed=y)
    return model, "sd"


def selection(logistic, rows=1_000, predictors=500):
    design = rng.normal(size=(rows, predictors))
    signal = design[:, :10] @ rng.choice([-1.0, 1.0], 10)
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.02, shape=predictors)
        mean = pm.Normal("alpha") + design @ (z * pm.Normal("beta", shape=predictors))
        if logistic:
            pm.Bernoulli("y", logit_p=mean, observed=signal > rng.logistic(size=rows))
        else:
            pm.Normal("y", mean, pm.HalfNormal("sd", 2), observed=rng.normal(signal))
    return model, "alpha"


def general(n):
    with pm.Model() as model:
        level = pt.cumprod(1 + pm.Bernoulli("z", 0.1, shape=n) * pm.Normal("jump") / n)
        pm.Normal("y", level, observed=rng.normal(np.ones(n)))
    return model, "jump"


CASES = {
    "Mixture, 10,000 labels": mixture,
    "Lattice, 100 x 100": lattice,
    "Gaussian selection, 1,000 x 500": lambda: selection(False),
    "Logistic selection, 1,000 x 500": lambda: selection(True),
    "General route, 30 sites": lambda: general(30),
    "General route, 1,000 sites": lambda: general(1_000),
}


def default_step(model):
    [kind] = (k for k, chosen in assign_step_methods(model)[1].items() if chosen[0].name == "z")
    return kind([model["z"]], model=model)


def timed_run(model, step, watched, draws):
    """Sample beside NUTS. Return seconds per sweep, with the refresh, and ESS per second."""
    sweep, times = step.step, []

    def timed(point):
        started = time.perf_counter()
        result = sweep(point)
        times.append(time.perf_counter() - started)
        return result

    step.step = timed
    trace = sample_quietly(model, step=step, tune=draws, draws=draws)
    return np.median(times), ess_per_second(trace, watched)


def ess_per_second(trace, name):
    return float(az.ess(trace, var_names=name)[name].min()) / trace.posterior.attrs["sampling_time"]


def against_default(slow_draws):
    for name, build in CASES.items():
        model, watched = build()
        fast = timed_run(model, srs.SpinMetropolis([model["z"]], model=model), watched, 500)
        draws = 500 if "General" in name else slow_draws
        slow = timed_run(model, default_step(model), watched, draws)
        yield name, fast[0] * 1e3, slow[0] * 1e3, slow[0] / fast[0], watched, fast[1], slow[1]


def against_marginalisation():
    from pymc_extras import marginalize

    model, watched = mixture()
    step = srs.SpinMetropolis([model["z"]], model=model)
    ours = timed_run(model, step, watched, 1000)[1]
    trace = sample_quietly(marginalize(model, ["z"]), tune=1000, draws=1000, nuts_sampler="pymc")
    yield "Mixture, 10,000 labels", ours, ess_per_second(trace, watched)


def main(slow_draws=60):
    header = ["Model", "ms per sweep", "Default step", "Ratio", "ESS of", "ESS/s", "Default step"]
    report("Beside NUTS, in one pm.sample chain", header, against_default(slow_draws))
    report("ESS/s of mu", ["Model", "SpinMetropolis", "Marginalised"], against_marginalisation())
