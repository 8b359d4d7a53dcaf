"""Small posteriors known exactly, and traces drawn from them. Independent of the package."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import xarray as xr
from scipy.integrate import quad_vec


def make_trace(draws, truth=None, support=None, **constants):
    """Lay out draws of the signal "x" as docs/trace-format.md says."""
    sites = [f"site_{axis}" for axis in range(draws.ndim - 2)]
    coords = {"chain": np.arange(draws.shape[0]), "draw": np.arange(draws.shape[1])}
    posterior = xr.Dataset({"x": (("chain", "draw", *sites), draws)}, coords=coords)
    constant_data = xr.Dataset()
    for suffix, value in {"true": truth, "support": support, **constants}.items():
        if value is not None:
            value = np.asarray(value)
            dims = [f"x_{suffix}_dim_{axis}" for axis in range(value.ndim)]
            constant_data[f"x_{suffix}"] = (dims, value)
    return xr.DataTree.from_dict({"posterior": posterior, "constant_data": constant_data})


@dataclass
class Posterior:
    states: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def glass(cls, n_sites=8, field=0.5, coupling=1.0, values=(-1, 1), seed=0):
        rng = np.random.default_rng(seed)
        states = np.array(list(product(values, repeat=n_sites)))
        couplings = np.triu(rng.normal(size=(n_sites, n_sites)), 1) * coupling / np.sqrt(n_sites)
        fields = field * rng.normal(1, 1, n_sites)
        weights = np.exp(((states @ couplings) * states).sum(axis=1) + states @ fields)
        states = states.astype(np.int8) if states.dtype.kind == "i" else states
        return cls(states, weights / weights.sum())

    def draw(self, rng, size=None):
        return self.states[rng.choice(len(self.states), size, p=self.probabilities)]

    def chains(self, rng, n_chains, n_draws, stay=0.0):
        """Stationary chains with autocorrelation stay**lag."""
        fresh = self.draw(rng, (n_chains, n_draws))
        renewals = np.where(rng.random((n_chains, n_draws)) < stay, 0, np.arange(n_draws))
        return fresh[np.arange(n_chains)[:, None], np.maximum.accumulate(renewals, axis=1)]

    def multioverlap(self, powers):
        """Give the mean and the variance."""
        first = second = 1.0
        for power in powers:
            raised = self.states.astype(float) ** power
            first = first * (self.probabilities @ raised)
            second = second * ((raised.T * self.probabilities) @ raised)
        return first.mean(), second.mean() - first.mean() ** 2

    def fds(self, order, with_signal, truth, strength, polynomial=(0, 1)):
        """Give lhs, <f> and the d-term for a multioverlap f, straight from (3.14) and (3.15)."""
        states = self.states.astype(float)
        response = np.polynomial.Polynomial(polynomial)
        factor = truth if with_signal else np.ones(len(truth))

        def at_noise(xi):
            y = xi / (1 + strength * response(truth))
            theta = np.log1p(strength * response(states)) - strength * y * response(states)
            d = y * response(states) / (1 + strength * response(truth))
            tilted = self.probabilities[:, None] * np.exp(theta)
            tilted /= tilted.sum(axis=0)
            lhs = ((tilted * d).T @ states) * (tilted.T @ states) ** (order - 1) * factor
            return np.exp(-xi) * np.array([lhs.mean(), (tilted * d).sum(axis=0).mean()])

        lhs, d_term = quad_vec(at_noise, 0, 40, epsabs=1e-8, epsrel=1e-8)[0]
        return lhs, ((self.probabilities @ states) ** order * factor).mean(), d_term
