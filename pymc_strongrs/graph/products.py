"""Rewrite tables: without a site that is named twice, and as products of single sites."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pymc_strongrs.graph.factors import Tables
from pymc_strongrs.graph.table import NO_SITE, Table

MIN_DENSE_ELEMENTS = 2**12
DENSE_SHARE = 0.25  # of all sets of so many sites
_ROUNDING = 1e-12


class Product(NamedTuple):
    """Element e is ``weight[e]`` times each slot's ``features[slot][state[sites[slot][e]]]``."""

    sites: tuple[np.ndarray, ...]
    features: list[np.ndarray]
    weight: np.ndarray


def _some(factor: Tables, chosen: np.ndarray, values: np.ndarray, dropped: int = -1) -> Tables:
    table = factor.table
    sites = tuple(x[chosen] for slot, x in enumerate(table.sites) if slot != dropped)
    row = table.row[chosen]
    return Tables(Table(row.shape, sites, row, values), table.flat(factor.weight)[chosen])


def on_distinct_sites(factor: Tables) -> Iterator[Tables]:
    """Split a factor with numbers for its parameters into ones whose elements repeat no site."""
    for one, other in itertools.combinations(range(len(factor.table.sites)), 2):
        table = factor.table
        if (
            twice := (table.sites[one] == table.sites[other]) & (table.sites[one] != NO_SITE)
        ).any():
            diagonal = np.moveaxis(table.values.diagonal(0, one, other), -1, one)
            yield from on_distinct_sites(_some(factor, twice, diagonal, other))
            factor = _some(factor, ~twice, table.values)
    if len(factor.table.row):
        yield factor


def is_dense(factor: Tables) -> bool:
    """Tell whether a factor joins most triples, or larger sets, of the sites that it spans."""
    sites, elements = factor.table.sites, len(factor.table.row)
    if len(sites) < 3 or elements < MIN_DENSE_ELEMENTS:
        return False
    return elements > DENSE_SHARE * math.prod(int(np.ptp(x)) for x in sites) / math.factorial(
        len(sites)
    )


def as_product(factor: Tables) -> Product | None:
    """Return a factor with numbers for its parameters as one product, if it is one."""
    table = factor.table
    values = table.values.astype(float)
    peak = np.unravel_index(np.abs(values).argmax(), values.shape)
    if not (np.isfinite(values).all() and values[peak]) or min(map(np.min, table.sites)) < 0:
        return None
    lines = [values[(*peak[:axis], slice(None), *peak[axis + 1 :])] for axis in range(values.ndim)]
    *features, by_row = (line / values[peak] for line in lines)
    whole = functools.reduce(np.multiply.outer, [*features, by_row])
    if np.abs(whole - values / values[peak]).max() > _ROUNDING:
        return None
    return Product(table.sites, features, factor.weight * (by_row * values[peak])[table.row])
