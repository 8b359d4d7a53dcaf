"""Check lowered terms against the model's own log-density, at random states."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.graph import Constant, Variable, ancestors

from pymc_strongrs.core.evaluate import evaluate
from pymc_strongrs.lowering.live import Known, Unsupported, current
from pymc_strongrs.lowering.pieces import Factors, General, Link, Piece
from pymc_strongrs.lowering.sites import Block

STATES = 3


class Checker:
    """A few random states, and what the unlowered graphs give there."""

    def __init__(
        self,
        blocks: Mapping[Variable, Block],
        known: Mapping[Variable, Known],
        sources: Mapping[Variable, Variable],
        levels: np.ndarray,
    ) -> None:
        self._blocks, self._sources = blocks, sources
        self._known = {var: current(value) for var, value in known.items()}
        self._rng = np.random.default_rng(0)
        self._states = self._rng.integers(np.append(levels, 1), size=(STATES, len(levels) + 1))
        self._met_impossible: set[str] = set()

    def keep_within(self, unary: np.ndarray) -> None:
        """Redraw the sites whose value a prior rules out: other terms need not be defined there."""
        for state in self._states:
            [sites] = np.nonzero(unary[np.arange(len(state)), state] == -np.inf)
            allowed = unary[sites] > -np.inf
            state[sites] = (allowed * (1 + self._rng.random(allowed.shape))).argmax(axis=1)

    def expected(self, name: str, graph: Variable) -> list[tuple[float, float]]:
        """Return a term's sum at each state, with a tolerance. Raise if the model is at fault."""
        variables = list(ancestors([graph]))
        single = any(var.owner and getattr(var.type, "dtype", "") == "float32" for var in variables)
        results = []
        for state in self._states:
            values = {var: block.values(state) for var, block in self._blocks.items()}
            [elements] = evaluate([graph], self._known | values)
            if np.any(elements == np.inf):
                raise ValueError(
                    f"The log-density of {name!r} is +inf in some states. Write an infinite "
                    "coupling as a constraint: 0 where it holds and -inf where it does not."
                )
            total = np.sum(elements, dtype=float)
            size = 1 + np.sum(np.abs(elements), dtype=float)
            results.append((total, size * (1e-5 if single else 1e-9)))
        if not all(total > -np.inf for total, _ in results):
            self._met_impossible.add(name)
        if not any(total > -np.inf for total, _ in results):
            self._refuse_nan(name, variables)
        return results

    def _refuse_nan(self, name: str, variables: Sequence[Variable]) -> None:
        for var in variables:
            data: Any = var.data if isinstance(var, Constant) else self._known.get(var)
            data = data.data if hasattr(data, "nnz") else data
            if np.asarray(data).dtype.kind == "f" and np.isnan(data).any():
                label = self._sources.get(var, var).name
                raise ValueError(
                    f"The data {f'{label!r} ' if label else ''}behind {name!r} contain NaN. Drop "
                    "those entries, or pass a masked array as observed= to impute them."
                )

    def confirm(self, pieces: Sequence[Any], expected: list[tuple[float, float]]) -> None:
        """Raise `Unsupported` unless the pieces add up to the expected values."""
        for state, (wanted, tolerance) in zip(self._states, expected, strict=True):
            terms = [piece.terms(state) for piece in pieces]
            found = sum(part.sum() for part in terms)
            rounding = 1e-13 * sum(np.abs(part).sum() for part in terms)
            if not (wanted > -np.inf or found > -np.inf or any((t == np.inf).any() for t in terms)):
                continue
            if not (
                np.isfinite(found + wanted)
                and abs(found - wanted) <= tolerance + min(rounding, 1e-6)
            ):
                raise Unsupported(f"its fast form gave {found:g} where the model gives {wanted:g}")

    def is_constrained(self, terms: Sequence[Any]) -> bool:
        """Tell whether some combination of several sites is known to be impossible."""
        discrete = np.zeros(self._states.shape[1], bool)
        for block in self._blocks.values():
            discrete[block.span] = block.discrete

        def forbids(piece: Piece, name: str) -> bool:
            if isinstance(piece, Factors):
                return piece.forbids
            if isinstance(piece, Link):
                # A discrete site gated by continuous ones, as in occupancy, moves freely.
                sums = any(
                    m is not None and ((current(m) != 0).sum(axis=1) > 1).any()
                    for _, m, _ in piece.parts
                )
                gates = sum(discrete[table.sites[0]].any() for _, _, table in piece.parts)
                return name in self._met_impossible and (sums or gates > 1)
            return isinstance(piece, General) and name in self._met_impossible

        return any(forbids(piece, term.name) for term in terms for piece in term.pieces)
