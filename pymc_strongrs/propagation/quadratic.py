"""Read a quadratic form as pair tables, counts, a Gaussian likelihood or a mean field."""

import numpy as np
from scipy import sparse

from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.factors import Quadratic, Tables
from pymc_strongrs.graph.table import Table
from pymc_strongrs.propagation.block import MAX_ENTRIES, MAX_STATES, Block, Unsupported
from pymc_strongrs.propagation.counts import Counts
from pymc_strongrs.propagation.gaussian import Gaussian
from pymc_strongrs.propagation.mean_field import MeanField
from pymc_strongrs.propagation.sums import ROUNDING, Sums

FEW_SITES = np.log2(MAX_STATES)


def _singles(values: np.ndarray) -> Tables:
    sites = np.arange(len(values))
    return Tables(Table(sites.shape, (sites,), sites, values.T), np.ones(1))


def _is_gram(matrix: np.ndarray) -> bool:
    """Tell whether a matrix is positive semidefinite, with a positive diagonal."""
    try:
        np.linalg.cholesky(matrix + np.diag(matrix.diagonal()) * ROUNDING * len(matrix))
    except np.linalg.LinAlgError:
        return False
    return True


def _mean_field(sums: Sums, matrix: np.ndarray, graph: FactorGraph) -> list[Block | Tables]:
    if np.prod(sums.steps.shape) > MAX_ENTRIES:
        raise Unsupported(f"a quadratic form has too many sums over sites ({len(matrix):,})")
    levels, shape = graph.levels[:, None], (len(graph.levels), graph.width)
    steps = sums.steps.toarray().reshape(-1, *shape)
    centres = steps.sum(axis=2, keepdims=True) / levels
    offset = sums.offset + centres.sum(axis=(1, 2))
    steps = ((steps - centres) * (np.arange(graph.width) < levels)).reshape(len(matrix), -1)

    # Sums may repeat or add up to a constant, so the form is diagonalised within their span.
    norms, basis = np.linalg.eigh(steps @ steps.T)
    kept = norms > ROUNDING * norms.max()
    basis, norms = basis[:, kept], np.sqrt(norms[kept])
    strength, turn = np.linalg.eigh(2 * (basis * norms).T @ matrix @ (basis * norms))
    features = ((basis / norms) @ turn * np.sqrt(np.abs(strength))).T @ steps
    features, least = features.reshape(-1, *shape), ROUNDING * np.abs(strength).max(initial=0)
    return [
        MeanField(features[strength > least], features[strength < -least]),
        _singles((2 * offset @ matrix @ steps).reshape(shape)),
        Tables.constant(offset @ matrix @ offset),
    ]


def _pairs(sites: np.ndarray, features: np.ndarray, matrix: np.ndarray) -> Tables:
    """Return ``x @ matrix @ x`` for features x of some sites, which may repeat."""
    first, second = np.nonzero(np.triu(matrix))
    distinct, kind = np.unique(features, axis=0, return_inverse=True)
    kinds, row = np.unique(kind[first] * len(distinct) + kind[second], return_inverse=True)
    left, right = (distinct[index].T for index in np.divmod(kinds, len(distinct)))
    table = Table(row.shape, (sites[first], sites[second]), row, left[:, None] * right)
    return Tables(table, matrix[first, second] * np.where(first == second, 1, 2))


def read_quadratic(
    form: Quadratic, singles: np.ndarray, graph: FactorGraph
) -> list[Block | Tables]:
    """Return blocks and tables that add up to a form.

    ``singles`` are the single-site factors of its term, as (sites, values). A Gaussian likelihood
    needs to know its linear part from among them.
    """
    parts, matrix = [Sums.of(x, graph) for x in form.totals], form.scale * form.matrix
    steps = sparse.vstack([part.steps for part in parts], "csr")
    sums = Sums(np.concatenate([part.offset for part in parts]), steps, graph.width)
    if np.diff(sums.members.indptr).max() > FEW_SITES:
        squares = matrix.diagonal()
        if np.array_equal(matrix, np.diag(squares)) and Counts.applies(sums, max_work=0):
            return [Counts(sums, lambda totals: squares * totals**2)]
        return _mean_field(sums, matrix, graph)

    if factorised := sums.factorised():
        sites = np.flatnonzero(factorised[1].any(axis=1))
        weights, features = factorised[0][:, sites], factorised[1][sites]
    else:
        columns = np.unique(steps.indices)
        sites, states = np.divmod(columns, graph.width)
        weights, features = steps[:, columns], np.eye(graph.width)[states]
    linear = (2 * sums.offset @ matrix @ steps).reshape(-1, graph.width)
    found: list[Block | Tables] = [Tables.constant(sums.offset @ matrix @ sums.offset)]
    matrix = weights.T @ matrix @ weights
    used = matrix.any(axis=1)
    sites, features, matrix = sites[used], features[used], matrix[np.ix_(used, used)]
    if not (factorised and np.count_nonzero(matrix) > FEW_SITES * len(sites) and _is_gram(-matrix)):
        return [*found, _singles(linear), _pairs(sites, features, matrix)]

    own = (linear + singles)[sites]
    own = np.where(np.isfinite(own), own, 0)
    slope = np.sum((own - own[:, :1]) * features, axis=1) / np.sum(features**2, axis=1)
    linear[sites] -= slope[:, None] * features
    return [*found, _singles(linear), Gaussian(sites, features, slope, -2 * matrix)]
