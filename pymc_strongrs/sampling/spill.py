"""Refuse an ``alphabet=`` that cuts off part of the posterior."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.graph import Variable

from pymc_strongrs.core.bounds import Range
from pymc_strongrs.core.evaluate import evaluate
from pymc_strongrs.core.structure import is_user_defined
from pymc_strongrs.core.variables import MAX_LEVELS, is_discrete, range_of, support_of
from pymc_strongrs.graph.factor_graph import Point
from pymc_strongrs.kernels.random import seed_streams
from pymc_strongrs.lowering.lower import lower
from pymc_strongrs.sampling.chains import state_dtype
from pymc_strongrs.sampling.planner import Planner
from pymc_strongrs.sampling.starts import draw_starts, start_chains
from pymc_strongrs.sampling.threads import Threads

MIN_MARGIN = 16  # values beyond each end of an alphabet, where the support has no end
MAX_SHARE = 0.002  # of a site's posterior that may be cut off
MIN_COUNT = 10  # draws outside the alphabet, over and above that share, to be sure of it
PRIOR_DRAWS = 32
CHAINS, WARM_UP, DRAWS = 16, 128, 128


def _keeps_to(rv: Variable, alphabet: np.ndarray) -> bool:
    rng = np.random.default_rng(0)
    try:
        return all(np.isin(evaluate([rv], rng=rng)[0], alphabet).all() for _ in range(PRIOR_DRAWS))
    except NotImplementedError:
        return True


def _widened(model: pm.Model, rv: Variable, alphabet: np.ndarray) -> np.ndarray:
    """Return an alphabet with the other values that the variable's distribution allows nearby.

    The alphabet is itself the support of a continuous variable, and of a user's log-density that
    rules nothing out and whose draws, if it has any, keep to the alphabet.
    """
    found = range_of(model, rv)
    if not is_discrete(rv) or (
        found == Range() and is_user_defined(rv) and _keeps_to(rv, alphabet)
    ):
        return alphabet
    margin = min(max(MIN_MARGIN, np.ptp(alphabet)), (MAX_LEVELS - 1 - np.ptp(alphabet)) // 2)
    near = np.arange(
        max(found.low, alphabet[0] - margin), min(found.high, alphabet[-1] + margin) + 1
    )
    support = support_of(model, rv)
    wider = np.union1d(alphabet, support.values if support else near).astype(rv.dtype)
    return wider if len(wider) <= MAX_LEVELS else alphabet


class Spill:
    """Counts how often chains that are free to leave the given alphabets do so."""

    def __init__(
        self, model: pm.Model, variables: Sequence[Variable], alphabets: Mapping[str, ArrayLike]
    ) -> None:
        self._model, self._variables, self._rng = model, variables, np.random.default_rng(0)
        self._given = {
            rv.name: np.unique(alphabets[rv.name]) for rv in variables if rv.name in alphabets
        }
        self._wider = {name: _widened(model, model[name], x) for name, x in self._given.items()}
        self._outside: dict[str, Any] = dict.fromkeys(self._given, 0)
        self._draws = 0

    def check(self, point: Point | None = None) -> None:
        """Run such chains, and raise if they have left too often.

        With a ``point`` a few start there; without, many start from the prior.
        """
        if all(len(self._wider[name]) == len(own) for name, own in self._given.items()):
            return
        try:
            graph = lower(self._model, self._variables, point, self._wider)
            starts = draw_starts(graph, self._rng, [None] * (CHAINS if point is None else 1))
            for latent in graph.latents if point else ():
                starts[:, latent.span] = latent.states((point or {})[latent.name])
            streams = seed_streams(self._rng, len(starts))
            chains = start_chains(Planner(graph).by_structure(), starts, streams, Threads(1))
            feasible = ~chains.anneal_until_feasible()
            chains.advance(0 if point else WARM_UP)
            states: np.ndarray = np.empty((len(starts), DRAWS, starts.shape[1]), state_dtype(graph))
            chains.advance(1, DRAWS, states)
        except IndexError:  # the model has no log-density that far out, so come half way back
            for name, own in self._given.items():
                distance = np.abs(self._wider[name][:, None] - own).min(axis=1)
                self._wider[name] = self._wider[name][distance <= distance.max() // 2]
            self.check(point)
            return
        self._draws += feasible.sum() * DRAWS
        for latent in graph.latents:
            if (name := latent.name) in self._given:
                values = latent.values(states[feasible])
                outside = ~np.isin(values, self._given[name])
                self._outside[name] += outside.sum(axis=(0, 1))
                if (
                    outside.any()
                    and np.max(self._outside[name]) > MIN_COUNT + MAX_SHARE * self._draws
                ):
                    raise ValueError(
                        f"The alphabet of {name!r} cuts off part of the posterior: some site lies "
                        f"outside it {np.max(self._outside[name]) / self._draws:.1%} of the time, "
                        f"at values from {values[outside].min()} to {values[outside].max()}. Widen "
                        "the alphabet or, if you mean to cut the prior, use pm.Truncated."
                    )
