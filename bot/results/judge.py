"""From rounds of measurements to a verdict on each case, and whether to measure again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean

from bot.results.evidence import MIN_ROUNDS, Evidence, Plan
from bot.results.limits import Limits
from bot.results.model import CaseResult, Comparison, Round, Verdict
from bot.results.options import DEFAULT_RULES, Rules
from bot.results.series import Pair, Series, follow

QUIET = math.log(1.05)
"""A case is called unchanged only if its interval rules out a change of this size."""


@dataclass(frozen=True)
class _Finding:
    verdict: Verdict
    note: str | None = None
    in_doubt: bool = False
    centre: Pair | None = None
    evidence: Evidence | None = None


def compare(
    rounds: Sequence[Round], rules: Rules = DEFAULT_RULES, *, final: bool = False
) -> Comparison:
    """Judge the rounds so far. Call it after each round until `another_round` is false.

    With `final`, time has run out: judge what there is and ask for no more.
    """
    last = final or len(rounds) >= rules.max_rounds
    if not rounds:
        return Comparison(cases=[], rounds=0, another_round=not last)
    # Counted in the first round, which runs everything, so that the plan never shifts.
    judged = sum(1 for each in rounds[0].head if each.value and each.better)
    plan = Plan.of(judged, max(rules.max_rounds, len(rounds)))
    cases, in_doubt = [], []
    for series in follow(rounds):
        finding = _without_statistics(series) or _measured(series, rules, plan, last)
        cases.append(_result(series, finding))
        if finding.in_doubt and not last:
            in_doubt.append(series.case)
    return Comparison(
        cases=cases,
        rounds=len(rounds),
        another_round=bool(in_doubt),
        in_doubt=list(dict.fromkeys(in_doubt)),
    )


def _without_statistics(series: Series) -> _Finding | None:
    """The finding for a case that has nothing to compare, or no way to compare it."""
    base, head = series.base, series.head
    if head.error and (not base.error or (base.values and not head.values)):
        return _Finding("broken", head.error)
    if head.error and not series.pairs:
        return _Finding("not-judged", f"broken on both sides: {head.error}")
    if not head.values:
        verdict: Verdict = "missing" if base.values else "not-judged"
        return _Finding(verdict, head.skip or "not in head's results")
    if not base.values:
        reason = base.error or base.skip
        return _Finding("new", reason and f"at base: {reason}")
    if series.other_unit is not None:
        return _Finding("not-judged", f"{series.other_unit!r} does not convert to {series.unit!r}")
    if series.better is None:
        return _Finding("not-judged", "the unit does not say which way is better; set `better`")
    if not series.pairs:
        return _Finding("inconclusive", "never measured on both sides in one round")
    if min(head.values) <= 0:
        return _Finding("broken", "the value is not positive")
    if min(base.values) <= 0:
        return _Finding("not-judged", "the value at base is not positive")
    return None


def _measured(series: Series, rules: Rules, plan: Plan, last: bool) -> _Finding:
    limits = Limits.of(series, rules)
    if plan.max_rounds < MIN_ROUNDS:
        return _by_threshold(series, limits, last)
    for count in series.absences:
        # Later rounds may leave out what is settled, and only that.
        if not count or _weigh(series.pairs[:count], limits, plan, last=False).in_doubt:
            return _Finding("missing", "left out of head's results while still in doubt")
    finding = _weigh(series.pairs, limits, plan, last=last)
    if series.head.error:
        return replace(finding, note=f"sometimes fails on both sides: {series.head.error}")
    return finding


def _by_threshold(series: Series, limits: Limits, last: bool) -> _Finding:
    """Too few rounds are allowed to learn the noise, so the project's own limit decides."""
    if series.absences:
        return _Finding("missing", "left out of head's results in one round")
    if limits.threshold is None:
        return _Finding("not-judged", "too few rounds to know the noise, and no threshold is set")
    if not last:
        return _Finding("inconclusive", "too few rounds", in_doubt=True)
    verdicts = {limits.verdict(pair) for pair in series.pairs}
    verdict = verdicts.pop() if len(verdicts) == 1 else "inconclusive"
    return _Finding(verdict, "judged by its threshold alone")


def _weigh(pairs: Sequence[Pair], limits: Limits, plan: Plan, *, last: bool) -> _Finding:
    if len(pairs) < MIN_ROUNDS:
        return _Finding("inconclusive", "too few rounds", in_doubt=True)
    pairs, trim = sorted(pairs, key=limits.loss), plan.trim(len(pairs))
    evidence = Evidence.of([limits.loss(pair) for pair in pairs], trim)
    centre = _centre(pairs[trim : len(pairs) - trim])
    found = _Finding(limits.verdict(centre), centre=centre, evidence=evidence)
    cannot_wait = last and (evidence.is_blatant or limits.threshold is not None)
    ripe = len(pairs) >= plan.first_verdict or cannot_wait
    if found.verdict != "unchanged" and ripe and evidence.proves_change(plan.risk(last=last)):
        return found
    loss_limit, gain_limit = limits.loss_limit(centre.base), limits.gain_limit(centre.base)
    if evidence.hints_at_loss(loss_limit, plan):
        return replace(found, verdict="inconclusive", note="may be worse", in_doubt=True)
    if evidence.hints_at_gain(gain_limit, plan):
        return replace(found, verdict="inconclusive", note="may be better", in_doubt=True)
    quiet = max(QUIET, limits.loss_limit(centre.base, rounding=False))
    if found.verdict == "unchanged" and abs(evidence.loss) + evidence.margin <= quiet:
        return found
    coarse = limits.resolution > QUIET * centre.base
    note = "rounded too coarsely to tell" if coarse else "too noisy to tell"
    return replace(found, verdict="inconclusive", note=note)


def _centre(pairs: Sequence[Pair]) -> Pair:
    """Geometric means, whose ratio is the change that was tested, less floating-point dust."""
    return Pair(*(float(f"{geometric_mean(side):.13g}") for side in zip(*pairs, strict=True)))


def _result(series: Series, finding: _Finding) -> CaseResult:
    base, head = finding.centre or (series.base.typical, series.head.typical)
    if finding.verdict in ("broken", "missing"):
        head = None
    if series.other_unit is not None:
        base = None  # It would be shown in head's unit.
    change = head / base - 1 if base and head is not None else None
    low = high = blind_spot = None
    if change is not None and finding.evidence:
        spread = math.exp(min(finding.evidence.margin, 100))
        low, high = (1 + change) / spread - 1, (1 + change) * spread - 1
        if finding.verdict in ("unchanged", "inconclusive"):
            blind_spot = max(high if series.better == "lower" else -low, 0.0)
    return CaseResult(
        case=series.case,
        metric=series.metric,
        unit=series.unit,
        better=series.better,
        verdict=finding.verdict,
        base=base,
        head=head,
        change=change,
        low=low,
        high=high,
        blind_spot=blind_spot,
        note=finding.note,
        rounds=len(series.pairs),
    )
