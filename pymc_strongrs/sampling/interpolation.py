"""Lower bounded continuous variables as polynomials through a few nodes, where they are such."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort

from pymc_strongrs.core.evaluate import evaluate
from pymc_strongrs.graph import series
from pymc_strongrs.graph.factor_graph import FactorGraph, parameters_in, with_numbers
from pymc_strongrs.graph.factors import Factor, General, Link, Quadratic, arity
from pymc_strongrs.graph.parameters import Parameter, is_symbolic
from pymc_strongrs.graph.table import Table
from pymc_strongrs.lowering.lower import lower

CHECKED_PLACES, CHECKED_VALUES = (64, 512), 2**22  # for each site, and for all
_ROUNDING, _COUNT = 1e-9, len(series.NODES)
# A function that is made of these has no spike that could hide between the checked places.
_TAME = (
    *(ps.Add, ps.Sub, ps.Mul, ps.TrueDiv, ps.Neg, ps.Sqr, ps.Pow, ps.Log, ps.Log1p, ps.Cast),
    *(ps.Identity, ps.Second, ps.Switch, ps.LogicalComparison, ps.BinaryBitOp, ps.Invert),
    *(ps.IsNan, ps.IsInf),
)


def _tables(factor: Factor) -> list[Table]:
    if isinstance(factor, Link):
        return [totals.table for _, totals in factor.totals]
    return [x.table for x in factor.totals] if isinstance(factor, Quadratic) else [factor.table]  # type: ignore[union-attr]


def _is_tame(graph: FactorGraph, parameters: list[Parameter]) -> bool:
    """Tell whether all operations are tame, and all comparisons hold or fail on the whole support.

    A linear function passes a bound somewhere only if it does so at an end.
    """
    inputs, comparisons = [x.expression for x in graph.inputs], list[Variable]()
    degree = dict.fromkeys(inputs, 1.0)
    for node in toposort([x.expression for x in parameters]):
        op, own = getattr(node.op, "scalar_op", None), [degree.get(x, 0.0) for x in node.inputs]
        if op is not None and not isinstance(op, _TAME):
            return False
        found = max(own, default=0.0)
        if isinstance(op, ps.LogicalComparison):
            if found > 1:
                return False
            found, comparisons = 0.0, [*comparisons, *node.outputs]
        elif isinstance(op, ps.Mul) or (isinstance(op, ps.TrueDiv) and not own[1]):
            found = sum(own)
        elif isinstance(op, ps.TrueDiv | ps.Sqr | ps.Pow | ps.Log | ps.Log1p) and found:
            found = np.inf
        degree |= dict.fromkeys(node.outputs, found)
    points = ([x.value[rows] for x in graph.inputs] for rows in ([0] * _COUNT, [-1] * _COUNT, ...))
    low, *others = (evaluate(comparisons, dict(zip(inputs, x, strict=True))) for x in points)
    return all(np.array_equal(a, b) for own in others for a, b in zip(low, own, strict=True))


def _is_polynomial(table: Table, found: np.ndarray, smooth: np.ndarray, matrix: np.ndarray) -> bool:
    """Tell whether a table's values at other places are those that its nodes predict."""
    predicted = table.values.value.astype(float)
    for axis, sites in enumerate(table.sites):
        if smooth[sites].any():
            if not smooth[sites].all() or predicted.shape[axis] != len(series.NODES):
                return False
            predicted = np.moveaxis(np.tensordot(matrix, predicted, (1, axis)), 0, axis)
    return bool(np.abs(predicted - found).max() <= _ROUNDING * np.abs(found).max() < np.inf)


def _rounds(sites: int) -> Iterator[np.ndarray]:
    """Yield sets of as many places as there are nodes. They crowd at the ends, and include 0."""
    count = int(np.clip(CHECKED_VALUES / sites, *CHECKED_PLACES)) // len(series.NODES)
    angles = np.arange(count * len(series.NODES)) - count * len(series.NODES) // 2
    places = np.sin(np.pi * (angles + 0.5 * (angles < 0)) / len(angles))
    yield from places.reshape(-1, count).T


def interpolated_graph(model: pm.Model) -> FactorGraph | None:
    """Return the graph of a model whose variables are all bounded, with `Latent.curves`.

    The result is None unless continuous sites interact through polynomials of low degree, perhaps
    inside links, and `series.fit_curves` matches their own terms.
    """
    graph = lower(model, places=series.NODES)
    if graph.joint(General):
        return None
    joint = [factor for term in graph.terms if term.is_joint for factor in term.factors]
    own = [factor for term in graph.terms if not term.is_joint for factor in term.factors]
    tables = [(x, arity(f)) for f in joint for x in _tables(f) if is_symbolic(x.values)]
    parameters, smooth = list(parameters_in(graph.terms)), np.append(~graph.discrete, False)
    if set(parameters_in(tuple(joint))) - {x.values for x, _ in tables} or not _is_tame(
        graph, parameters
    ):
        return None

    values_at, columns = graph.evaluator([*graph.assumptions, *parameters]), []
    continuous = [latent for latent in graph.latents if is_symbolic(latent.choices)]
    for places in (rounds := list(_rounds(smooth.sum()))):
        point = {x.name: x.support.centre + x.support.radius * places[:, None] for x in continuous}
        with np.errstate(all="ignore"):
            results = values_at(point)
            if not all(next(results) for _ in graph.assumptions):
                return None
            found = dict(zip(parameters, results, strict=True))
            for table, sites in tables:
                degree = series.MAX_DEGREE if sites > 1 else len(series.NODES) - 1
                if not _is_polynomial(
                    table, found[table.values], smooth, series.resampling(places, degree)
                ):
                    return None
            singles = graph.single_site_terms(with_numbers(tuple(own), found.__getitem__))
        columns.append(singles[smooth, : len(places)])
    if (curves := series.fit_curves(np.concatenate(rounds), np.hstack(columns))) is None:
        return None
    parts = iter(np.split(curves, np.cumsum([latent.default.size for latent in continuous])))
    graph = graph.at()
    latents = (x if x.support.levels else replace(x, curves=next(parts)) for x in graph.latents)
    return replace(graph, latents=tuple(latents))
