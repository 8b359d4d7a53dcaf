"""Heat-bath sweeps for any finite alphabets, one replica at a time.

At inverse temperature beta a state has weight ``exp(single + beta * interactions) *
(1 - beta) ** broken``. At beta = 1 that is the posterior, and a chain never breaks one more
constraint than it does already.
"""

from typing import Any

import numpy as np

from pymc_strongrs.kernels.elementary import exp
from pymc_strongrs.kernels.problem import Problem, Scratch
from pymc_strongrs.kernels.random import uniform
from pymc_strongrs.kernels.terms import choices, evaluate, move, rate
from pymc_strongrs.kernels.vector import helper, inlined, kernel

HARD = 1e100  # the price of a broken constraint at beta = 1
RELABEL_RATE = 0.25  # per sweep; a global move costs about half a sweep


@inlined
def _below(count: int, stream: np.ndarray) -> int:
    return int(uniform(stream) * count)


@inlined
def _accepts(gain: float, stream: np.ndarray) -> bool:
    return uniform(stream) * (1 + np.exp(-gain)) < 1


@inlined
def _gain(new: Any, old: Any, beta: float, price: float) -> float:
    return new[0] - old[0] + beta * (new[1] - old[1]) - price * (new[2] - old[2])


@inlined
def _two_labels(levels: int, stream: np.ndarray) -> tuple[int, int]:
    one = _below(levels, stream)
    return one, (one + 1 + _below(levels - 1, stream)) % levels


@inlined
def _swapped(value: int, one: int, two: int) -> int:
    return two if value == one else one if value == two else value


@inlined
def _choose(
    problem: Problem,
    scratch: Scratch,
    site: int,
    old: int,
    beta: float,
    price: float,
    reflect: bool,
    stream: np.ndarray,
) -> int:
    """Draw a value for the site that was rated last, or reflect the old one in the law's CDF."""
    (first, last), gain, odds = choices(problem, site, old), scratch.gain, scratch.odds
    values = range(np.uintp(first), np.uintp(last))
    fewest, best = np.inf, -np.inf
    for value in values:
        fewest = min(fewest, gain[value, 1] if problem.unary[site, value] > -np.inf else np.inf)
    for value in values:
        odds[value] = problem.unary[site, value] + beta * gain[value, 0]
        odds[value] -= price * (gain[value, 1] - fewest)
        best = max(best, odds[value])
    if last - first == 2:
        return first + _accepts(odds[first + 1] - odds[first], stream)
    total = 0.0
    for value in values:
        total += exp(odds[value] - best)
        odds[value] = total
    threshold, chosen = uniform(stream) * total, first
    if reflect:
        below = odds[old - 1] if old > first else 0.0
        # Keep clear of 0 and of the total, where an impossible value could be picked.
        inside = below + threshold / total * (odds[old] - below)
        threshold = min(max(total - inside, 1e-12 * total), total)
    for value in values:
        chosen += odds[value] < threshold
    return chosen


@helper
def _force(problem: Problem, scratch: Scratch, state: np.ndarray, site: int, value: int) -> None:
    rate(problem, scratch, state, site)
    move(problem, scratch, state, site, value)


@helper
def _exchange(
    problem: Problem,
    scratch: Scratch,
    state: np.ndarray,
    beta: float,
    price: float,
    stream: np.ndarray,
) -> None:
    """Offer two sites each other's value, which keeps a constraint on a count intact."""
    sites, score = len(problem.levels), scratch.cache.score
    one = _below(sites, stream)
    two = (one + 1 + _below(min(sites, 8) if uniform(stream) < 0.5 else sites, stream)) % sites
    first, second = state[one], state[two]
    if first == second or min(problem.unary[one, second], problem.unary[two, first]) == -np.inf:
        return
    before = score[0], score[1], score[2]
    _force(problem, scratch, state, one, second)
    _force(problem, scratch, state, two, first)
    if not _accepts(_gain(score, before, beta, price), stream):
        _force(problem, scratch, state, two, second)
        _force(problem, scratch, state, one, first)


@helper
def _relabel_cluster(
    problem: Problem,
    scratch: Scratch,
    state: np.ndarray,
    sites: np.ndarray,
    beta: float,
    price: float,
    stream: np.ndarray,
) -> None:
    """Offer to swap two labels across sites that constraints would not let move one by one."""
    one, two = _two_labels(problem.levels[sites[0]], stream)
    for site in sites:
        if not problem.unary[site, _swapped(state[site], one, two)] > -np.inf:
            return
    score = scratch.cache.score
    before = score[0], score[1], score[2]
    for undoing in (False, True):
        if undoing and _accepts(_gain(score, before, beta, price), stream):
            return
        for site in sites:
            if state[site] == one or state[site] == two:
                _force(problem, scratch, state, site, _swapped(state[site], one, two))


@helper
def _relabel(
    problem: Problem,
    scratch: Scratch,
    state: np.ndarray,
    beta: float,
    price: float,
    stream: np.ndarray,
) -> None:
    """Offer to swap two labels, or to reverse the alphabet, across a whole group of sites."""
    first, last = problem.groups[_below(len(problem.groups), stream)]
    levels, trial = problem.levels[first], scratch.trial_state
    one, two = _two_labels(levels, stream)
    reverse = levels > 3 and uniform(stream) < 0.25
    for site in range(len(state)):
        value = state[site]
        if first <= site < last:
            value = levels - 1 - value if reverse else _swapped(value, one, two)
        if not problem.unary[site, value] > -np.inf:
            return
        trial[site] = value
    evaluate(problem, trial, scratch.trial)
    if _accepts(_gain(scratch.trial.score, scratch.cache.score, beta, price), stream):
        for site in range(first, last):
            state[site] = trial[site]
        evaluate(problem, state, scratch.cache)


@kernel
def advance(
    problem: Problem,
    scratch: Scratch,
    states: np.ndarray,
    streams: np.ndarray,
    betas: np.ndarray,
    sweeps: int,
    draws: np.ndarray,
    first_draw: int,
    scores: np.ndarray,
) -> None:
    """Run ``sweeps`` sweeps before each draw, for each row of ``states``.

    ``draws`` and ``scores`` are filled as by `ising.advance`. Caches are rebuilt on every call,
    so rounding errors have no time to add up.
    """
    for replica in range(len(states)):
        state, stream, beta = states[replica], streams[replica], betas[replica]
        price = min(-np.log1p(-beta), HARD)
        evaluate(problem, state, scratch.cache)
        for draw in range(scores.shape[1]):
            for sweep in range(sweeps):
                reflect = problem.overrelaxes and sweep > 0
                for site in range(len(problem.levels)):
                    rate(problem, scratch, state, site)
                    value = _choose(
                        problem, scratch, site, state[site], beta, price, reflect, stream
                    )
                    if value != state[site]:
                        move(problem, scratch, state, site, value)
                for _ in range(1 + len(problem.levels) // 4 if problem.exchanges else 0):
                    _exchange(problem, scratch, state, beta, price, stream)
                for cluster in range(len(problem.cluster_start) - 1):
                    first, last = problem.cluster_start[cluster : cluster + 2]
                    # A large one costs a sweep, so it is offered as rarely as a global move.
                    if last - first < 16 or uniform(stream) < RELABEL_RATE:
                        sites = problem.cluster_sites[first:last]
                        _relabel_cluster(problem, scratch, state, sites, beta, price, stream)
                if len(problem.groups) and uniform(stream) < RELABEL_RATE:
                    _relabel(problem, scratch, state, beta, price, stream)
            for part in range(3):
                scores[replica, draw, part] = scratch.cache.score[part]
            for site in range(draws.shape[2]):
                draws[replica, first_draw + draw, site] = state[site]


@kernel
def enumerate_states(problem: Problem, scratch: Scratch, log_density: np.ndarray) -> None:
    """Evaluate every state, with the first site changing fastest."""
    state, score = scratch.trial_state, scratch.cache.score
    for number in range(len(log_density)):
        rest = number
        for site in range(len(problem.levels)):
            rest, state[site] = divmod(rest, problem.levels[site])
        evaluate(problem, state, scratch.cache)
        log_density[number] = -np.inf if score[2] else score[0] + score[1]
