"""Parallel tempering, with a ladder of its own for every replica.

Neighbouring temperatures swap in alternating even and odd rounds, and the ladder is tuned until
all swaps are rejected equally often (Syed, Bouchard-Cote, Deligiannidis and Doucet, 2022).
"""

import numpy as np

from pymc_strongrs.core.resources import require_memory
from pymc_strongrs.kernels.alphabets import HARD
from pymc_strongrs.kernels.random import seed_streams
from pymc_strongrs.sampling.plan import Plan
from pymc_strongrs.sampling.starts import start_chains
from pymc_strongrs.sampling.threads import Threads

FIRST_RUNGS = 8
MAX_RUNGS = 256
RUNGS_PER_REJECTION = 2.5  # so that about 40% of swaps are rejected
TUNING_ROUNDS = (8, 8, 16, 16, 32, 48)


class Tempered:
    """Replicas that act like `Chains`, each being the coldest chain of its own ladder.

    Replicas share the temperatures and nothing else, so they stay independent.

    Attributes
    ----------
    ladder : ndarray
        Inverse temperatures from 0, where the sites are independent, to 1.
    round_trips : ndarray
        For each replica, how many states have gone from hottest to coldest and back.
    scores : ndarray of shape (replicas, rungs, 3)
        The scores after the latest sweep, along the ladder.
    """

    def __init__(
        self,
        plan: Plan,
        states: np.ndarray,
        rng: np.random.Generator,
        threads: Threads,
    ) -> None:
        self.plan, self._rng, self._threads = plan, rng, threads
        self._rungs = rungs = None if plan.tempering is True else plan.tempering
        self._replicas, self.tuning = len(states), False
        ladder = np.linspace(0, 1, rungs or FIRST_RUNGS)
        self._start(ladder, np.repeat(states, len(ladder), axis=0))

    def __len__(self) -> int:
        return self._replicas

    def _start(self, ladder: np.ndarray, states: np.ndarray) -> None:
        require_memory(12 * states.size, "Tempering", "Use fewer replicas or temperatures.")
        streams = seed_streams(self._rng, len(states))
        self._chains = start_chains(self.plan, states, streams, self._threads)
        self._at_rung = np.arange(len(states)).reshape(len(self), len(ladder))
        self._heading = np.zeros(len(states), np.int8)  # 1 after the hottest, 2 after the coldest
        self.round_trips = np.zeros(len(self), np.int64)
        self._set_ladder(ladder)

    def _set_ladder(self, ladder: np.ndarray) -> None:
        self.ladder, self._rounds, self._rejection = ladder, 0, np.zeros(len(ladder) - 1)
        self._steps = np.diff(ladder), np.diff(np.append(-np.log1p(-ladder[:-1]), HARD))

    @property
    def rejection(self) -> np.ndarray:
        """The share of swaps rejected between each pair of rungs, since the ladder was set."""
        return self._rejection / max(self._rounds, 1)

    def log_ratios(self) -> tuple[np.ndarray, np.ndarray]:
        """Return ln(colder weight / hotter weight) for each pair of rungs, at either's state."""
        hotter, colder = (
            scores[..., 1] * self._steps[0] - scores[..., 2] * self._steps[1]
            for scores in (self.scores[:, :-1], self.scores[:, 1:])
        )
        return hotter, colder

    def _round(self) -> None:
        """Sweep every chain once, then offer swaps."""
        at_rung = self._at_rung
        self._chains.beta[at_rung], self._chains.tuning = self.ladder, self.tuning
        latest = self._chains.advance(1)[:, 0]
        self.scores = latest[at_rung]
        acceptance = np.exp(np.minimum(np.subtract(*self.log_ratios()), 0))
        self._rejection += 1 - acceptance.mean(axis=0)
        parity = self._rounds % 2
        offered = acceptance[:, parity::2]
        replica, pair = np.nonzero(self._rng.random(offered.shape) < offered)
        hot = 2 * pair + parity
        at_rung[replica, hot], at_rung[replica, hot + 1] = (
            at_rung[replica, hot + 1],
            at_rung[replica, hot],
        )
        self.scores = latest[at_rung]
        self._rounds += 1

        hottest, coldest = at_rung[:, 0], at_rung[:, -1]
        self.round_trips += self._heading[hottest] == 2
        self._heading[hottest] = 1
        self._heading[coldest] = 2 * (self._heading[coldest] > 0)

    def retune(self) -> None:
        """Space the ladder by the rejections since the last call, adding rungs if it needs them."""
        if not self._rounds:
            return
        barrier = np.append(0, np.cumsum(self.rejection + 1e-3))
        rungs = len(self.ladder)
        wanted = int(np.clip(np.ceil(RUNGS_PER_REJECTION * barrier[-1]) + 1, 3, MAX_RUNGS))
        if self._rungs is None and not 0.85 * wanted <= rungs <= 1.5 * wanted:
            rungs = wanted
        ladder = np.interp(np.linspace(0, barrier[-1], rungs), barrier, self.ladder)
        if rungs == len(self.ladder):
            self._set_ladder(ladder)
        else:
            nearest = np.minimum(np.searchsorted(self.ladder, ladder), len(self.ladder) - 1)
            self._start(ladder, self._chains.states(self._at_rung[:, nearest].ravel()))

    def advance(
        self, sweeps: int, count: int = 1, draws: np.ndarray | None = None, first: int = 0
    ) -> np.ndarray:
        """Do as `Chains.advance`, with one round of swaps after every sweep."""
        scores = np.empty((len(self), count, 3))
        for draw in range(count):
            for _ in range(sweeps):
                self._round()
            scores[:, draw] = self.scores[:, -1]
            if draws is not None:
                draws[:, first + draw] = self._chains.states(self._at_rung[:, -1])
        return scores
