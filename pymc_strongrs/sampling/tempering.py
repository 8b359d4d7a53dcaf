"""Parallel tempering, with a ladder of its own for every replica.

Neighbouring temperatures swap in alternating even and odd rounds, and the ladder is tuned until
all swaps are rejected equally often (Syed, Bouchard-Cote, Deligiannidis and Doucet, 2022).
"""

import functools

import numpy as np

from pymc_strongrs.core.resources import require_memory
from pymc_strongrs.kernels.alphabets import HARD
from pymc_strongrs.kernels.ladder import Ladders, run_rounds
from pymc_strongrs.kernels.random import seed_streams
from pymc_strongrs.sampling.chains import Chains, KernelChains
from pymc_strongrs.sampling.plan import Plan
from pymc_strongrs.sampling.starts import start_chains
from pymc_strongrs.sampling.threads import Threads

FIRST_RUNGS = 8
MAX_RUNGS = 256
RUNGS_PER_REJECTION = 2.0  # so that about half of the swaps are rejected
TUNING_ROUNDS = (8, 8, 16, 16, 32, 48)
TOGETHER = 4  # replicas in one task; with a multiple of as many rungs they fill their lanes


class _Block:
    """The ladders of a few replicas, which one thread runs."""

    def __init__(self, chains: Chains, streams: np.ndarray) -> None:
        at_rung = np.arange(len(chains)).reshape(len(streams), -1)
        self.chains, self.ladders = (
            chains,
            Ladders(
                chains.beta,
                np.zeros((len(chains), 1, 3)),
                np.zeros(len(chains), np.int8),
                at_rung,
                streams,
                np.zeros(len(streams), np.int64),
                np.zeros(at_rung[:, 1:].shape),
            ),
        )
        is_compiled = isinstance(chains, KernelChains)
        self._sweeps = chains.boxed_sweeps(self.ladders.scores) if is_compiled else None  # type: ignore[attr-defined]

    def run(self, steps: np.ndarray, first: int, rounds: int) -> None:
        if self._sweeps is not None:
            run_rounds(self._sweeps, self.ladders, steps, first, rounds)
            self.chains.raise_fault()
            return
        for number in range(first, first + rounds):
            self.ladders.scores[:] = self.chains.advance(1)
            run_rounds(np.zeros((0, 2), np.intp), self.ladders, steps, number, 1)

    def states(self, rungs: np.ndarray) -> np.ndarray:
        return self.chains.states(self.ladders.at_rung[:, rungs].ravel())


class Tempered:
    """Replicas that act like `Chains`, each being the coldest chain of its own ladder.

    Replicas share the temperatures and nothing else, so they stay independent.

    Attributes
    ----------
    ladder : ndarray
        Inverse temperatures from 0, where the sites are independent, to 1.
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
        require_memory(16 * states.size, "Tempering", "Use fewer replicas or temperatures.")
        # Chains on candidates share the plan's arrays, and share out their own work.
        is_whole = self.plan.graph.batch > 1
        size, self._blocks = len(states) if is_whole else TOGETHER * len(ladder), []
        for own in np.split(states, range(size, len(states), size)):
            threads = self._threads if is_whole else Threads(1)
            chains = start_chains(self.plan, own, seed_streams(self._rng, len(own)), threads)
            self._blocks.append(_Block(chains, seed_streams(self._rng, len(own) // len(ladder))))
        self._set_ladder(ladder)

    def _set_ladder(self, ladder: np.ndarray) -> None:
        # Chains hold beta in single precision, and only the last may be 1.
        below = np.minimum(ladder[:-1].astype(np.float32), np.nextafter(np.float32(1), 0))
        self.ladder, self._rounds = np.append(below.astype(float), 1), 0
        self._steps = np.diff([self.ladder, np.append(-np.log1p(-self.ladder[:-1]), HARD)])
        for block in self._blocks:
            block.ladders.beta[block.ladders.at_rung], block.ladders.rejections[:] = self.ladder, 0

    @property
    def scores(self) -> np.ndarray:
        """The scores after the latest sweep, of shape (replicas, rungs, 3)."""
        return np.concatenate([x.ladders.scores[x.ladders.at_rung, 0] for x in self._blocks])

    @property
    def round_trips(self) -> np.ndarray:
        """For each replica, how many states have gone from hottest to coldest and back."""
        return np.concatenate([block.ladders.round_trips for block in self._blocks])

    def forget_round_trips(self) -> None:
        """Count round trips from now on."""
        for block in self._blocks:
            block.ladders.round_trips[:] = 0

    @property
    def rejection(self) -> np.ndarray:
        """The share of swaps rejected between each pair of rungs, since the ladder was set."""
        rejections = np.concatenate([block.ladders.rejections for block in self._blocks])
        return rejections.mean(axis=0) / max(self._rounds, 1)

    def log_ratios(self) -> np.ndarray:
        """Return ln(colder weight / hotter weight) for each pair of rungs, at either's state."""
        scores = self.scores
        ends = np.array([scores[:, :-1], scores[:, 1:]])
        return ends[..., 1] * self._steps[0] - ends[..., 2] * self._steps[1]

    def _states(self, rungs: np.ndarray) -> np.ndarray:
        return np.concatenate([block.states(rungs) for block in self._blocks])

    def retune(self) -> None:
        """Space the ladder by the rejections since the last call, adding rungs if it needs them."""
        if not self._rounds:
            return
        barrier = np.append(0, np.cumsum(self.rejection + 1e-3))
        rungs, wanted = len(self.ladder), RUNGS_PER_REJECTION * barrier[-1] + 1
        wanted = min(TOGETHER * int(np.ceil(wanted / TOGETHER)), MAX_RUNGS)
        if self._rungs is None and not 0.9 * wanted <= rungs <= 1.4 * wanted:
            rungs = wanted
        ladder = np.interp(np.linspace(0, barrier[-1], rungs), barrier, self.ladder)
        if rungs == len(self.ladder):
            self._set_ladder(ladder)
        else:
            nearest = np.minimum(np.searchsorted(self.ladder, ladder), len(self.ladder) - 1)
            self._start(ladder, self._states(nearest))

    def advance(
        self, sweeps: int, count: int = 1, draws: np.ndarray | None = None, first: int = 0
    ) -> np.ndarray:
        """Do as `Chains.advance`, with one round of swaps after every sweep."""
        scores = np.empty((len(self), count, 3))

        def run(block: _Block, own: slice) -> None:
            block.chains.tuning = self.tuning
            for draw in range(count):
                block.run(self._steps, self._rounds + draw * sweeps, sweeps)
                scores[own, draw] = block.ladders.scores[block.ladders.at_rung[:, -1], 0]
                if draws is not None:
                    draws[own, first + draw] = block.states(np.array([-1]))

        size = len(self._blocks[0].ladders.at_rung)
        tasks = [
            functools.partial(run, block, slice(number * size, (number + 1) * size))
            for number, block in enumerate(self._blocks)
        ]
        if len(tasks) > 1:
            self._threads.run([tasks], sweeps * count * len(self) * len(self.ladder))
        else:
            tasks[0]()
        self._rounds += sweeps * count
        return scores
