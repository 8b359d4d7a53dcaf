"""Chains on bounded continuous sites: a heat-bath choice among fresh candidates."""

import itertools

import numpy as np

from pymc_strongrs.kernels.random import seed_streams
from pymc_strongrs.lowering.candidates import CandidateBlock, SoftLowered
from pymc_strongrs.sampling.chains import AlphabetChains, Chains, constraint_price
from pymc_strongrs.sampling.threads import Threads

SWEEPS_PER_OFFER = 4  # candidates cost more to evaluate than to sweep
MIRROR_RATES = (0.125, 0.6)  # for each offer of candidates; the higher if flips are accepted
TARGET_MOVE_RATE = 0.3


class SoftChains(Chains):
    """Chains whose states are the sites' values.

    A window is laid at random over a site's value, wrapping around the support, and cut into equal
    parts. The value is the candidate of its own part, and each other part gets a uniform one. Any
    of them would have led to the same set with the same probability, so choosing in proportion to
    the posterior is exact. While `tuning`, windows shrink until sites move often enough.
    """

    lowered: SoftLowered

    def __init__(
        self, lowered: SoftLowered, states: np.ndarray, streams: np.ndarray, threads: Threads
    ) -> None:
        super().__init__(lowered, len(states), threads)
        self._values, self._rng = states.astype(float), np.random.default_rng(streams.ravel())
        self._widths, self._flips = np.ones(len(lowered.blocks)), 1.0
        self._present = np.arange(lowered.batch)[:, None] * lowered.window
        own_streams = seed_streams(self._rng, lowered.batch)
        self._kernel = AlphabetChains(
            lowered, np.zeros((lowered.batch, states.shape[1]), int), own_streams, threads
        )

    def advance(
        self, sweeps: int, count: int = 1, draws: np.ndarray | None = None, first: int = 0
    ) -> np.ndarray:
        """Do as `Chains.advance`."""
        scores, batch = np.empty((len(self), count, 3)), self.lowered.batch
        rounds = np.diff([*range(0, max(sweeps, 1), SWEEPS_PER_OFFER), sweeps]).tolist()
        for draw in range(count):
            for length, start in itertools.product(rounds, range(0, len(self), batch)):
                chains = np.arange(start, start + batch) % len(self)
                real = slice(min(batch, len(self) - start))
                values, self._kernel.beta[:] = self._values[chains], self.beta[chains]
                if length and self._rng.random() < MIRROR_RATES[self.tuning or self._flips > 0.005]:
                    values = self._mirror(values)
                values, latest = self._sweep(values, length)
                self._values[chains[real]], scores[chains[real], draw] = values[real], latest[real]
            if draws is not None:
                draws[:, first + draw] = self._values
        return scores

    def states(self, chains: np.ndarray) -> np.ndarray:
        """Return the values of some chains."""
        return self._values[chains]

    def _candidates(
        self, values: np.ndarray, block: CandidateBlock, width: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return one variable's candidates (chains, window, sites), and which ones it holds."""
        (low, high, levels, _), parts = block.support, self.lowered.window
        unit, part = (values - low) / (high - low), np.arange(parts)[:, None]
        if levels:
            return block.support.values[part % levels], np.rint(unit * (levels - 1))
        uniform = self._rng.random((len(values), parts + 1, values.shape[1]))
        place = parts * (unit if width == 1 else uniform[:, -1])
        held = np.minimum(np.floor(place), parts - 1)
        unit = unit[:, None] + (part + uniform[:, :-1] - place[:, None]) * (width / parts)
        fresh = low + (high - low) * (unit - np.floor(unit))
        return np.where(part == held[:, None], values[:, None], fresh), held

    def _offer(self, candidates: np.ndarray, held: np.ndarray | int) -> None:
        self.lowered.set_candidates(candidates.reshape(-1, candidates.shape[-1]))
        self._kernel.place(self._present + held)

    def _sweep(self, values: np.ndarray, sweeps: int) -> tuple[np.ndarray, np.ndarray]:
        blocks = self.lowered.blocks
        candidates = np.empty((len(values), self.lowered.window, values.shape[1]))
        held = np.empty(values.shape, int)
        for block, width in zip(blocks, self._widths, strict=True):
            span = block.span
            candidates[..., span], held[:, span] = self._candidates(values[:, span], block, width)
        self._offer(candidates, held)
        scores = self._kernel.advance(sweeps)[:, 0]
        chosen = self._kernel.states(np.arange(len(values))) - self._present
        if self.tuning and sweeps:
            rates = np.array([np.mean((chosen != held)[:, block.span]) for block in blocks])
            self._widths = np.clip(self._widths * np.exp(4 * (rates - TARGET_MOVE_RATE)), 1e-12, 1)
        return np.take_along_axis(candidates, chosen[:, None], axis=1)[:, 0], scores

    def _mirror(self, values: np.ndarray) -> np.ndarray:
        """Offer to reflect one variable, or all of them, about the middle of its support."""
        candidates = np.repeat(values[:, None], self.lowered.window, axis=1)
        blocks = self.lowered.blocks
        for block in (
            blocks if self._rng.random() < 0.5 else [blocks[int(self._rng.integers(len(blocks)))]]
        ):
            candidates[:, 1, block.span] = sum(block.support[:2]) - values[:, block.span]
        self._offer(candidates, 0)
        before = self._kernel.advance(0)[:, 0]
        self._kernel.place(self._present + 1)
        after, beta = self._kernel.advance(0)[:, 0], self._kernel.beta
        single, interactions, broken = (after - before).T
        gain = single + beta * interactions - constraint_price(beta) * broken
        possible = (self.lowered.problem.unary[:-1, self._present[:, 0] + 1] > -np.inf).all(axis=0)
        accepted = possible & (self._rng.logistic(size=len(gain)) < gain)
        if self.tuning:
            self._flips += 0.2 * (float(accepted.mean()) - self._flips)
        return np.where(accepted[:, None], candidates[:, 1], values)
