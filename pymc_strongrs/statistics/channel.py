"""One more exponential observation at a site, as in (3.14) and Theorem 4.1.

Write e = exp(-lambda y P) and w = exp(theta) = (1 + lambda P) e, as functions of a spin. On
changing variable from xi to y, the mean over xi of d F becomes the integral of
exp(-y) y e(signal) P(replica 1) F, so all sites share the same Gauss-Laguerre nodes.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.special import roots_genlaguerre

from pymc_strongrs.core.channels import exponential_rate, polynomial_at
from pymc_strongrs.statistics.replicas import Replicas


@cache
def _laguerre_rule(n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Give nodes and weights for the measure y exp(-y) dy."""
    return roots_genlaguerre(n_nodes, 1)


@dataclass(frozen=True)
class Channel:
    """An exponential channel of rate 1 + lambda P(spin), (2.15) and (2.39).

    Attributes
    ----------
    strength : float
        Its lambda.
    polynomial : tuple of float
        The coefficients of P, constant first.
    """

    strength: float
    polynomial: tuple[float, ...] = (0.0, 1.0)

    @cached_property
    def amplitude(self) -> float:
        """The largest size of lambda P."""
        return float(np.abs(self.strength * self.response(np.linspace(-1, 1, 65))).max())

    @cached_property
    def rule(self) -> tuple[np.ndarray, np.ndarray]:
        """Quadrature nodes and weights. A weak channel has a smooth integrand and needs few."""
        if not self.amplitude < 1:
            raise ValueError(f"The rate 1 + lambda P must stay between 0 and 2, unlike in {self}.")
        return _laguerre_rule(int(np.ceil(3 + 16 * self.amplitude / (1 - self.amplitude))))

    def response(self, spins: np.ndarray) -> np.ndarray:
        """Evaluate P."""
        return polynomial_at(np.array(self.polynomial, float), spins)

    def rate(self, response: np.ndarray) -> np.ndarray:
        """Evaluate the rate, given P."""
        return exponential_rate(self.strength, response)

    def decay(self, response: np.ndarray) -> np.ndarray:
        """Evaluate e at each node, along a new first axis."""
        exponent = np.multiply.outer(-self.strength * self.rule[0], response)
        return np.exp(exponent, out=exponent)

    def moments(self, spins: np.ndarray) -> np.ndarray:
        """Evaluate e, w, P w and then each times the spin, of shape (6, node, ...)."""
        response = self.response(spins)
        rate = self.rate(response)
        factors = np.array([np.ones_like(rate), rate, rate * response])
        return np.concatenate([factors, factors * spins])[:, None] * self.decay(response)


class Tilt:
    """A channel's reweighting of the posterior at every site.

    Without a truth, one more replica stands in for the signal, as in (3.49).

    Attributes
    ----------
    d_term : float
        The mean over sites and xi of <d w> / <w>, the second factor on the right of (3.15).
    site_d_terms : ndarray of shape (site,)
        The same at each site, without the correction for bias.
    """

    def __init__(self, replicas: Replicas, channel: Channel):
        self.channel = channel
        self._weights = channel.rule[1][:, None]
        self._holds_out = replicas.truth is None
        if replicas.truth is not None:
            self._weights = self._weights * channel.decay(channel.response(replicas.truth))

        split = replicas.n_chains // 2
        share = split / replicas.n_chains
        first = replicas.site_means(channel.moments, range(split))
        second = replicas.site_means(channel.moments, range(split, replicas.n_chains))
        self._means = share * first + (1 - share) * second
        # A ratio of means is biased by 1 / draws at every site, and averaging over sites does
        # not shrink that as it shrinks the noise. Each half has twice the bias (Quenouille).
        halves = share * self._ratio(first) + (1 - share) * self._ratio(second)
        self.site_d_terms = self._ratio(self._means)
        self.d_term = float((2 * self.site_d_terms - halves).mean())

    def _ratio(self, means: np.ndarray) -> np.ndarray:
        decay, norm, response = means[:3]
        weights = self._weights * decay if self._holds_out else self._weights
        return (weights * response / norm).sum(axis=0)

    def own_site_mean(self, order: int, with_held_out: bool) -> np.ndarray:
        """Give the mean of `integrand` times the product of the replicas' spins at its site."""
        decay, norm, _, spin_decay, spin, spin_response = self._means
        weights = self._weights
        if self._holds_out:
            weights = weights * (spin_decay if with_held_out else decay)
        return (weights * spin_response / norm * (spin / norm) ** (order - 1)).sum(axis=0)

    def sensitivity(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Give how fast the slope of `integrand` in the spin changes with the site's mean.

        This is exact for one replica of a two-valued signal, and a linear fit otherwise.
        """
        decay, norm, response, _, spin, spin_response = self._means
        weights = self._weights * decay if self._holds_out else self._weights
        scale = norm * np.maximum(variance, 1e-9)
        slopes = (spin_response - mean * response) / scale * (spin - mean * norm) / scale
        return (weights * slopes).sum(axis=0)

    def integrand(self, spins: np.ndarray) -> np.ndarray:
        """Give at each site the mean over xi of d^1 w^1 ... w^n / <w>^n.

        ``spins`` has shape (replica, sample, site), with any held-out replica last.
        """
        response = self.channel.response(spins)
        order = len(spins) - self._holds_out
        rates = self.channel.rate(response[:order]).prod(axis=0)
        weights = self._weights / self._means[1] ** order
        return response[0] * rates * _integrate(weights, self.channel.decay(response.sum(axis=0)))

    def influence(self, spins: np.ndarray) -> np.ndarray:
        """Give the first-order effect on `d_term` of a draw, of shape (1, sample, site)."""
        mean_decay, norm, mean_response = self._means[:3]
        tilted = mean_response / norm
        weights = self._weights * mean_decay / norm if self._holds_out else self._weights / norm
        response = self.channel.response(spins[0])
        decay = self.channel.decay(response)
        effect = response * _integrate(weights, decay) - _integrate(weights * tilted, decay)
        effect *= self.channel.rate(response)
        return effect + _integrate(self._weights * tilted, decay) if self._holds_out else effect


def _integrate(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sum weights (node, site) times values (node, sample, site) over the nodes."""
    if values.shape[-1] == 1:
        return values[..., 0].T @ weights
    return np.einsum("qi,qsi->si", weights, values)
