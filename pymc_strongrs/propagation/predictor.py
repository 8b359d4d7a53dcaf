"""A function of a sum over many sites, by generalised AMP (Rangan, 2011)."""

from collections.abc import Callable
from typing import override

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from pymc_strongrs.kernels.messages import BARRED
from pymc_strongrs.propagation.block import (
    Block,
    Unsupported,
    cavities,
    moments,
    parabola,
)
from pymc_strongrs.propagation.quadrature import Quadrature
from pymc_strongrs.propagation.sums import Sums

VANISHING = 1e-8  # of one site's variance
MARGIN = 4  # times a predictor's reach, which its Gaussian approximation may overstep


class Predictor(Block):
    """Rows that each read one long sum, taken to be Gaussian, and at most one site besides.

    ``function`` gives their logarithms from sums of shape (points, values of that site, rows).
    ``owners`` has the shape (rows, sites), and marks that site.
    """

    def __init__(self, sums: Sums, function: Callable, owners: sparse.csr_array) -> None:
        if not (factorised := sums.factorised()):
            raise Unsupported("a long sum weights a site's values differently from row to row")
        self._matrix, self._features = factorised
        self._squares, self._offset, self._owners = self._matrix**2, sums.offset, owners
        self._cases = sums.width if owners.nnz else 1
        # A sum that is known better than to one site's step would hide the rows that a step breaks.
        spans = np.ptp(self._features, axis=1)
        self._finest = self._squares @ spans**2 / (4 * np.diff(sums.members.indptr))
        centre = np.tile(sums.offset + self._matrix @ self._features.mean(axis=1), (self._cases, 1))
        reach = np.broadcast_to(MARGIN * (abs(self._matrix) @ spans), centre.shape)
        self._average = Quadrature(function, centre, np.sqrt(self._squares @ spans**2) / 2, reach)
        if not self._average.possible.any(axis=0).all():
            raise Unsupported("no possible value of a long sum was found, as if it must be exact")

    @override
    def reset(self) -> None:
        self._pull, self._stiffness = np.zeros((2, len(self._offset)))
        self._heard = np.zeros(len(self._features))
        self._to_owners = np.zeros((len(self._offset), self._cases))

    def _tilted(self, beliefs: np.ndarray, least: np.ndarray) -> tuple:
        mean, variance = moments(beliefs, self._features)
        response = self._squares @ variance
        centre = self._offset + self._matrix @ mean - response * self._pull  # less the Onsager term
        spread = np.maximum(response, least)
        logs, first, second = (x.T for x in self._average(centre, np.sqrt(spread)))
        own = (self._owners @ beliefs)[:, : self._cases]
        own[np.diff(self._owners.indptr) == 0, 1:] = -np.inf
        cavity, divergence = cavities(own, self._to_owners)
        normaliser = logsumexp(cavity + logs, axis=1, keepdims=True)
        shares = np.exp(cavity + logs - normaliser)
        first, second = np.sum(shares * first, axis=1), np.sum(shares * second, axis=1)
        evidence = normaliser.sum() + divergence + response @ self._pull**2 / 2
        return mean, first / np.sqrt(spread), (1 - second + first**2) / spread, logs, evidence

    @override
    def update(self, beliefs: np.ndarray, step: float, in_turn: bool) -> np.ndarray:
        mean, pull, stiffness, logs, _ = self._tilted(beliefs, self._finest)
        logs = np.maximum(logs - logs.max(axis=1, keepdims=True), BARRED)
        self._pull += step * (pull - self._pull)
        self._stiffness += step * (stiffness - self._stiffness)
        self._heard += step * (mean - self._heard)
        self._to_owners += step * (logs - self._to_owners)
        centred = self._features - self._heard[:, None]
        sent = parabola(centred, self._pull @ self._matrix, self._stiffness @ self._squares)
        return sent + self._owners.T @ self._to_owners

    @override
    def log_evidence(self, beliefs: np.ndarray) -> float:
        return self._tilted(beliefs, VANISHING * self._finest)[-1]
