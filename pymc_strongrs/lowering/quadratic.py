"""Products of two linear functions of the sites."""

from typing import Any

import numpy as np
from scipy import sparse

from pymc_strongrs.kernels.couplings import DENSE_FRACTION
from pymc_strongrs.lowering.algebra import LOW_RANK, Part, compose, distinct_columns, times
from pymc_strongrs.lowering.live import Known, Unsupported, current, is_live, lift
from pymc_strongrs.lowering.pieces import Factors, Piece, Quadratic
from pymc_strongrs.lowering.tables import Table, combine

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
    pairs = (_on_common_columns(a.narrowed(), b.narrowed()) for a in left for b in right)
    return [piece for a, b in pairs for piece in _product(a, b, diagonal, scale)]


def _on_common_columns(a: Part, b: Part) -> tuple[Part, Part]:
    """Give two selections from one variable the same table, which halves the form's size."""
    related = a.inner is None and b.inner is None and a.table.values is b.table.values
    if not related or _same_totals(a, b):
        return a, b
    sites, row = np.append(a.table.sites, b.table.sites), np.append(a.table.row, b.table.row)
    both = distinct_columns(Table(row.shape, (sites,), row, a.table.values), row.shape)
    if both.table.values is not a.table.values:
        return a, b
    picking = sparse.eye_array(len(row), format="csr") if both.outer is None else both.outer
    return (
        Part(both.table, compose(a.outer, picking[: a.width])),
        Part(both.table, compose(b.outer, picking[a.width :])),
    )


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


def _product(a: Part, b: Part, diagonal: Known, scale: Known) -> list[Piece]:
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
            return [_pairs(a, b, sparse.coo_array(matrix), scale)]
    if (a.width + b.width) ** 2 > 4 * MAX_GRAM_ENTRIES or (
        changes and a.width * b.width > MAX_REFRESH_WORK
    ):
        raise Unsupported("the matrix of a quadratic form would be too large")

    shared = _same_totals(a, b)

    def symmetric(matrix: Any) -> np.ndarray:
        half = (matrix.toarray() if sparse.issparse(matrix) else matrix) / 2
        if shared:
            return np.ascontiguousarray(half + half.T)
        return np.block([[np.zeros((a.width,) * 2), half], [half.T, np.zeros((b.width,) * 2)]])

    form = Quadratic((a,) if shared else (a, b), lift(symmetric, gram), scale)
    if changes or a.inner is not None or b.inner is not None or min(a.width, b.width) <= LOW_RANK:
        return [form]
    return _all_to_all(form) or [form]


def _all_to_all(form: Quadratic) -> list[Piece]:
    """Write a form that couples all pairs alike in terms of sums over sites, if it is one."""
    matrix, width = form.matrix, form.parts[0].width
    coupling = matrix[0, -1]
    parts = tuple(Part(part.table, inner=np.ones((1, part.width))) for part in form.parts)
    if len(parts) == 2:
        alike = (matrix[:width, width:] == coupling).all()
        return [Quadratic(parts, coupling * (1 - np.eye(2)), form.scale)] if alike else []
    excess = matrix.diagonal() - coupling
    if np.count_nonzero(matrix != coupling) != np.count_nonzero(excess):
        return []
    squares = combine(lambda x: np.square(x, dtype=float), [parts[0].table])
    return [
        Quadratic(parts, np.array([[coupling]]), form.scale),
        Factors(squares, times(form.scale, excess)),
    ]


def _pairs(a: Part, b: Part, matrix: sparse.coo_array, scale: Known) -> Factors:
    if _same_totals(a, b):
        matrix = (sparse.triu(matrix) + sparse.tril(matrix, -1).T).tocoo()
    ends = [
        part.table.moved(lambda x, at=at: x[at], at.shape)  # type: ignore[misc]
        for part, at in ((a, matrix.row), (b, matrix.col))
    ]
    table = combine(lambda x, y: np.multiply(x, y, dtype=float), ends, 4096)
    return Factors(table.flattened(), times(scale, matrix.data))
