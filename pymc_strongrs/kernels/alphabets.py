"""The kernel for any finite alphabets, one replica at a time, and what it offers to moves.

``ref`` is a pointer to a `Chain`. At beta = 1 the weight of a state is the posterior's, and a
chain never breaks one more constraint than it does already.
"""

from typing import Any

import numpy as np

from pymc_strongrs.core.compiling import helper, inlined, kernel
from pymc_strongrs.graph.factors import IMPOSSIBLE
from pymc_strongrs.kernels import random, terms
from pymc_strongrs.kernels.elementary import exp, log
from pymc_strongrs.kernels.native import reference_to, run_moves
from pymc_strongrs.kernels.problem import Cache, Chain, Choices, Problem, Scratch

HARD = 1e100  # the price of a broken constraint at beta = 1
SWAP_RATE = 0.25  # per sweep, of a swap that costs about as much as one
CHEAP_SWAP_SITES = 16
REVERSE = -1  # as a label to swap with: reverse each site's alphabet instead
_FAR_BELOW = 1e3  # nats
_CLEARANCE = 1e-12  # from the ends of a CDF, where an impossible value could be picked

type Score = tuple[float, float, float]


@inlined
def price_at(beta: float) -> float:
    """Return what a broken constraint costs."""
    return min(-np.log1p(-beta), HARD)


@inlined
def uniform(ref: Any) -> float:
    """Draw from (0, 1)."""
    return random.uniform(ref.stream)


@inlined
def below(ref: Any, count: int) -> int:
    """Draw a whole number below ``count``."""
    return int(uniform(ref) * count)


@inlined
def accepts(ref: Any, gain: float) -> bool:
    """Apply Barker's rule which, unlike Metropolis's, is not periodic when two states tie."""
    return uniform(ref) * (1 + np.exp(-gain)) < 1


@inlined
def levels_of(ref: Any, site: int) -> int:
    """Return the number of a site's values."""
    return ref.problem.levels[site]


@inlined
def allows(ref: Any, site: int, value: int) -> bool:
    """Tell whether a site may be given a value. No temperature lifts a single-site constraint."""
    single = ref.choices.single
    if not 0 <= value < levels_of(ref, site):
        return False
    return single[site, value] - single[site, ref.state[site]] > IMPOSSIBLE


@inlined
def score(ref: Any) -> Score:
    """Return the single-site terms, the interactions and the broken constraints."""
    own = ref.scratch.cache.score
    return own[0], own[1], own[2]


@inlined
def gain(ref: Any, new: Any, old: Any) -> float:
    """Return the log of the ratio of two states' weights, from their scores."""
    return new[0] - old[0] + ref.beta * (new[1] - old[1]) - ref.price * (new[2] - old[2])


@helper
def evaluate(ref: Any, state: np.ndarray, cache: Cache) -> None:
    """Fill a cache from nothing but a state."""
    terms.evaluate(ref, state, cache)


@helper
def rate(ref: Any, site: int, first: int, last: int, step: int) -> None:
    """Do as `terms.rate`, for a range of values."""
    terms.rate(ref, site, range(first, last, step))


@helper
def force(ref: Any, site: int, value: int) -> None:
    """Give a site a value that it `allows`."""
    old: Any = np.intp(ref.state[site])
    if value != old:
        rate(ref, site, min(old, value), max(old, value) + 1, abs(value - old))
        terms.move(ref, site, value)


@helper
def trade(ref: Any, sites: np.ndarray) -> None:
    """Exchange the state of some sites with the trial state."""
    state, trial = ref.state, ref.scratch.trial_state
    for site in sites:
        value, trial[site] = trial[site], state[site]
        force(ref, site, np.intp(value))


@inlined
def log_sum(odds: np.ndarray) -> float:
    """Return the log of the sum of some exponentials."""
    best, total = -np.inf, 0.0
    for value in odds:
        best = max(best, value)
    for value in odds:
        total += exp(value - best)
    return best + log(total)


@inlined
def choose(ref: Any, odds: np.ndarray, reflected: int) -> int:
    """Draw an index from log-odds, which are spent, or reflect one (not -1) in their CDF."""
    best, total = -np.inf, 0.0
    for value in range(len(odds)):
        best = max(best, odds[value])
    for value in range(len(odds)):
        total += exp(odds[value] - best)
        odds[value] = total
    threshold, chosen = uniform(ref) * total, 0
    if reflected >= 0:
        lower = odds[reflected - 1] if reflected else 0.0
        inside = lower + threshold / total * (odds[reflected] - lower)
        threshold = min(max(total - inside, _CLEARANCE * total), total)
    for value in range(len(odds)):
        chosen += odds[value] < threshold
    return chosen


@helper
def heat_bath(ref: Any, beta: float, shares: np.ndarray, backwards: bool) -> None:
    """Redraw each site in turn from its conditional law; with ``shares``, only with that chance."""
    chain, price = ref, price_at(beta)
    single, rated, sites = chain.choices.single, chain.scratch.gain, len(chain.problem.levels)
    # Candidates for a continuous site are in order, so reflecting them speeds up mixing.
    reflects = len(chain.problem.choices.single) > 1 and chain.scratch.sweep[0] > 0
    for turn in range(sites):
        site = np.uintp(sites - 1 - turn if backwards else turn)
        if len(shares) and uniform(ref) > shares[site]:
            continue
        old, values = chain.state[site], range(np.uintp(chain.problem.levels[site]))
        terms.rate(chain, site, values)
        odds, fewest = chain.scratch.odds[: values.stop], np.inf
        for value in values:
            fewest = min(fewest, rated[value, 1] if single[site, value] > -np.inf else np.inf)
        if fewest == np.inf:
            continue
        for value in values:
            odds[value] = single[site, value] + beta * rated[value, 0]
            odds[value] -= price * (rated[value, 1] - fewest)
        if len(odds) == 2:
            new = np.intp(accepts(ref, odds[1] - odds[0]))
        else:
            new = choose(ref, odds, old if reflects else -1)
        if new != old:
            terms.move(chain, site, new)


@inlined
def sweep(ref: Any, shares: np.ndarray) -> None:
    """Do as `heat_bath`, at the chain's temperature."""
    heat_bath(ref, ref.beta, shares, False)


@inlined
def _next_allowed(ref: Any, site: int, value: int) -> int:
    """Return the first value from ``value`` on that a site allows, or -1."""
    while value < levels_of(ref, site) and not allows(ref, site, value):
        value += 1
    return value if value < levels_of(ref, site) else -1


@helper
def walk(ref: Any, sites: np.ndarray, out: np.ndarray) -> bool:
    """Write the log-weight of every state of some sites, the first changing fastest.

    The weights are relative to the present state's, and the sites are left in some other state.
    Return False if a site allows no value.
    """
    start, place = score(ref), len(sites)
    for entry in range(len(out)):
        out[entry] = -np.inf
    while True:
        for earlier in range(place):  # as in an odometer, these start again
            first = _next_allowed(ref, sites[earlier], np.intp(0))
            if first < 0:
                return False
            force(ref, sites[earlier], first)
        number, stride = 0, 1
        for site in sites:
            number += stride * ref.state[site]
            stride *= levels_of(ref, site)
        out[number] = gain(ref, score(ref), start)
        following = -1
        for place in range(len(sites)):
            following = _next_allowed(ref, sites[place], ref.state[sites[place]] + 1)
            if following >= 0:
                break
        if following < 0:
            return True
        force(ref, sites[place], following)


@helper
def force_number(ref: Any, sites: np.ndarray, number: int) -> None:
    """Put some sites in the state that `walk` gives a number."""
    for site in sites:
        number, value = divmod(number, levels_of(ref, site))
        force(ref, site, value)


@inlined
def is_heated(ref: Any) -> bool:
    """Tell whether the chain is hotter than the posterior."""
    return ref.beta < 1


@inlined
def value_at(ref: Any, site: int) -> Any:
    """Return a site's state."""
    return np.intp(ref.state[site])


@inlined
def try_pair(ref: Any, one: int, two: int, first: int, second: int) -> float:
    """Give two sites new values, and return the gain: -inf if either is not allowed."""
    if first == value_at(ref, one) or not (allows(ref, one, first) and allows(ref, two, second)):
        return -np.inf
    before = score(ref)
    force(ref, one, first)
    force(ref, two, second)
    return gain(ref, score(ref), before)


@inlined
def settle_pair(ref: Any, one: int, two: int, first: int, second: int, accepted: bool) -> None:
    """Give two sites their old values back, unless the new ones are accepted."""
    if not accepted:
        force(ref, two, second)
        force(ref, one, first)


@inlined
def _swapped(ref: Any, site: int, one: int, two: int) -> int:
    value = ref.state[site]
    if two == REVERSE:
        return levels_of(ref, site) - 1 - value
    return two if value == one else one if value == two else value


@inlined
def swap_is_due(ref: Any, sites: np.ndarray, outside: bool) -> bool:
    """Decide whether a swap is worth its cost in this sweep."""
    return (len(sites) < CHEAP_SWAP_SITES and not outside) or uniform(ref) < SWAP_RATE


@helper
def try_swap(ref: Any, sites: np.ndarray, outside: bool, one: int, two: int) -> float:
    """Return the gain of swapping two labels at some sites, or at all those ``outside`` them."""
    before, scratch = score(ref), ref.scratch
    trial, listed = scratch.trial_state, 0
    for turn in range(len(trial) - 1 if outside else len(sites)):
        site = turn if outside else sites[turn]
        spared = outside and listed < len(sites) and sites[listed] == site
        listed += spared
        value = ref.state[site] if spared else _swapped(ref, site, one, two)
        trial[site] = value if outside else ref.state[site]
        if not (spared or allows(ref, site, value)):
            for other in sites[: 0 if outside else len(sites)]:
                trial[other] = ref.state[other]
            return -np.inf
    if outside:
        evaluate(ref, trial, scratch.trial)
        return gain(ref, scratch.trial.score, before)
    for site in sites:
        force(ref, site, _swapped(ref, site, one, two))
    return gain(ref, score(ref), before)


@helper
def settle_swap(ref: Any, sites: np.ndarray, outside: bool, accepted: bool) -> None:
    """Keep or undo the swap that was tried last."""
    chain = ref
    if outside and accepted:
        for site in range(len(chain.state)):
            chain.state[site] = chain.scratch.trial_state[site]
        evaluate(ref, chain.state, chain.scratch.cache)
    elif not (outside or accepted):
        for site in sites:
            force(ref, site, chain.scratch.trial_state[site])


@inlined
def chain_of(
    problem: Problem,
    scratch: Scratch,
    number: int,
    state: np.ndarray,
    stream: np.ndarray,
    beta: float,
) -> Chain:
    """Put together what the moves need of one replica."""
    own, every = number % len(problem.choices.single), problem.choices
    choices = Choices(
        every.single[own],
        every.tempered[own],
        every.quadratic_features[own],
        every.link_features[own],
    )
    return Chain(problem, choices, scratch, state, stream, beta, price_at(beta))


@kernel
def advance(
    problem: Problem,
    scratch: Scratch,
    calls: np.ndarray,
    first_chain: int,
    states: np.ndarray,
    streams: np.ndarray,
    betas: np.ndarray,
    sweeps: int,
    draws: np.ndarray,
    first_draw: int,
    scores: np.ndarray,
) -> None:
    """Apply the moves ``sweeps`` times before each draw, for each row of ``states``.

    ``draws`` and ``scores`` are filled as by `ising.advance`. Caches are rebuilt on every call,
    so rounding errors have no time to add up.
    """
    for replica in range(len(states)):
        state, number = states[replica], first_chain + replica
        ref = reference_to(
            chain_of(problem, scratch, number, state, streams[replica], np.float64(betas[replica]))
        )
        evaluate(ref, state, ref.scratch.cache)
        for draw in range(scores.shape[1]):
            for turn in range(sweeps):
                scratch.sweep[0] = turn
                run_moves(calls, ref)
            for part in range(3):
                scores[replica, draw, part] = scratch.cache.score[part]
            for site in range(draws.shape[2]):
                draws[replica, first_draw + draw, site] = state[site]


@kernel
def tabulate(
    problem: Problem,
    scratch: Scratch,
    state: np.ndarray,
    stream: np.ndarray,
    start: np.ndarray,
    sites: np.ndarray,
    first_state: np.ndarray,
    out: np.ndarray,
) -> None:
    """Do as `walk` for each of some components, relative to its likeliest state.

    Those states are left in ``state``, and their score in the cache.
    """
    ref = reference_to(chain_of(problem, scratch, 0, state, stream, 1.0))
    evaluate(ref, state, ref.scratch.cache)
    for component in range(len(start) - 1):
        own = sites[start[component] : start[component + 1]]
        weights = out[first_state[component] : first_state[component + 1]]
        top = np.inf
        for _ in range(2):
            # Weights relative to an impossible or very unlikely state have lost their digits.
            if top > _FAR_BELOW:
                scratch.cache.score[0] = scratch.cache.score[1] = 0.0
                possible, best = walk(ref, own, weights), 0
                for number in range(len(weights)):
                    best = number if weights[number] > weights[best] else best
                top = weights[best]
                if possible:
                    force_number(ref, own, best)
        for number in range(len(weights)):
            weights[number] -= top if top > -np.inf else 0.0
    evaluate(ref, state, ref.scratch.cache)


def advance_boxed(arguments: Any) -> None:
    """Do as `advance`, given a pointer to its arguments."""
    advance(*arguments[0])
