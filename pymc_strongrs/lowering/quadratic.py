"""Products of two linear functions of the sites."""

import numpy as np
from scipy import sparse

from pymc_strongrs.kernels.couplings import DENSE_FRACTION
from pymc_strongrs.lowering.algebra import LOW_RANK, Part, compose, times
from pymc_strongrs.lowering.live import Known, Unsupported, current, is_live, lift
from pymc_strongrs.lowering.pieces import Factors, Piece, Quadratic
from pymc_strongrs.lowering.tables import combine

MAX_GRAM_ENTRIES = 2**27
MAX_REFRESH_WORK = 2**22  # multiplications, where the matrix has to follow other variables


def bilinear(
    left: list[Part], right: list[Part], weight: Known, shape: tuple[int, ...]
) -> list[Piece]:
    """Return pieces that add up to ``sum(weight * left * right)``."""
    if np.size(current(weight)) == 1:
        scale, diagonal = lift(lambda w: float(np.ravel(w)[0]), weight), None
    else:
        scale = 1.0
        diagonal = lift(lambda w: sparse.diags_array(np.broadcast_to(w, shape).ravel()), weight)
    return [_product(a.narrowed(), b.narrowed(), diagonal, scale) for a in left for b in right]


def _row_counts(part: Part) -> np.ndarray:
    outer = current(part.outer)
    if outer is None:
        return np.ones(part.width)
    if sparse.issparse(outer):
        return np.diff(outer.tocsr().indptr).astype(float)
    return np.full(len(outer), float(outer.shape[1]))


def _same_totals(a: Part, b: Part) -> bool:
    return (
        a.inner is b.inner
        and a.table.values is b.table.values
        and np.array_equal(a.table.sites, b.table.sites)
        and np.array_equal(a.table.row, b.table.row)
    )


def _product(a: Part, b: Part, diagonal: Known, scale: Known) -> Piece:
    work = _row_counts(a) @ _row_counts(b)
    changes = is_live(a.outer, b.outer, diagonal)
    if min(work, a.width * b.width) > MAX_GRAM_ENTRIES or (changes and work > MAX_REFRESH_WORK):
        raise Unsupported("the matrix of a quadratic form would be too costly")
    gram = compose(
        None if a.outer is None else lift(lambda m: m.T, a.outer), compose(diagonal, b.outer)
    )
    gram = sparse.eye_array(a.width) if gram is None else gram

    if a.inner is None and b.inner is None and max(a.width, b.width) > LOW_RANK:
        matrix = current(gram)
        filled = matrix.nnz if sparse.issparse(matrix) else np.count_nonzero(matrix)
        if filled < DENSE_FRACTION * a.width * b.width and not changes:
            return _pairs(a, b, sparse.coo_array(matrix), scale)
    if (a.width + b.width) ** 2 > 4 * MAX_GRAM_ENTRIES or (
        changes and a.width * b.width > MAX_REFRESH_WORK
    ):
        raise Unsupported("the matrix of a quadratic form would be too large")

    shared = _same_totals(a, b)

    def symmetric(matrix: np.ndarray) -> np.ndarray:
        half = (matrix.toarray() if sparse.issparse(matrix) else matrix) / 2
        if shared:
            return np.ascontiguousarray(half + half.T)
        return np.block([[np.zeros((a.width,) * 2), half], [half.T, np.zeros((b.width,) * 2)]])

    return Quadratic((a,) if shared else (a, b), lift(symmetric, gram), scale)


def _pairs(a: Part, b: Part, matrix: sparse.coo_array, scale: Known) -> Factors:
    if _same_totals(a, b):
        matrix = (sparse.triu(matrix) + sparse.tril(matrix, -1).T).tocoo()
    ends = [
        part.table.moved(lambda x, at=at: x[at], at.shape)  # type: ignore[misc]
        for part, at in ((a, matrix.row), (b, matrix.col))
    ]
    table = combine(lambda x, y: np.multiply(x, y, dtype=float), ends)
    return Factors(table.flattened(), times(scale, matrix.data))
