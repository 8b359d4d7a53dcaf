"""Rewrite pieces on two-valued sites as a polynomial in spins, for the vectorised kernel."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse

from pymc_strongrs.kernels.couplings import DENSE_FRACTION, pack, with_single_site_terms
from pymc_strongrs.lowering.algebra import LOW_RANK
from pymc_strongrs.lowering.layout import single_site_terms
from pymc_strongrs.lowering.live import Guards, Known, is_live, lift
from pymc_strongrs.lowering.pieces import Factors, Piece, Quadratic
from pymc_strongrs.lowering.tables import NO_SITE

MAX_ORDER = 8
MIN_LOW_RANK_SITES = 64  # below this a dense matrix is cheaper


class _Polynomial:
    """The interactions, as they are added up."""

    def __init__(self, sites: int) -> None:
        self.sites, self.constant, self.fields = sites, 0.0, np.zeros(sites)
        self.products: dict[int, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        self.matrices: list[np.ndarray] = []  # each adds s @ matrix @ s / 2
        self.loadings, self.curvature = [np.zeros((sites, 0))], [np.zeros(0)]

    def add_products(self, members: np.ndarray, weights: np.ndarray) -> None:
        """Add weighted products of the spins in each column; a repeated spin drops out."""
        if len(members) == 0:
            self.constant += weights.sum()
        elif len(members) == 1:
            self.fields += np.bincount(members[0], weights, self.sites)
        else:
            members = np.sort(members, axis=0) if len(members) > 2 else members
            for place in range(len(members) - 1):
                if (twice := members[place] == members[place + 1]).any():
                    others = np.delete(members[:, twice], [place, place + 1], axis=0)
                    self.add_products(others, weights[twice])
                    members, weights = members[:, ~twice], weights[~twice]
            self.products[len(members)].append((members, weights))

    def add_factors(self, piece: Factors) -> None:
        """Add tables through their Walsh-Hadamard transform."""
        table, arity = piece.table, len(piece.table.sites)
        values = np.broadcast_to(table.values, (2,) * arity + (table.rows,)).astype(float)
        noise = 2.0**-50 * np.abs(values).reshape(-1, table.rows).max(axis=0)
        for axis in range(arity):
            down, up = np.moveaxis(values, axis, 0)
            values = np.stack([up + down, up - down], axis) / 2
        for subset in itertools.product([0, 1], repeat=arity):
            if (significant := np.abs(values[subset]) > noise).any():
                weights = np.where(significant, values[subset], 0)[table.row] * piece.weight
                members = np.array(list(itertools.compress(table.sites, subset)), np.intp)
                members = members.reshape(sum(subset), len(weights))
                if not (used := weights != 0).all():
                    members, weights = members[:, used], weights[used]
                self.add_products(members, weights)

    def add_quadratic(self, piece: Quadratic) -> None:
        """Add a form in the totals ``offset + slopes @ spins``."""
        offsets, slopes = [], []
        for part in piece.parts:
            down, up = part.table.values[[0, -1]][:, part.table.row].astype(float)
            where = np.arange(len(up)), np.maximum(part.table.sites[0], NO_SITE + 1)
            slope = sparse.csr_array(((up - down) / 2, where), shape=(len(up), self.sites))
            inner = (
                sparse.eye_array(len(up)) if part.inner is None else sparse.csr_array(part.inner)
            )
            offsets.append(inner @ ((up + down) / 2))
            slopes.append(inner @ slope)
        offset, slope = np.concatenate(offsets), sparse.vstack(slopes, "csr")
        matrix = piece.scale * piece.matrix
        self.constant += offset @ matrix @ offset
        self.fields += 2 * (matrix @ offset) @ slope
        if len(matrix) <= 2 * LOW_RANK and self.sites >= max(MIN_LOW_RANK_SITES, 4 * len(matrix)):
            # Diagonalise within the span of the slopes: two label counts are one direction.
            basis, triangle = linalg.qr(slope.T.toarray(), mode="economic")
            curvature, directions = linalg.eigh(triangle @ matrix @ triangle.T)
            kept = np.abs(curvature) > 1e-13 * np.abs(curvature).max()
            self.loadings.append(basis @ directions[:, kept])
            self.curvature.append(curvature[kept])
        else:
            dense = 2 * slope.T @ (slope.T @ matrix).T
            self.constant += dense.trace() / 2
            np.fill_diagonal(dense, 0)
            self.matrices.append(dense)

    def pairs(self) -> sparse.csr_array | np.ndarray:
        """Return the symmetric couplings, dense or sparse, whichever is faster to sweep."""
        members, weights = self.joined(2)
        size = (self.sites, self.sites)
        if self.matrices or 2 * len(weights) > DENSE_FRACTION * self.sites**2:
            flat = members[0] * self.sites + members[1]
            half = np.bincount(flat, weights, self.sites**2).reshape(size)
            dense = sum(self.matrices, half + half.T)
            if self.sites > 32 and np.count_nonzero(dense) > DENSE_FRACTION * dense.size:
                return dense
            return sparse.csr_array(dense)
        half = sparse.csr_array((weights, tuple(members)), shape=size)
        return half + half.T

    def joined(self, order: int) -> tuple[np.ndarray, np.ndarray]:
        """Return all the products of one order."""
        members, weights = zip(
            (np.zeros((order, 0), np.intp), []), *self.products[order], strict=True
        )
        return np.concatenate(members, axis=1), np.concatenate(weights)


def _fits(piece: Piece) -> bool:
    if isinstance(piece, Factors):
        numbers = [piece.table.values, piece.weight]
        if len(piece.table.sites) > MAX_ORDER:
            return False
    elif isinstance(piece, Quadratic):
        numbers = [piece.matrix, piece.scale, *(part.table.values for part in piece.parts)]
        if is_live(*(part.inner for part in piece.parts)):
            return False
    else:
        return False
    return not is_live(*numbers) and all(np.isfinite(number).all() for number in numbers)


def to_couplings(pieces: Sequence[Piece], levels: np.ndarray, guards: Guards) -> Known:
    """Return the vectorised kernel's `Couplings`, or None if the pieces do not suit it.

    It takes finite tables and quadratic forms on two-valued sites. Only the single-site terms may
    follow other variables.
    """
    joint = [p for p in pieces if not isinstance(p, Factors) or len(p.table.sites) > 1]
    if not (len(levels) and (levels == 2).all() and all(map(_fits, joint))):
        return None
    polynomial = _Polynomial(len(levels))
    for piece in joint:
        if isinstance(piece, Quadratic):
            polynomial.add_quadratic(piece)
        elif isinstance(piece, Factors):
            polynomial.add_factors(piece)
    packed = pack(
        polynomial.constant,
        polynomial.fields,
        polynomial.pairs(),
        [polynomial.joined(order) for order in list(polynomial.products) if order > 2],
        np.hstack(polynomial.loadings),
        np.concatenate(polynomial.curvature),
    )
    if packed is None:
        return None
    couplings = lift(with_single_site_terms, packed, *single_site_terms(pieces, levels))
    return couplings if guards.hold(lambda c: math.isfinite(c.single_constant), couplings) else None
