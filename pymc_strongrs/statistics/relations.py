"""Find variables that are exact functions of others, so that they can be computed anew."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from pymc_strongrs.statistics.actions import Action, Arrays
from pymc_strongrs.statistics.witness import Pool, row_count

MAX_SOURCE_SIZE = 64  # Larger variables take no part in affine relations.
MAX_COLUMNS = 128  # The smallest variables are tried as sources, up to so many elements.
ROWS_PER_COLUMN = 2  # An exact fit to fewer draws would prove nothing.
ROUNDINGS = 1000  # How many rounding errors an exact fit may be off by.

# From some chains and their aligned variables to one more; None if the chains lack a source.
type Relation = Callable[[Pool, Arrays], np.ndarray | None]


def site_table(name: str, pool: Pool) -> Relation | None:
    """Recognise a fixed function of each site's value, such as ``2 * z - 1`` or a one-hot code."""
    values, support = pool.others[name], pool.support
    if not support.levels or values.shape[: pool.signal.ndim] != pool.signal.shape:
        return None
    rows = pool.rows(row_count(values[0, 0].size))
    labels = support.to_labels(pool.signal[rows])
    table = np.zeros((support.levels, *values.shape[pool.signal.ndim :]), values.dtype)
    table[labels] = values[rows]
    known = np.isin(support.to_labels(pool.aligned[rows]), labels).all()
    if not (known and np.array_equal(table[labels], values[rows])):
        return None

    def look_up(chains: Pool, _: Arrays) -> np.ndarray:
        result = np.empty_like(chains.others[name])
        for chain, target in zip(chains.aligned, result, strict=True):
            target[...] = table[support.to_labels(chain)]
        return result

    return look_up


def affine_relations(
    pool: Pool, actions: Mapping[str, Action], unexplained: Collection[str]
) -> dict[str, Relation]:
    """Recognise sums and differences, such as ``mu[1] - mu[0]``, that ``actions`` would break."""
    if not pool.others:
        return {}
    small = [k for k, x in pool.others.items() if x[0, 0].size <= MAX_SOURCE_SIZE]
    rows = pool.rows(row_count(MAX_SOURCE_SIZE))
    before = {name: pool.others[name][rows] for name in small}
    small = [name for name in small if np.isfinite(before[name]).all()]
    after = {name: actions[name](before, pool.moves[rows])[name] for name in small}
    sources = sorted((x for x in small if x not in unexplained), key=lambda x: before[x].size)
    columns = 1 + pool.counts.shape[-1] + np.cumsum([before[name][0].size for name in sources])
    sources = sources[: np.sum(columns <= min(MAX_COLUMNS, len(rows[0]) / ROWS_PER_COLUMN))]
    relations = {}
    # A relation can be read in several directions. What is smaller or later is the derived one.
    small.reverse()
    for name in sorted(small, key=lambda x: (x not in unexplained, before[x].size)):
        others = [other for other in sources if other != name]
        design = _design(pool.counts[rows], before, others)
        weights = _exact_fit(design, before[name], pool.moves[rows])
        if weights is None:
            continue
        predicted = _design(pool.aligned_counts[rows], after, others) @ weights
        if name in unexplained or not _agree(predicted, after[name]):
            relations[name], sources = _affine(name, others, weights), others
    return dict(reversed(relations.items()))


def _design(counts: np.ndarray, arrays: Arrays, names: Sequence[str]) -> np.ndarray:
    leading = counts.shape[:-1]
    columns = [arrays[name].reshape(*leading, -1) for name in names]
    return np.concatenate([np.ones((*leading, 1)), counts, *columns], axis=-1)


def _exact_fit(design: np.ndarray, values: np.ndarray, moves: np.ndarray) -> np.ndarray | None:
    if len(design) < ROWS_PER_COLUMN * design.shape[1]:
        return None
    flat, scales = values.reshape(len(values), -1), np.abs(design).max(axis=0)
    scales[scales == 0] = 1
    weights = np.linalg.lstsq(design / scales, flat.astype(float))[0] / scales[:, None]
    # Whatever is constant within each gauge fits the counts of labels that never change.
    varies = len(np.unique(np.hstack([moves, flat]), axis=0)) > len(np.unique(moves, axis=0))
    return weights if varies and _agree(design @ weights, values) else None


def _agree(predicted: np.ndarray, values: np.ndarray) -> bool:
    precision = np.finfo(values.dtype if values.dtype.kind == "f" else float).eps
    flat = values.reshape(predicted.shape).astype(float)
    return bool(np.abs(predicted - flat).max() <= ROUNDINGS * precision * np.abs(flat).max())


def _affine(name: str, sources: Sequence[str], weights: np.ndarray) -> Relation:
    def compute(chains: Pool, aligned: Arrays) -> np.ndarray | None:
        if not set(sources) <= set(aligned):
            return None
        like = chains.others[name]
        values = (_design(chains.aligned_counts, aligned, sources) @ weights).reshape(like.shape)
        return (values if like.dtype.kind == "f" else np.rint(values)).astype(like.dtype)

    return compute
