"""From the evidence of one trace to its checks."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from math import isnan, sqrt

from pymc_strongrs.report.result import Cause, Check
from pymc_strongrs.statistics import limits
from pymc_strongrs.statistics.evidence import EXAMINED_DRAWS, MIN_EXAMINED_DRAWS, Evidence

N_CHECKS = 9  # On the signal. The one on the other variables makes ten.
CRITICAL = limits.critical_value(N_CHECKS + 1)


def trace_checks(
    evidence: Evidence, max_rhat: float = limits.MAX_RHAT, names: Sequence[Hashable] = ()
) -> list[Check]:
    """Give the checks that a trace allows, in order of precedence.

    Faults of the sampler come before those of the posterior, which they can imitate. A mismatch
    comes before both, since it causes them, but only where it can be told from them. ``names`` are
    the posterior's variables, if they are known.
    """
    feasibility = [] if isnan(evidence.infeasible) else [_feasibility(evidence)]
    if isnan(evidence.memory):
        return [*feasibility, _amount(evidence)]
    sampler = [_movement(evidence), *_controls(evidence), _memory(evidence)]
    sampler += [_agreement(evidence, max_rhat), *_others(evidence, max_rhat, names)]
    sampler.append(_amount(evidence))
    mixed = not any(check.cause for check in feasibility + sampler)
    posterior = [_states(evidence), _symmetry(evidence)]
    if not mixed:
        posterior = [check.in_doubt() for check in posterior]
    return [*feasibility, *_truth(evidence, mixed), *sampler, *posterior]


def _feasibility(e: Evidence) -> Check:
    count = round(e.infeasible * e.chains)
    finding = "Every draw has a positive probability."
    check = Check("feasibility", "chains with impossible draws", count, None, finding)
    if count:
        return check.unclear(Cause.INFEASIBLE, "They break a hard constraint: lp is -inf.")
    return check


def _amount(e: Evidence) -> Check:
    if e.chains < 2:
        check = Check("amount", "chains", e.chains, None, "")
        return check.unclear(Cause.TOO_LITTLE, "One chain has nothing to be compared with.")
    if e.started_apart and e.sweeps < limits.WARM_SWEEPS:
        check = Check("amount", "sweeps, warm-up included", e.sweeps, None, "")
        finding = f"Chains need {limits.WARM_SWEEPS} or more to show that they have mixed."
        return check.unclear(Cause.UNMIXED, finding)
    if e.draws < limits.MIN_CHAIN_DRAWS:
        check = Check("amount", "draws in each chain", e.draws, None, "")
        finding = f"It takes {limits.MIN_CHAIN_DRAWS} to see whether chains have mixed."
        return check.unclear(Cause.TOO_LITTLE, finding)
    if e.sites < limits.MIN_SITES:
        finding = (
            f"A state is a property of many sites, at least {limits.MIN_SITES}. With so few, read "
            "the posterior itself, with exact(model) or az.summary."
        )
        return Check("amount", "sites", e.sites, None, "").unclear(Cause.TOO_LITTLE, finding)
    finding = f"At least {limits.MIN_EFFECTIVE_DRAWS} are needed."
    check = Check("amount", "effective draws among those examined", e.ess, None, finding)
    if e.ess < limits.MIN_EFFECTIVE_DRAWS:
        return check.unclear(Cause.TOO_LITTLE, finding)
    return check


def _movement(e: Evidence) -> Check:
    count = e.frozen_sites * e.sites
    finding = "All chains agree on their values." if count else "Every site was seen to change."
    if count and not e.started_apart:
        finding += " That is a comfort only if they started apart."
    check = Check("movement", "sites never seen to move", count, None, finding)
    if e.draws < limits.MIN_CHAIN_DRAWS:
        return check.in_doubt()
    still = e.frozen_sites > limits.FROZEN
    # Chains that move freely within different states are left to the check on mixing.
    if e.memory > limits.FROZEN or (e.split_sites and (still or not _remembers(e))):
        finding = "The chains are frozen, each at values of its own."
        if e.round_trips == 0:
            finding += " Most never completed a round trip through the temperatures."
        return check.unclear(Cause.FROZEN, finding)
    if e.split_sites:
        return replace(check, verdict="inconclusive", finding="The chains disagree on some.")
    if still and e.started_apart:
        return replace(check, finding="The posterior is sharp: independent starts all led here.")
    if still and not (e.sign_symmetry or e.label_symmetry):
        finding = (
            "The posterior is sharp, or the chains are frozen at a shared start. The trace does "
            "not say whether they started apart."
        )
        return check.unclear(Cause.FROZEN, finding)
    return check


def _controls(e: Evidence) -> list[Check]:
    if isnan(e.stranded):
        return []
    finding = "Chains started at the truth and chains started at random reach the same place."
    figure = "lead of the controls in overlap with the truth"
    check = Check("controls", figure, e.control_gap, e.control_gap_mcse, finding)
    if not e.stranded:
        return [check]
    finding = (
        f"{e.stranded * e.chains:.0f} of {e.chains:.0f} replicas did not reach the state in which "
        "chains started at the truth remain."
    )
    had_time = e.sweeps >= 2 * limits.WARM_SWEEPS
    return [check.unclear(Cause.METASTABLE if had_time else Cause.UNMIXED, finding)]


def _remembers(e: Evidence) -> bool:
    return e.memory > limits.MAX_MEMORY


def _is_wide(e: Evidence) -> bool:
    return e.coupling > limits.max_coupling(e.sites)


def _apart(check: Check, e: Evidence, finding: str) -> Check:
    """Tell chains that need more time from chains that have settled in different states."""
    # On a plateau, neither what a chain keeps nor what it loses depends much on the lag.
    plateau = e.memory > 0.75 * e.short_memory and 1 - e.memory < 2 * (1 - e.short_memory)
    settled = _remembers(e) and plateau and e.draws >= limits.MIN_CHAIN_DRAWS
    if settled or (e.warmup_sweeps >= limits.WARM_SWEEPS and (e.capped or _is_wide(e))):
        finding += " They stay in different states for long, so the states' weights are unknown."
        return check.unclear(Cause.STATES, finding)
    return check.unclear(Cause.UNMIXED, finding)


def _memory(e: Evidence) -> Check:
    limit = f"(limit {limits.MAX_MEMORY})"
    figure = "share of variance that a chain keeps for half the run"
    check = Check("memory", figure, e.memory, e.memory_mcse, f"Chains forget their past {limit}.")
    if _remembers(e):
        return _apart(check, e, f"Each chain resembles its own past more than the others {limit}.")
    return check


def _agreement(e: Evidence, max_rhat: float) -> Check:
    # The standard deviation of split R-hat for independent draws.
    examined = min(e.draws, max(EXAMINED_DRAWS // e.chains, MIN_EXAMINED_DRAWS))
    error = sqrt(2 / (2 * e.chains - 1)) / examined
    limit = max(max_rhat, 1 + CRITICAL * error)
    finding = f"The chains agree and do not drift (limit {limit:.2f})."
    check = Check("agreement", "R-hat of the overlap and log-density", e.rhat, error, finding)
    if e.rhat > limit:
        return _apart(check, e, f"The chains disagree or drift (limit {limit:.2f}).")
    return check


def _others(e: Evidence, max_rhat: float, names: Sequence[Hashable]) -> list[Check]:
    limit = sqrt(1 - max_rhat**-2)  # the gap between two groups of chains that gives this R-hat
    if e.other_gap > limit:
        name = repr(names[int(e.other_variable)]) if names else "another variable"
        figure = f"gap between chains in {name}, in % of its spread"
        check = Check("variables", figure, 100 * e.other_gap, None, "")
        finding = f"The chains of {name} disagree or drift (limit {100 * limit:.0f})."
        return [check.unclear(Cause.UNMIXED, finding)]
    check = Check("variables", "other variables whose chains are apart", 0, None, "All agree.")
    if e.dropped > 0:
        finding = "Those that align left out, listed in aligned_dropped, could not be examined."
        return [check.unclear(Cause.DROPPED, finding)]
    return [] if isnan(e.other_gap) else [check]


def _truth(e: Evidence, mixed: bool) -> list[Check]:
    """Test the Nishimori identities: under the right model the truth is one more draw."""
    has_controls = not isnan(e.stranded)
    if isnan(e.truth_gap) or not (mixed or (has_controls and e.draws >= limits.MIN_CHAIN_DRAWS)):
        return []
    finding = "The truth looks like one more draw, as it should (Nishimori identity)."
    figure = "excess distance from the truth to its nearest draw"
    check = Check("truth", figure, e.isolation_gap, e.isolation_spread, finding)
    if _stands_out(e.isolation_gap, e.isolation_spread, e.isolation_tail):
        finding = "The truth is further from the draws than they are from each other"
    elif mixed and _stands_out(e.truth_gap, e.truth_spread, e.truth_tail):
        finding = "The truth is closer to the draws than they are to each other"
        figure = "the truth's overlap with the draws, less their own"
        check = Check("truth", figure, e.truth_gap, e.truth_spread, finding)
    elif e.density_gap > limits.FAR * e.density_spread and e.density_tail < limits.FALSE_ALARM / 10:
        finding = "The model finds the truth far less or more likely than its own draws"
        figure = "distance of the truth's log-density from the draws'"
        check = Check("truth", figure, e.density_gap, e.density_spread, finding)
    else:
        return [check]
    finding += ", which the model that made the data would not allow (Nishimori identity)."
    if not has_controls:
        finding += " Without control chains, a state that no chain found would look the same."
    return [check.failed(Cause.MISMATCH, finding)]


def _stands_out(gap: float, spread: float, tail: float) -> bool:
    """Ask the draws' own tail too, since their law need not be normal."""
    return gap > CRITICAL * spread and tail < limits.FALSE_ALARM / 2


def _states(e: Evidence) -> Check:
    limit = f"(limit {limits.max_coupling(e.sites):.0f})"
    figure = "sites that move together"
    if e.sign_symmetry or e.label_symmetry:
        figure += ", symmetry aside"
    finding = f"Fluctuations are local, as in a single state {limit}."
    check = Check("states", figure, e.coupling, e.coupling_mcse, finding)
    if _is_wide(e):
        finding = f"Large groups of sites change as one: there are several states {limit}."
        return check.failed(Cause.STATES, finding)
    return check


def _symmetry(e: Evidence) -> Check:
    finding = "No mirror images or label switching showed."
    figure = "sites that move together before aligning"
    check = Check("symmetry", figure, e.raw_coupling, e.raw_coupling_mcse, finding)
    among = "the draws" if isnan(e.truth_gap) else "the draws and the truth"
    if e.sign_symmetry:
        finding = f"Among {among}, some are mirror images of others, with all sites flipped."
        return check.failed(Cause.SIGN, finding)
    if e.label_symmetry:
        finding = f"Among {among}, some differ from others mainly by a renaming of the labels."
        return check.failed(Cause.LABELS, finding)
    return check
