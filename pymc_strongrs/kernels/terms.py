"""Evaluate a `Problem`, and what changing one site would do to it.

Each kind of term has three parts here: fill its cache, rate a site's values, record a move.
An impossible element (-inf or NaN) is counted instead of added, so no sum is ever NaN and a chain
can tell an almost feasible state from a hopeless one.
"""

import numpy as np
from numba import njit

from pymc_strongrs.kernels.native import address_of, call
from pymc_strongrs.kernels.problem import Cache, Problem, Scratch
from pymc_strongrs.kernels.vector import helper, inlined


@njit(error_model="numpy", fastmath={"reassoc"}, no_cpython_wrapper=True, _nrt=False)
def _split_sum(values: np.ndarray) -> tuple[float, int]:
    finite, impossible = 0.0, 0
    for row in range(len(values)):
        possible = values[row] > -np.inf
        finite += values[row] if possible else 0.0
        impossible += not possible
    return finite, impossible


@inlined
def _add_scaled(target: np.ndarray, source: np.ndarray, scale: float) -> None:
    for entry in range(len(target)):
        target[entry] += scale * source[entry]


@inlined
def _shifted(predictor: float, change: float) -> float:
    """Add a change, and round a cancellation to zero: links often treat zero apart."""
    result = predictor + change
    return result if abs(result) > 1e-11 * abs(change) else 0.0


@inlined
def choices(problem: Problem, site: int, present: int) -> tuple[int, int]:
    """Return the range of values open to a site."""
    first = 0 if present < problem.window else present - present % problem.window
    return first, first + problem.levels[site]


@inlined
def _pull(problem: Problem, cache: Cache, total: int, change: float) -> None:
    _, first, size, row = problem.quadratics.blocks[total]
    _add_scaled(cache.pulls[first : first + size], problem.quadratics.matrices[row:], change)


@helper
def _shift_predictors(
    problem: Problem, predictors: np.ndarray, column: int, old: int, new: int
) -> None:
    """Move a column's site from value ``old`` (-1 for none) to ``new``."""
    layout = problem.links
    link, first_row, count, first_part, last_part = layout.columns[column]
    _, link_rows, offset, _ = layout.links[link]
    for part in range(first_part, last_part):
        predictor, feature, first_weight = layout.parts[part]
        change = problem.link_features[feature, new]
        change -= problem.link_features[feature, old] if old >= 0 else 0.0
        if change == 0:
            continue
        target, weights = (
            predictors[offset + predictor * link_rows :],
            layout.weights[first_weight:],
        )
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
    function, table = problem.link_calls[link]
    inputs = address_of(predictors[problem.links.links[link, 2] :])
    call(function, table, inputs, address_of(out), address_of(problem.links.rows[rows:]), count)


@inlined
def _call_general(problem: Problem, term: int, state: np.ndarray, out: np.ndarray) -> None:
    function, table = problem.general_calls[term]
    out[0], out[1] = 0.0, 1.0  # stays so if the term raises
    call(function, table, address_of(state), address_of(out), 0, 0)


@helper
def evaluate(problem: Problem, state: np.ndarray, cache: Cache) -> None:
    """Fill the cache from nothing but the state."""
    factors, quadratics, links = problem.factors, problem.quadratics, problem.links
    possible = problem.constant > -np.inf
    single, interactions, broken = problem.constant if possible else 0.0, 0.0, 1.0 - possible
    for factor in range(len(cache.position)):
        cache.position[factor] = factors.base[factor]
    for total in range(len(cache.totals)):
        cache.totals[total] = cache.pulls[total] = 0.0
    for entry in range(len(cache.predictors)):
        cache.predictors[entry] = problem.link_offsets[entry]

    for site in range(len(state)):
        value = state[site]
        possible = problem.unary[site, value] > -np.inf
        single += problem.unary[site, value] if possible else 0.0
        broken += not possible
        for entry in range(factors.start[site], factors.start[site + 1]):
            cache.position[factors.factor[entry]] += value * factors.stride[entry]
        for entry in range(quadratics.start[site], quadratics.start[site + 1]):
            feature = problem.quadratic_features[quadratics.feature[entry], value]
            cache.totals[quadratics.total[entry]] += feature
        for column in range(links.start[site], links.start[site + 1]):
            _shift_predictors(problem, cache.predictors, column, -1, value)

    for factor in range(len(cache.position)):
        term = problem.factor_weight[factor] * problem.tables[cache.position[factor]]
        interactions += term if term > -np.inf else 0.0
        broken += not term > -np.inf
    for total in range(len(cache.totals)):
        if cache.totals[total] != 0:
            _pull(problem, cache, total, cache.totals[total])
    for total in range(len(cache.totals)):
        scale = problem.quadratic_scale[quadratics.blocks[total, 0]]
        interactions += scale * cache.totals[total] * cache.pulls[total]
    for link in range(len(links.links)):
        _, count, _, first = links.links[link]
        _call_link(problem, link, cache.predictors, cache.link_values[first:], 0, count)
    finite, impossible = _split_sum(cache.link_values)
    for term in range(len(problem.general_calls)):
        _call_general(problem, term, state, cache.general_values[term])
        interactions += cache.general_values[term, 0]
        broken += cache.general_values[term, 1]
    cache.score[0], cache.score[1] = single, interactions + finite
    cache.score[2] = broken + impossible


@inlined
def _rate_quadratics(problem: Problem, scratch: Scratch, site: int, old: int) -> None:
    layout, features = problem.quadratics, problem.quadratic_features
    entries = range(np.intp(layout.start[site]), np.intp(layout.start[site + 1]))
    first_value, last_value = choices(problem, site, old)
    values = range(np.uintp(first_value), np.uintp(last_value))
    for entry in entries:
        total, own = layout.total[entry], features[layout.feature[entry]]
        form, first, size, row = layout.blocks[total]
        scale, present = problem.quadratic_scale[form], own[old]
        slope, curvature = (
            2 * scale * scratch.cache.pulls[total],
            scale * layout.matrices[row + total - first],
        )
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


@helper
def _rate_links(problem: Problem, scratch: Scratch, site: int, old: int) -> None:
    layout, cache, used = problem.links, scratch.cache, 0
    for column in range(layout.start[site], layout.start[site + 1]):
        link, first_row, count, _, _ = layout.columns[column]
        predictors, link_rows, offset, first_value = layout.links[link]
        rows = layout.rows[first_row:]
        for new in range(*choices(problem, site, old)):
            values = scratch.link_values[new, used : used + count]
            if new == old and count == link_rows:
                values = cache.link_values[first_value : first_value + count]
            elif new == old:
                for entry in range(count):
                    values[entry] = cache.link_values[first_value + rows[entry]]
            else:
                source, target = cache.predictors[offset:], scratch.predictors[offset:]
                if count == link_rows:
                    for entry in range(predictors * count):
                        target[entry] = source[entry]
                else:
                    for first in range(0, predictors * link_rows, link_rows):
                        for entry in range(count):
                            target[first + rows[entry]] = source[first + rows[entry]]
                _shift_predictors(problem, scratch.predictors, column, old, new)
                _call_link(problem, link, scratch.predictors, values, first_row, count)
            finite, impossible = _split_sum(values)
            scratch.gain[new, 0] += finite
            scratch.gain[new, 1] += impossible
        used += count


@helper
def _rate_general(problem: Problem, scratch: Scratch, state: np.ndarray, site: int) -> None:
    old = state[site]
    for term in range(len(problem.general_calls)):
        for new in range(problem.levels[site] if problem.general_sites[term, site] else 0):
            if new != old and problem.unary[site, new] > -np.inf:
                state[site] = new
                _call_general(problem, term, state, scratch.general_values[new, term])
                for part in range(2):
                    change = scratch.general_values[new, term, part]
                    scratch.gain[new, part] += change - scratch.cache.general_values[term, part]
    state[site] = old


@inlined
def rate(problem: Problem, scratch: Scratch, state: np.ndarray, site: int) -> None:
    """Set ``scratch.gain`` to the interactions and broken constraints at each value of a site."""
    factors, old = problem.factors, state[site]
    for new in range(*choices(problem, site, old)):
        gain, broken = 0.0, 0
        for entry in range(factors.start[site], factors.start[site + 1]):
            factor = factors.factor[entry]
            at = scratch.cache.position[factor] + (new - old) * factors.stride[entry]
            term = problem.factor_weight[factor] * problem.tables[np.uintp(at)]
            gain += term if term > -np.inf else 0.0
            broken += not term > -np.inf
        scratch.gain[new, 0], scratch.gain[new, 1] = gain, broken
    if len(problem.quadratic_scale):
        _rate_quadratics(problem, scratch, site, old)
    if len(problem.link_calls):
        _rate_links(problem, scratch, site, old)
    if len(problem.general_calls):
        _rate_general(problem, scratch, state, site)


@helper
def _move_links(problem: Problem, scratch: Scratch, site: int, old: int, new: int) -> None:
    layout, cache, used = problem.links, scratch.cache, 0
    for column in range(layout.start[site], layout.start[site + 1]):
        link, first_row, count, _, _ = layout.columns[column]
        _shift_predictors(problem, cache.predictors, column, old, new)
        values = cache.link_values[layout.links[link, 3] :]
        for entry in range(count):
            values[layout.rows[first_row + entry]] = scratch.link_values[new, used + entry]
        used += count


@inlined
def move(problem: Problem, scratch: Scratch, state: np.ndarray, site: int, new: int) -> None:
    """Give another value to the site that was rated last."""
    factors, quadratics, cache, old = (
        problem.factors,
        problem.quadratics,
        scratch.cache,
        state[site],
    )
    state[site] = new
    if problem.unary[site, old] > -np.inf:
        cache.score[0] -= problem.unary[site, old]
    else:
        cache.score[2] -= 1
    cache.score[0] += problem.unary[site, new]
    cache.score[1] += scratch.gain[new, 0] - scratch.gain[old, 0]
    cache.score[2] += scratch.gain[new, 1] - scratch.gain[old, 1]
    for entry in range(factors.start[site], factors.start[site + 1]):
        cache.position[factors.factor[entry]] += (new - old) * factors.stride[entry]
    for entry in range(quadratics.start[site], quadratics.start[site + 1]):
        features = problem.quadratic_features[quadratics.feature[entry]]
        if features[new] != features[old]:
            _pull(problem, cache, quadratics.total[entry], features[new] - features[old])
    if len(problem.link_calls):
        _move_links(problem, scratch, site, old, new)
    for term in range(len(problem.general_calls)):
        for part in range(2 if problem.general_sites[term, site] else 0):
            cache.general_values[term, part] = scratch.general_values[new, term, part]
