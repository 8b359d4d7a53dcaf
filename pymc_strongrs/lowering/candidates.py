"""Lower a model with bounded continuous variables, by giving each site a few candidate values.

On its candidates a continuous site is a discrete one whose alphabet keeps changing. So the
lowering, its checks and the kernel all apply as they stand, provided that sites meet only in
quadratic forms and linear predictors, whose matrices do not depend on the candidates.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm

from pymc_strongrs.core.evaluate import evaluate
from pymc_strongrs.core.support import Support
from pymc_strongrs.core.variables import default_values, has_own_transform, support_of
from pymc_strongrs.kernels.problem import Problem
from pymc_strongrs.lowering.live import Live, Unsupported
from pymc_strongrs.lowering.lowered import Lowered
from pymc_strongrs.lowering.pieces import Factors
from pymc_strongrs.lowering.sites import Block
from pymc_strongrs.lowering.tables import Table

CANDIDATES = 6  # for each continuous site at a time, its present value included
# Chains are lowered side by side, as one long alphabet. With this many, a table of two sites is
# over the size limit, and products of sites become quadratic forms.
BATCH_RANGE = (11, 48)


@dataclass(frozen=True, eq=False)
class CandidateBlock(Block):
    """A variable whose state at a site picks a row of ``candidates`` (rows, sites)."""

    support: Support
    candidates: Live

    @property
    def discrete(self) -> bool:
        """Whether the variable takes finitely many values."""
        return self.support.levels > 0

    def table(self) -> Table:
        """Return the variable as an abstract value."""
        own = np.arange(self.default.size).reshape(self.shape)
        return Table(self.shape, (own + self.first,), own, self.candidates)

    def values(self, states: np.ndarray) -> np.ndarray:
        """Return the variable's value in one state."""
        chosen = self.candidates.value[states[self.span], np.arange(self.default.size)]
        return chosen.reshape(self.shape)

    def states(self, values: np.typing.ArrayLike) -> np.ndarray:
        """Return the flat values, which is how chains on candidates hold their state."""
        return np.ravel(values)


class SoftLowered(Lowered):
    """A model whose free variables are all bounded. Raises `Unsupported` if it has no fast form."""

    blocks: Sequence[CandidateBlock]

    def __init__(self, model: pm.Model, chains: int) -> None:
        supports = [support_of(model, rv) for rv in model.free_RVs]
        if not all(supports):
            raise Unsupported("a variable is unbounded")
        if any(has_own_transform(model, rv) for rv in model.free_RVs):
            raise Unsupported("a variable has a transform of its own")
        self._model, self.batch = model, int(np.clip(chains, *BATCH_RANGE))
        self.window = max(CANDIDATES, *(support.levels for support in supports if support))
        rows, rng = self.batch * self.window, np.random.default_rng(0)
        defaults, blocks, first = default_values(model, model.free_RVs), [], 0
        for rv, support in zip(model.free_RVs, filter(None, supports), strict=True):
            size = rows, defaults[rv].size
            draws = (
                rng.choice(support.values, size)
                if support.levels
                else rng.uniform(*support[:2], size)
            )
            live = Live(draws.astype(rv.dtype))
            blocks.append(
                CandidateBlock(
                    rv.name, rv.dtype, np.arange(rows), defaults[rv], first, support, live
                )
            )
            first += size[1]
        self._lower(model, blocks, {}, allow_general=False)
        if any(isinstance(p, Factors) and len(p.table.sites) > 1 for p in self.pieces):
            raise Unsupported("continuous sites share a table")
        counts = [block.support.levels or self.window for block in blocks]
        self._own_levels = np.repeat(counts, [b.default.size for b in blocks]).astype(np.int32)

    @property
    def dtype(self) -> type:
        """The dtype for draws of the sites' values."""
        return np.float64

    @property
    def problem(self) -> Problem:
        """The kernel's arrays, in which chain c takes the rows from ``c * window`` on."""
        whole = super().problem
        return whole._replace(
            levels=self._own_levels,
            window=self.window,
            groups=whole.groups[:0],
            exchanges=False,
            overrelaxes=True,
        )

    def set_candidates(self, candidates: np.ndarray) -> None:
        """Follow new candidates, of shape (batch * window, sites)."""
        for block in self.blocks:
            block.candidates.value = np.ascontiguousarray(candidates[:, block.span], block.dtype)
        if not self._recording.replay():
            raise Unsupported("a parameter check fails for some values of the sites")

    def draw_start(self, rng: np.random.Generator) -> np.ndarray:
        """Draw every variable from its prior."""
        return np.concatenate(evaluate(self._model.free_RVs, rng=rng), axis=None).astype(float)
