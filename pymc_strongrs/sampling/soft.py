"""Chains on bounded continuous sites: a heat-bath choice among fresh candidates in every sweep."""

import numpy as np

from pymc_strongrs.kernels.random import seed_streams
from pymc_strongrs.lowering.candidates import CandidateBlock, SoftLowered
from pymc_strongrs.sampling.chains import AlphabetChains, Chains, Threads, constraint_price

MIRROR_EVERY = 8  # sweeps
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
        self._widths, self._sweeps = np.ones(len(lowered.blocks)), 0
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
        for draw, sweep in np.ndindex(count, max(sweeps, 1)):
            self._sweeps += 1
            for start in range(0, len(self), batch):
                chains = np.arange(start, start + batch) % len(self)
                real = slice(min(batch, len(self) - start))
                values, self._kernel.beta[:] = self._values[chains], self.beta[chains]
                if sweeps and self._sweeps % MIRROR_EVERY == 0:
                    values = self._mirror(values)
                values, latest = self._sweep(values, min(sweeps, 1))
                self._values[chains[real]], scores[chains[real], draw] = values[real], latest[real]
            if draws is not None and sweep == sweeps - 1:
                draws[:, first + draw] = self._values
        return scores

    def states(self, chains: np.ndarray) -> np.ndarray:
        """Return the values of some chains."""
        return self._values[chains]

    def _candidates(self, values: np.ndarray, block: CandidateBlock, width: float) -> np.ndarray:
        """Return the other candidates (chains, window - 1, sites) for one variable."""
        (low, high, levels), parts = block.support, self.lowered.window
        ahead = np.arange(1, parts)[:, None]
        if levels:
            return low + (values[:, None] - low + ahead * (step := (high - low) / (levels - 1))) % (
                levels * step
            )
        uniform = self._rng.random((len(values), parts, values.shape[1]))
        place = uniform[:, :1] * parts
        shift = (np.floor(place) + ahead) % parts + uniform[:, 1:] - place
        unit = (values[:, None] - low) / (high - low) + shift * (width / parts)
        return low + (high - low) * (unit - np.floor(unit))

    def _offer(self, candidates: np.ndarray) -> None:
        self.lowered.set_candidates(candidates.reshape(-1, candidates.shape[-1]))
        self._kernel.place(self._present)

    def _sweep(self, values: np.ndarray, sweeps: int) -> tuple[np.ndarray, np.ndarray]:
        candidates = np.repeat(values[:, None], self.lowered.window, axis=1)
        for block, width in zip(self.lowered.blocks, self._widths, strict=True):
            candidates[:, 1:, block.span] = self._candidates(values[:, block.span], block, width)
        self._offer(candidates)
        scores = self._kernel.advance(sweeps)[:, 0]
        chosen = self._kernel.states(np.arange(len(values))) - self._present
        if self.tuning and sweeps:
            rates = np.array([np.mean(chosen[:, block.span] > 0) for block in self.lowered.blocks])
            self._widths = np.clip(self._widths * np.exp(rates - TARGET_MOVE_RATE), 1e-12, 1)
        return np.take_along_axis(candidates, chosen[:, None], axis=1)[:, 0], scores

    def _mirror(self, values: np.ndarray) -> np.ndarray:
        """Offer to reflect one variable, or all of them, about the middle of its support."""
        candidates = np.repeat(values[:, None], self.lowered.window, axis=1)
        blocks = self.lowered.blocks
        for block in (
            blocks if self._rng.random() < 0.5 else [blocks[int(self._rng.integers(len(blocks)))]]
        ):
            candidates[:, 1, block.span] = sum(block.support[:2]) - values[:, block.span]
        self._offer(candidates)
        before = self._kernel.advance(0)[:, 0]
        self._kernel.place(self._present + 1)
        after, beta = self._kernel.advance(0)[:, 0], self._kernel.beta
        single, interactions, broken = (after - before).T
        gain = single + beta * interactions - constraint_price(beta) * broken
        possible = (self.lowered.problem.unary[:-1, self._present[:, 0] + 1] > -np.inf).all(axis=0)
        accepted = possible & (self._rng.logistic(size=len(gain)) < gain)
        return np.where(accepted[:, None], candidates[:, 1], values)
