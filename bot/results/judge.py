"""Judges a benchmark: a verdict on each case from the rounds so far, and whether to run more."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from bot.results import statistics, units
from bot.results.limits import EffectLimits
from bot.results.model import CaseResult, Comparison, Round, Undecided, Verdict
from bot.results.options import DEFAULT_RULES, Rules
from bot.results.planning import CasePlan, plan_cases
from bot.results.records import is_renamed
from bot.results.series import ZERO, Pair, Series, build_series

UNCHANGED_WITHIN = math.log(1.05)
"""A case is called unchanged only if its interval rules out a change of this size."""
COMPLETED_SHARE = 0.9
"""A base that completed less than this share of head's requests did other work."""
PAIRS_FOR_NOISY_CASES = 4
"""A fourth pair takes over a third off the interval of three."""
_COMPARED: tuple[Verdict, ...] = ("improved", "unchanged", "inconclusive")
_BY_THRESHOLD = "judged by its threshold alone"
_TOO_NOISY = "too noisy to tell"


@dataclass(frozen=True)
class _Judgement:
    verdict: Verdict
    note: str | None = None
    in_doubt: bool = False
    centre: Pair | None = None
    estimate: statistics.LossEstimate | None = None
    looks_worse: bool = False
    noise: float | None = None


def compare(
    rounds: Sequence[Round], rules: Rules = DEFAULT_RULES, *, final: bool = False
) -> Comparison:
    """Judge the rounds so far. Call it after each round until `another_round` is false.

    With `final`, time has run out: judge what there is and ask for no more.
    """
    last = final or len(rounds) >= rules.max_rounds
    if not rounds:
        return Comparison(cases=[], rounds=0, another_round=not last, interleaved=rules.interleaved)
    # Counted in the first round, which runs everything, so that the plan never shifts.
    judged = sum(1 for each in rounds[0].head if each.value is not None and each.better)
    cases = build_series(rounds)
    plans = plan_cases(cases, rules, judged, max(rules.max_rounds, len(rounds)))
    judgements = [
        _judge_uncomparable(series) or _judge_series(series, plan, last)
        for series, plan in zip(cases, plans, strict=True)
    ]
    found = list(zip(cases, judgements, strict=True))
    times_noisy = rules.interleaved and len(rounds) < PAIRS_FOR_NOISY_CASES <= rules.pairs_at_once
    in_doubt = [
        series
        for (series, judgement), plan in zip(found, plans, strict=True)
        if not last and (judgement.in_doubt or (times_noisy and _is_worth_a_pair(judgement, plan)))
    ]
    comparison = Comparison(
        cases=[_case_result(series, judgement) for series, judgement in found],
        rounds=len(rounds),
        another_round=bool(in_doubt),
        in_doubt=_cases_to_rerun(in_doubt, cases),
        interleaved=rules.interleaved,
    )
    if comparison.failed:
        return comparison
    return comparison.model_copy(update={"undecided": _undecided(cases, judgements)})


def _is_worth_a_pair(judgement: _Judgement, plan: CasePlan) -> bool:
    """Cases with a wide limit, such as launch times, would nearly always ask for it."""
    return judgement.note == _TOO_NOISY and not plan.has_wide_limit


def _cases_to_rerun(in_doubt: Sequence[Series], cases: Sequence[Series]) -> list[str]:
    """A suite can pick a case only by its own name for it. Failing that, it must run them all."""
    if any(each.names != {each.case} or is_renamed(each.case) for each in in_doubt):
        in_doubt = cases
    return list(dict.fromkeys(name for each in in_doubt for name in sorted(each.names)))


def _undecided(cases: Sequence[Series], judgements: Sequence[_Judgement]) -> Undecided | None:
    if any(judgement.looks_worse for judgement in judgements):
        return "looks-worse"
    if any(judgement.verdict in _COMPARED for judgement in judgements):
        return None
    measured = [series for series in cases if series.head.values]
    if any(series.other_unit is not None for series in measured):
        return "other-units"
    # Without a baseline nothing is paired, but the next pull request would meet the same lack.
    measured = [series for series in measured if series.pairs] or measured
    return "no-direction" if measured and not any(each.better for each in measured) else None


def _judge_uncomparable(series: Series) -> _Judgement | None:
    """The judgement of a case that has nothing to compare, or no way to compare it."""
    base, head = series.base, series.head
    if head.error and (not base.error or (base.values and not head.values)):
        return _Judgement("broken", head.error)
    if head.error and not series.pairs:
        return _Judgement("not-judged", f"broken on both sides: {head.error}")
    if series.sums_other_cases:
        return _Judgement("not-judged", "it sums up other cases at base than at head")
    if not head.values:
        verdict: Verdict = "missing" if base.values else "not-judged"
        return _Judgement(verdict, head.skip or "not in head's results")
    if not base.values:
        reason = base.error or base.skip
        return _Judgement("new", reason and f"at base: {reason}")
    return _judge_values(series)


def _judge_values(series: Series) -> _Judgement | None:
    """The judgement of a case whose two sides have values that cannot be compared."""
    base, head = series.base, series.head
    if base.completed is not None and head.completed is not None:
        counts = f"{head.completed} requests completed at head, and {base.completed} at base"
        if head.completed < base.completed:
            return _Judgement("broken", counts)
        if base.completed < COMPLETED_SHARE * head.completed:
            return _Judgement("not-judged", counts)
    if series.other_unit is not None:
        note = f"'{series.other_unit}' does not convert to '{series.unit}'"
        return _Judgement("not-judged", note)
    if series.better is None:
        return _Judgement("not-judged", "the unit does not say which way is better; set `better`")
    if not series.pairs:
        return _Judgement("inconclusive", "never measured on both sides in one round")
    least = 0.0 if units.can_be_zero(series.metric, series.unit) else ZERO
    if min(head.values) < least:
        return _Judgement("broken", "the value is not positive")
    if min(base.values) < least:
        return _Judgement("not-judged", "the value at base is not positive")
    return None


def _judge_series(series: Series, plan: CasePlan, last: bool) -> _Judgement:
    """The judgement of a case that both sides measured."""
    if plan.sampling.max_rounds < statistics.MIN_ROUNDS:
        return _judge_by_threshold(series, plan.limits, last)
    for count in series.absences:
        # Later rounds may leave out what is settled, and only that.
        if not count or _judge_pairs(series.pairs[:count], plan, last=False).in_doubt:
            return _Judgement("missing", "left out of head's results while still in doubt")
    judgement = _judge_pairs(series.pairs, plan, last=last)
    if last and judgement.in_doubt:
        judgement = _judge_at_end(judgement, series.pairs, plan)
    if series.head.error:
        return replace(judgement, note=f"sometimes fails on both sides: {series.head.error}")
    return judgement


def _judge_by_threshold(series: Series, limits: EffectLimits, last: bool) -> _Judgement:
    """Too few rounds are allowed to learn the noise, so the project's own limit decides."""
    if series.absences:
        return _Judgement("missing", "left out of head's results in one round")
    if limits.threshold is None:
        return _Judgement("not-judged", "too few rounds to know the noise, and no threshold is set")
    if not last:
        return _Judgement("inconclusive", "too few rounds", in_doubt=True)
    return _Judgement(_verdict_of_every_round(series.pairs, limits), _BY_THRESHOLD)


def _verdict_of_every_round(pairs: Sequence[Pair], limits: EffectLimits) -> Verdict:
    verdicts = {limits.verdict(pair) for pair in pairs}
    return verdicts.pop() if len(verdicts) == 1 else "inconclusive"


def _judge_at_end(judgement: _Judgement, pairs: Sequence[Pair], plan: CasePlan) -> _Judgement:
    """What becomes of a case that is still in doubt when no round can follow."""
    limits, sampling = plan.limits, plan.sampling
    if plan.could_be_noise(pairs):
        return replace(judgement, note="may be worse, but the suite swings as far by itself")
    if limits.threshold is not None:
        verdict = _verdict_of_every_round(pairs, limits)
        if verdict == "regressed" or len(pairs) < statistics.MIN_ROUNDS:
            return replace(judgement, verdict=verdict, note=_BY_THRESHOLD)
    limit = limits.loss_limit(median(pair.base for pair in pairs))
    worse = statistics.looks_clearly_worse(sorted(map(limits.loss, pairs)), limit)
    if not worse and len(pairs) >= statistics.MIN_ROUNDS:
        # It passes the test, but in too few rounds to rule out a streak of luck.
        paired = limits.evidence(pairs, sampling.trim(len(pairs))).paired
        risk = sampling.risk(last=True) * statistics.PAIRED_SHARE
        worse = paired.loss > limit and paired.proves_change(risk)
    return replace(judgement, note="looks clearly worse", looks_worse=True) if worse else judgement


def _judge_pairs(pairs: Sequence[Pair], plan: CasePlan, *, last: bool) -> _Judgement:
    """The statistical test of one case, on its paired values."""
    if len(pairs) < statistics.MIN_ROUNDS:
        return _Judgement("inconclusive", "too few rounds", in_doubt=True)
    limits, sampling = plan.limits, plan.sampling
    pairs, trim = sorted(pairs, key=limits.loss), sampling.trim(len(pairs))
    evidence = limits.evidence(pairs, trim)
    estimate, centre = evidence.paired, _centre(pairs[trim : len(pairs) - trim])
    verdict = limits.verdict(centre)
    found = _Judgement(verdict, centre=centre, estimate=estimate, noise=evidence.trend.noise)
    cannot_wait = last and (estimate.is_large or limits.threshold is not None)
    candidate = verdict != "unchanged" and (len(pairs) >= sampling.first_verdict or cannot_wait)
    if candidate and evidence.proves_change(sampling.risk(last=last), last=last):
        return found
    if masked := _judge_without_outliers(pairs, estimate.losses, plan):
        return replace(masked, noise=found.noise)
    if plan.pursues_loss(pairs, evidence, limits.loss_limit(centre.base)):
        return replace(found, verdict="inconclusive", note="may be worse", in_doubt=True)
    if verdict == "improved" and plan.pursues_gain(evidence, limits.gain_limit(centre.base)):
        return replace(found, verdict="inconclusive", note="may be better", in_doubt=True)
    bound = max(UNCHANGED_WITHIN, limits.loss_limit(centre.base, rounding=False))
    if verdict == "unchanged" and abs(estimate.loss) + estimate.margin <= bound:
        return found
    coarse = limits.resolution > UNCHANGED_WITHIN * centre.base
    note = "rounded too coarsely to tell" if coarse else _TOO_NOISY
    return replace(found, verdict="inconclusive", note=note)


def _judge_without_outliers(
    pairs: Sequence[Pair], losses: Sequence[float], plan: CasePlan
) -> _Judgement | None:
    """A loss that a few outliers hide. It proves nothing until the plan has trimmed them."""
    limits, outliers = plan.limits, statistics.low_outliers(losses)
    if not outliers or not plan.pursues_rest(pairs[outliers:]):
        return None
    # Among three rounds of plain noise, two often agree. Each side's own median tells that apart.
    typical = Pair(*map(median, zip(*pairs, strict=True)))
    if limits.verdict(typical) != "regressed" and losses[outliers - 1] > -statistics.LARGE_CHANGE:
        return None
    note = f"may be worse; shown without {outliers} wild round{'s' if outliers > 1 else ''}"
    rest = statistics.LossEstimate.of(losses[outliers:], trim=0)
    return _Judgement("inconclusive", note, True, _centre(pairs[outliers:]), rest)


def _centre(pairs: Sequence[Pair]) -> Pair:
    """Geometric means, whose ratio is the change that was tested, less floating-point dust."""
    means = (math.fsum(map(math.log, side)) / len(pairs) for side in zip(*pairs, strict=True))
    return Pair(*(float(f"{math.exp(mean):.13g}") for mean in means))


def _case_result(series: Series, judgement: _Judgement) -> CaseResult:
    # Zero has no ratio, and so no geometric mean and no interval.
    has_zero = 0 in series.base.values or 0 in series.head.values
    centre = None if has_zero else judgement.centre
    base, head = centre or (series.base.typical, series.head.typical)
    if judgement.verdict in ("broken", "missing"):
        head = None
    if series.other_unit is not None:
        base = None  # It would be shown in head's unit.
    change = head / base - 1 if base and head is not None else None
    low = high = blind_spot = None
    if change is not None and centre and judgement.estimate:
        spread = math.exp(min(judgement.estimate.margin, 100))
        low, high = (1 + change) / spread - 1, (1 + change) * spread - 1
        if judgement.verdict in ("unchanged", "inconclusive"):
            blind_spot = max(high if series.better == "lower" else -low, 0.0)
    return CaseResult(
        case=series.case,
        metric=series.metric,
        unit=series.unit,
        better=series.better,
        verdict=judgement.verdict,
        base=base,
        head=head,
        change=change,
        low=low,
        high=high,
        blind_spot=blind_spot,
        note=judgement.note,
        rounds=len(series.pairs),
        looks_worse=judgement.looks_worse,
        noise=None if has_zero else judgement.noise,
    )
