"""Evaluate a `Problem`, and what changing one site would do to it.

Each shape of factor has three parts here: fill its cache, rate a site's values, record a move.
An impossible element is counted instead of added, so no sum is ever NaN and a chain can tell an
almost feasible state from a hopeless one.
"""

import numpy as np
from numba import njit

from pymc_strongrs.core.compiling import inlined
from pymc_strongrs.graph.factors import IMPOSSIBLE
from pymc_strongrs.kernels.native import address_of, call
from pymc_strongrs.kernels.problem import Cache, Chain, Problem

CANCELLATION = 1e-11  # a sum this much smaller than its terms is zero


@njit(error_model="numpy", fastmath={"reassoc"}, no_cpython_wrapper=True, _nrt=False)
def _split_sum(values: np.ndarray) -> tuple[float, float]:
    """Return the sum of a link's possible rows, and how broken the others are."""
    finite, impossible = 0.0, 0.0
    for row in range(len(values)):
        possible = values[row] > IMPOSSIBLE
        finite += values[row] if possible else 0.0
        impossible += 0.0 if possible else values[row]
    return finite, impossible / IMPOSSIBLE


@inlined
def _shifted(predictor: float, change: float) -> float:
    """Add a change, and round a cancellation to zero: links often treat zero apart."""
    result = predictor + change
    return result if abs(result) > CANCELLATION * abs(change) else 0.0


@inlined
def _pull(problem: Problem, cache: Cache, total: int, change: float) -> None:
    _, first, size, row = problem.quadratics.blocks[total]
    target, source = cache.pulls[first : first + size], problem.quadratics.matrices[row:]
    for entry in range(len(target)):
        target[entry] += change * source[entry]


@inlined
def _shift_predictors(
    chain: Chain, predictors: np.ndarray, column: int, old: int, new: int
) -> None:
    """Move a column's site from value ``old`` (-1 for none) to ``new``."""
    layout, features = chain.problem.links, chain.choices.link_features
    link, first_row, count, first_part, last_part = layout.columns[column]
    _, link_rows, offset, _ = layout.links[link]
    for part in range(first_part, last_part):
        predictor, feature, first_weight = layout.parts[part]
        change = features[feature, new] - (features[feature, old] if old >= 0 else 0.0)
        if change == 0:
            continue
        target = predictors[offset + predictor * link_rows :]
        weights = layout.weights[first_weight:]
        if count == link_rows:
            for row in range(count):
                target[row] = _shifted(target[row], change * weights[row])
        else:
            for entry in range(count):
                row = layout.rows[first_row + entry]
                target[row] = _shifted(target[row], change * weights[entry])


@inlined
def _call_link(
    problem: Problem, link: int, predictors: np.ndarray, out: np.ndarray, rows: int, count: int
) -> None:
    function, table = problem.links.calls[link]
    inputs = address_of(predictors[problem.links.links[link, 2] :])
    call(function, (table, inputs, address_of(out), address_of(problem.links.rows[rows:]), count))


@inlined
def _call_general(
    chain: Chain, factor: int, state: np.ndarray, out: np.ndarray, matters: bool
) -> None:
    """Evaluate a general factor. If it raises in a state that matters, keep that for the caller."""
    function, table = chain.problem.general_calls[factor]
    call(function, (table, address_of(state), address_of(out), 0, 0))
    if np.isnan(out[0]):
        out[0], fault = 0.0, chain.scratch.fault
        if matters:
            fault[0] = factor + 1
            for site in range(len(state)):
                fault[1 + site] = state[site]


@inlined
def evaluate(chain: Chain, state: np.ndarray, cache: Cache) -> None:
    """Fill the cache from nothing but the state."""
    problem, choices = chain.problem, chain.choices
    tables, quadratics, links = problem.tables, problem.quadratics, problem.links
    single = interactions = broken = 0.0
    for constant in problem.constants:
        single += constant if constant > -np.inf else 0.0
        broken += not constant > -np.inf
    for element in range(len(cache.position)):
        cache.position[element] = tables.base[element]
    for total in range(len(cache.totals)):
        cache.totals[total] = cache.pulls[total] = 0.0
    for entry in range(len(cache.predictors)):
        cache.predictors[entry] = links.offsets[entry]

    for site in range(len(state)):
        value = state[site]
        possible = choices.single[site, value] > -np.inf
        single += choices.single[site, value] if possible else 0.0
        interactions += choices.tempered[site, value]
        broken += not possible
        for entry in range(tables.start[site], tables.start[site + 1]):
            cache.position[tables.element[entry]] += value * tables.stride[entry]
        for entry in range(quadratics.start[site], quadratics.start[site + 1]):
            feature = choices.quadratic_features[quadratics.feature[entry], value]
            cache.totals[quadratics.total[entry]] += feature
        for column in range(links.start[site], links.start[site + 1]):
            _shift_predictors(chain, cache.predictors, column, -1, value)

    for element in range(len(cache.position)):
        term = tables.weight[element] * tables.values[cache.position[element]]
        interactions += term if term > IMPOSSIBLE else 0.0
        broken += not term > IMPOSSIBLE
    for total in range(len(cache.totals)):
        if cache.totals[total] != 0:
            _pull(problem, cache, total, cache.totals[total])
    for total in range(len(cache.totals)):
        scale = quadratics.scale[quadratics.blocks[total, 0]]
        interactions += scale * cache.totals[total] * cache.pulls[total]
    for link in range(len(links.links)):
        _, count, _, first = links.links[link]
        _call_link(problem, link, cache.predictors, cache.link_values[first:], 0, count)
    finite, impossible = _split_sum(cache.link_values)
    for factor in range(len(problem.general_calls)):
        _call_general(chain, factor, state, cache.general_values[factor], broken + impossible == 0)
        interactions += cache.general_values[factor, 0]
        broken += cache.general_values[factor, 1]
    cache.score[0], cache.score[1] = single, interactions + finite
    cache.score[2] = broken + impossible


@inlined
def _rate_quadratics(chain: Chain, site: int, old: int, values: range) -> None:
    layout, features, scratch = (
        chain.problem.quadratics,
        chain.choices.quadratic_features,
        chain.scratch,
    )
    entries = range(np.intp(layout.start[site]), np.intp(layout.start[site + 1]))
    for entry in entries:
        total, own = layout.total[entry], features[layout.feature[entry]]
        form, first, size, row = layout.blocks[total]
        scale, present = layout.scale[form], own[old]
        slope = 2 * scale * scratch.cache.pulls[total]
        curvature = scale * layout.matrices[row + total - first]
        for new in values:
            change = own[new] - present
            scratch.gain[new, 0] += change * (slope + curvature * change)
        # A site may feed several totals of one form. They are listed next to each other.
        for later in range(entry + 1, entries.stop):
            if layout.total[later] >= first + size:
                break
            cross = 2 * scale * layout.matrices[row + layout.total[later] - first]
            other = features[layout.feature[later]]
            for new in values:
                scratch.gain[new, 0] += cross * (own[new] - present) * (other[new] - other[old])


@inlined
def _rate_links(chain: Chain, site: int, old: int, values: range) -> None:
    layout, scratch, cache, used = chain.problem.links, chain.scratch, chain.scratch.cache, 0
    for column in range(layout.start[site], layout.start[site + 1]):
        link, first_row, count, _, _ = layout.columns[column]
        predictors, link_rows, offset, first_value = layout.links[link]
        rows = layout.rows[first_row:]
        for new in values:
            out = scratch.link_values[new, used : used + count]
            if new == old and count == link_rows:
                out = cache.link_values[first_value : first_value + count]
            elif new == old:
                for entry in range(count):
                    out[entry] = cache.link_values[first_value + rows[entry]]
            else:
                source, target = cache.predictors[offset:], scratch.predictors[offset:]
                if count == link_rows:
                    for entry in range(predictors * count):
                        target[entry] = source[entry]
                else:
                    for first in range(0, predictors * link_rows, link_rows):
                        for entry in range(count):
                            target[first + rows[entry]] = source[first + rows[entry]]
                _shift_predictors(chain, scratch.predictors, column, old, np.intp(new))
                _call_link(chain.problem, link, scratch.predictors, out, first_row, count)
            finite, impossible = _split_sum(out)
            scratch.gain[new, 0] += finite
            scratch.gain[new, 1] += impossible
        used += count


@inlined
def _rate_general(chain: Chain, site: int, old: int, values: range) -> None:
    scratch, state = chain.scratch, chain.state
    for factor in range(len(chain.problem.general_calls)):
        for new in values:
            allowed = new != old and chain.choices.single[site, new] > -np.inf
            if allowed and chain.problem.general_sites[factor, site]:
                state[site], out = new, scratch.general_values[new, factor]
                broken = scratch.cache.score[2] + scratch.gain[new, 1] - scratch.gain[old, 1]
                _call_general(chain, factor, state, out, broken == 0)
                for part in range(2):
                    scratch.gain[new, part] += (
                        out[part] - scratch.cache.general_values[factor, part]
                    )
    state[site] = old


@inlined
def rate(chain: Chain, site: int, values: range) -> None:
    """Set ``scratch.gain`` to the interactions and broken constraints at some values of a site.

    The present value must be among them.
    """
    problem, scratch, old = chain.problem, chain.scratch, np.intp(chain.state[site])
    tables = problem.tables
    for new in values:
        gain, broken = chain.choices.tempered[site, new], 0
        for entry in range(tables.start[site], tables.start[site + 1]):
            element = tables.element[entry]
            at = scratch.cache.position[element] + (np.intp(new) - old) * tables.stride[entry]
            term = tables.weight[element] * tables.values[np.uintp(at)]
            gain += term if term > IMPOSSIBLE else 0.0
            broken += not term > IMPOSSIBLE
        scratch.gain[new, 0], scratch.gain[new, 1] = gain, broken
    if len(problem.quadratics.scale):
        _rate_quadratics(chain, site, old, values)
    if len(problem.links.calls):
        _rate_links(chain, site, old, values)
    if len(problem.general_calls):
        _rate_general(chain, site, old, values)


@inlined
def move(chain: Chain, site: int, new: int) -> None:
    """Give another value to the site that was rated last."""
    problem, scratch, cache, old = (
        chain.problem,
        chain.scratch,
        chain.scratch.cache,
        chain.state[site],
    )
    tables, quadratics, links, single = (
        problem.tables,
        problem.quadratics,
        problem.links,
        chain.choices.single,
    )
    chain.state[site] = new
    if single[site, old] > -np.inf:
        cache.score[0] -= single[site, old]
    else:
        cache.score[2] -= 1
    cache.score[0] += single[site, new]
    cache.score[1] += scratch.gain[new, 0] - scratch.gain[old, 0]
    cache.score[2] += scratch.gain[new, 1] - scratch.gain[old, 1]
    for entry in range(tables.start[site], tables.start[site + 1]):
        cache.position[tables.element[entry]] += (new - old) * tables.stride[entry]
    for entry in range(quadratics.start[site], quadratics.start[site + 1]):
        features = chain.choices.quadratic_features[quadratics.feature[entry]]
        if features[new] != features[old]:
            _pull(problem, cache, quadratics.total[entry], features[new] - features[old])
    used = 0
    for column in range(links.start[site], links.start[site + 1]):
        link, first_row, count, _, _ = links.columns[column]
        _shift_predictors(chain, cache.predictors, column, old, new)
        values = cache.link_values[links.links[link, 3] :]
        for entry in range(count):
            values[links.rows[first_row + entry]] = scratch.link_values[new, used + entry]
        used += count
    for factor in range(len(problem.general_calls)):
        for part in range(2 if problem.general_sites[factor, site] else 0):
            cache.general_values[factor, part] = scratch.general_values[new, factor, part]
