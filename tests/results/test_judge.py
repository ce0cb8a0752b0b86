import itertools
import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from bot.results import CaseResult, Comparison, Measurement, Round, Rules, Threshold, compare
from bot.results.model import CaseNoise
from bot.results.noise import usual_noise


def time(value, case="a", unit="us", **rest):
    return Measurement(case=case, metric="time", value=value, unit=unit, better="lower", **rest)


def rate(value, case="a"):
    return Measurement(case=case, metric="rate", value=value, unit="ops/s", better="higher")


def series(bases, heads, kind=time):
    """Rounds of one case, which repeat these values for ever."""
    for base, head in zip(itertools.cycle(bases), itertools.cycle(heads)):
        yield Round(base=[kind(base)], head=[kind(head)])


def steady(base, head):
    return itertools.repeat(Round(base=base, head=head))


def settle(rounds, **rules):
    so_far = [next(rounds)]
    while (comparison := compare(so_far, Rules(**rules))).another_round:
        so_far.append(next(rounds))
    return comparison


def verdicts(comparison):
    return [case.verdict for case in comparison.cases]


def test_a_steady_drop_is_called_in_four_rounds():
    comparison = settle(series([100, 101, 99], [85, 84.5, 85.5], rate))

    (case,) = comparison.cases
    assert (case.verdict, comparison.rounds, comparison.failed) == ("regressed", 4, True)
    assert case.low < case.change < case.high
    assert case.change == pytest.approx(-0.15, abs=0.005)


def test_lucky_baseline_runs_are_no_regression_however_long_they_go_on():
    rounds = list(itertools.islice(series([4455, 5259, 9129], [4485, 4480, 4490], rate), 20))

    for count, final in itertools.product(range(1, 21), (False, True)):
        assert verdicts(compare(rounds[:count], final=final)) == ["inconclusive"]


def test_each_metric_is_judged_in_its_own_direction():
    comparison = settle(steady([rate(100), time(10)], [rate(80), time(8)]))

    assert verdicts(comparison) == ["regressed", "improved"]


def test_units_are_converted_before_comparing():
    (case,) = settle(steady([time(1.1, unit="ms")], [time(900)])).cases

    assert (case.verdict, case.base, case.head, case.unit) == ("improved", 1100, 900, "us")


def test_a_column_that_changes_its_unit_is_still_one_metric():
    base = time(1.1, unit="ms").model_copy(update={"metric": "time_ms"})
    head = time(1100).model_copy(update={"metric": "time_us"})

    assert verdicts(settle(steady([base], [head]))) == ["unchanged"]


def test_unchanged_code_settles_in_three_rounds_and_states_its_blind_spot():
    comparison = settle(series([100, 101, 99], [100.5, 100, 99.5]))

    (case,) = comparison.cases
    assert (case.verdict, comparison.rounds) == ("unchanged", 3)
    assert 0.01 < case.blind_spot < 0.05


def test_a_noisy_case_is_inconclusive_rather_than_unchanged():
    (case,) = settle(series([100, 110, 90], [108, 95, 97])).cases

    assert case.verdict == "inconclusive"
    assert case.blind_spot > 0.2


def test_a_tiny_steady_change_does_not_matter():
    assert verdicts(settle(series([100], [101.5]))) == ["unchanged"]


def test_one_step_of_rounding_is_no_regression():
    def judge(head):
        return settle(steady([time(0.012, resolution=0.001)], [time(head, resolution=0.001)]))

    assert verdicts(judge(0.013)) == ["inconclusive"]
    assert verdicts(judge(0.014)) == ["regressed"]


def test_one_outlier_neither_makes_nor_hides_a_regression():
    wild = [100, 300, *[100] * 18]

    assert not settle(series([100], wild)).failed
    assert verdicts(settle(series(wild, [120]))) == ["regressed"]


def test_pairing_sees_through_drift():
    drifting = [100 * 1.1**step for step in range(20)]

    assert verdicts(settle(series(drifting, [each * 1.05 for each in drifting]))) == ["regressed"]


def test_more_cases_take_more_rounds_to_prove_a_regression():
    others = [time(100, f"case{number}") for number in range(39)]

    comparison = settle(steady([time(100), *others], [time(200), *others]))

    assert (comparison.rounds, verdicts(comparison)[0]) == (6, "regressed")


@pytest.mark.parametrize(("head", "verdict"), [(114, "inconclusive"), (200, "regressed")])
def test_when_time_runs_out_early_only_a_large_slowdown_is_called(head, verdict):
    comparison = compare([next(series([100], [head]))] * 3, final=True)

    assert (verdicts(comparison), comparison.another_round) == ([verdict], False)


class TestLaterRounds:
    FIRST = (Round(base=[time(100), time(100, "b")], head=[time(150), time(100, "b")]),) * 3

    def test_may_hold_only_the_cases_in_doubt(self):
        assert compare(self.FIRST).in_doubt == ["a"]

        comparison = compare([*self.FIRST, Round(base=[time(100)], head=[time(150)])])

        assert verdicts(comparison) == ["regressed", "unchanged"]

    @pytest.mark.parametrize("base", [[], [time(100)]])
    def test_must_not_drop_a_case_in_doubt(self, base):
        comparison = compare([*self.FIRST, Round(base=base, head=[time(100, "b")])])

        assert verdicts(comparison) == ["missing", "unchanged"]
        assert comparison.failed

    def test_never_fail_a_noisy_suite_for_running_only_what_was_asked(self):
        chance = random.Random(1)
        wanted, rounds = [f"case{number}" for number in range(200)], []
        while wanted:
            base, head = ([time(chance.gauss(100, 5), case) for case in wanted] for _ in range(2))
            rounds.append(Round(base=base, head=head))
            wanted = compare(rounds).in_doubt

        assert len(rounds) > 3
        assert not compare(rounds).failed


ERROR = time(None, problem="out of memory")
SKIP = time(None, problem="skipped", skipped=True)


@pytest.mark.parametrize(
    ("base", "head", "verdict", "failed"),
    [
        ([], [time(1)], "new", False),
        ([ERROR], [time(1)], "new", False),
        ([time(1)], [], "missing", True),
        ([time(1)], [SKIP], "missing", True),
        ([time(1)], [ERROR], "broken", True),
        ([time(1)], [time(0)], "broken", True),
        ([], [ERROR], "broken", True),
        ([ERROR], [ERROR], "not-judged", False),
        ([ERROR], [], "not-judged", False),
        ([SKIP], [SKIP], "not-judged", False),
        ([time(1, unit="GB/s")], [time(9)], "not-judged", False),
        (*[[Measurement(case="a", metric="m", value=n)] for n in (1, 9)], "not-judged", False),
    ],
)
def test_a_case_that_cannot_be_compared_is_settled_at_once(base, head, verdict, failed):
    comparison = compare([Round(base=base, head=head)])

    assert (verdicts(comparison), comparison.failed) == ([verdict], failed)
    assert not comparison.another_round


@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [
        (100, 116, "regressed"),
        (100, 113, "unchanged"),
        (20, 29, "unchanged"),
        (1000, 1100, "unchanged"),
        (100, 80, "improved"),
    ],
)
@pytest.mark.parametrize("max_rounds", [1, 2, 20])
def test_a_regression_must_exceed_both_limits_of_a_threshold(base, head, verdict, max_rounds):
    thresholds = [Threshold(percent=15, absolute="0.01 ms")]

    comparison = settle(series([base], [head]), thresholds=thresholds, max_rounds=max_rounds)

    assert verdicts(comparison) == [verdict]


def test_a_single_run_is_judged_only_where_a_threshold_applies():
    thresholds = [
        Threshold(cases="gemm/big", percent=200),
        Threshold(cases="gemm/*", percent=5),
        Threshold(absolute="1 GB/s"),
    ]
    cases = ("gemm/big", "gemm/small", "softmax")
    rounds = steady(*([time(value, case) for case in cases] for value in (100, 200)))

    comparison = settle(rounds, thresholds=thresholds, max_rounds=1)

    assert verdicts(comparison) == ["unchanged", "regressed", "not-judged"]


@pytest.mark.parametrize("limits", [{}, {"absolute": "10"}, {"absolute": 1e-5}, {"percent": -1}])
def test_a_threshold_needs_a_clear_limit(limits):
    with pytest.raises(ValidationError):
        Threshold.model_validate(limits)


def test_rules_read_as_people_write_them():
    rules = Rules.model_validate({"max-rounds": 5, "thresholds": [{"percent": "7.5%"}]})

    assert rules == Rules(max_rounds=5, thresholds=[Threshold(percent=7.5)])


quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@quick
@given(st.integers(0, 1000), st.floats(-0.2, 0.2))
def test_times_and_rates_get_the_same_verdict(seed, slowdown):
    chance = random.Random(seed)
    bases, heads = ([math.exp(chance.gauss(m, 0.02)) for _ in range(20)] for m in (0, slowdown))

    as_times = settle(series(bases, heads))
    as_rates = settle(series([1 / each for each in bases], [1 / each for each in heads], rate))

    assert (verdicts(as_times), as_times.rounds) == (verdicts(as_rates), as_rates.rounds)


sides = st.lists(st.floats(1e-30, 1e30).map(time) | st.sampled_from([ERROR, SKIP]), max_size=2)


@quick
@given(st.lists(st.builds(Round, base=sides, head=sides), max_size=8))
def test_any_comparison_ends_when_told_to_and_survives_json(rounds):
    comparison = compare(rounds, final=True)

    assert not comparison.another_round
    assert Comparison.model_validate_json(comparison.model_dump_json()) == comparison


def count(value, case="a", better="lower"):
    return Measurement(case=case, metric="spills", value=value, better=better)


@pytest.mark.parametrize("max_rounds", [1, 20])
@pytest.mark.parametrize(
    ("base", "head", "better", "verdict"),
    [
        (0, 64, "lower", "regressed"),
        (64, 0, "lower", "improved"),
        (0, 0, "lower", "unchanged"),
        (64, 0, "higher", "regressed"),
        (0, 64, "higher", "improved"),
    ],
)
def test_a_count_may_be_zero(base, head, better, verdict, max_rounds):
    rounds = steady([count(base, better=better)], [count(head, better=better)])

    (case,) = settle(rounds, max_rounds=max_rounds, thresholds=[Threshold(percent=5)]).cases

    assert (case.verdict, case.base, case.head) == (verdict, base, head)


@pytest.mark.parametrize("slowdown", [1.04, 1.09])
@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize(("base", "head"), [(170, 100), (120, 100), (100, 60), (1000, 100)])
def test_an_outlier_among_the_first_three_hides_no_small_slowdown(base, head, place, slowdown):
    bases, heads = [100, 100.3, 99.8] * 7, [100.2, 100, 99.9] * 7
    bases[place], heads[place] = base, head
    heads = [each * slowdown for each in heads]

    (early,) = compare(list(itertools.islice(series(bases, heads), 3))).cases

    assert early.change == pytest.approx(slowdown - 1, abs=0.01)
    assert verdicts(settle(series(bases, heads))) == ["regressed"]


def cut_short(*heads, others=0, **rules):
    rest = [time(100, f"case{number}") for number in range(others)]
    rounds = [Round(base=[time(100), *rest], head=[time(head), *rest]) for head in heads]
    return compare(rounds, Rules(**rules), final=True)


@pytest.mark.parametrize(
    "heads",
    [(3000,), (126,), (130, 200), (200, 60, 200), (111, 140, 120), (105, 105, 105.1, 105, 105)],
)
def test_a_case_that_looks_clearly_worse_when_time_runs_out_is_no_pass(heads):
    comparison = cut_short(*heads, others=39)

    assert [case.case for case in comparison.cases if case.looks_worse] == ["a"]
    assert "A benchmark looks clearly worse" in comparison.why_no_pass("main")


@pytest.mark.parametrize(
    "heads", [(100,), (124,), (30,), (200, 100), (200, 100, 100), (109, 140, 120), (101,) * 5]
)
def test_running_out_of_time_is_no_failure_by_itself(heads):
    assert cut_short(*heads).why_no_pass("main") is None


@pytest.mark.parametrize(
    ("heads", "percent", "verdict", "passes"),
    [
        ((3000,), 10, "regressed", False),
        ((112,), 10, "regressed", False),
        ((111, 300, 150), 10, "regressed", False),
        ((108,), 10, "unchanged", True),
        ((140,), 50, "unchanged", True),
        ((140, 200), 50, "inconclusive", True),
    ],
)
def test_thresholds_judge_when_time_runs_out(heads, percent, verdict, passes):
    comparison = cut_short(*heads, thresholds=[Threshold(percent=percent)])

    assert (verdicts(comparison), not comparison.why_no_pass("main")) == ([verdict], passes)


@pytest.mark.parametrize("base", [[], [count(1, better=None)]])
def test_a_suite_in_which_no_case_has_a_direction_is_no_pass(base):
    reason = compare([Round(base=base, head=[count(9, better=None)])]).why_no_pass("main")

    assert "better for spills. Add `read: {better: lower}`" in reason


def test_one_case_without_a_direction_does_not_fail_the_others():
    side = [count(1, better=None), time(1, "b")]

    assert settle(steady(side, side)).why_no_pass("main") is None


def test_a_suite_whose_units_do_not_convert_is_no_pass():
    assert settle(steady([time(1, unit="GB/s")], [time(9)])).undecided == "other-units"


@pytest.mark.parametrize(
    ("head", "baseline", "reason"),
    [
        ([time(200)], "main", "Benchmarks regressed against main."),
        ([], "main", "Benchmarks are broken or missing, compared with main."),
        ([ERROR], None, "Some of the head's benchmarks are broken."),
    ],
)
def test_the_reason_says_which_verdict_failed(head, baseline, reason):
    assert settle(steady([time(100)], head)).why_no_pass(baseline) == reason


def judge(*pairs, final=False, **rules):
    """Each pair is a round. A side is a time, a measurement, or None for nothing."""

    def side(each):
        return [] if each is None else [each if isinstance(each, Measurement) else time(each)]

    rounds = [Round(base=side(base), head=side(head)) for base, head in pairs]
    return compare(rounds, Rules(**rules), final=final)


def test_nothing_measured_yet_asks_for_a_round():
    assert (judge().another_round, judge(final=True).another_round) == (True, False)


def test_the_last_allowed_round_is_judged_as_the_last():
    comparison = judge(*[(100, 200)] * 3, max_rounds=3)

    assert (verdicts(comparison), comparison.another_round) == (["regressed"], False)


def test_cases_that_are_not_judged_do_not_delay_a_verdict():
    others = [count(1, f"case{number}", better=None) for number in range(99)]

    assert settle(steady([time(100), *others], [time(105), *others])).rounds == 4


def test_errors_on_both_sides_excuse_neither_a_slowdown_nor_a_head_that_never_runs():
    assert verdicts(judge((ERROR, ERROR), *[(100, 200)] * 4)) == ["regressed"]
    assert verdicts(judge((ERROR, ERROR), (100, ERROR))) == ["broken"]


def test_a_case_left_out_of_one_of_two_allowed_rounds_is_missing():
    assert verdicts(judge((100, 100), (100, None), max_rounds=2)) == ["missing"]


def test_zero_is_broken_for_a_time_whatever_its_metric_is_called():
    base, head = (time(value).model_copy(update={"metric": "ours"}) for value in (1, 0))

    assert verdicts(judge((base, head))) == ["broken"]
    assert verdicts(judge((head, base))) == ["not-judged"]


def test_the_last_look_needs_less_evidence_than_an_earlier_one():
    pairs = [(100, head) for head in (104, 108, 106, 104, 108)]

    assert verdicts(judge(*pairs)) == ["inconclusive"]
    assert verdicts(judge(*pairs, final=True)) == ["regressed"]


def test_an_outlier_that_is_trimmed_is_not_in_the_figures():
    for wild in (20, 500):
        (case,) = judge((100, wild), *[(100, 110)] * 7).cases

        assert (case.verdict, case.head) == ("regressed", 110)


@pytest.mark.parametrize(
    "pairs",
    [
        [(100, 103), (100, 106), (100, 109.9)],
        [(100, 102.5), (100, 103), (100, 150)],
        [(100, 70), (100, 111), (100, 150)],
        [(100, 101), (100, 105), (100, 109)],
        [(170, 109), (110, 120), (121, 132)],
    ],
    ids=["steady", "every round", "the median", "the trend", "wild and drifting"],
)
def test_a_case_that_may_be_worse_gets_another_round(pairs):
    assert judge(*pairs).in_doubt == ["a"]


@pytest.mark.parametrize(
    "heads", [(111, 140, 95, 120, 160), (111, 140, 95, 90, 120, 115, 160, 112, 113)]
)
def test_from_five_rounds_on_a_good_one_in_four_hides_no_clear_loss(heads):
    assert cut_short(*heads, others=39).undecided == "looks-worse"


@pytest.mark.parametrize(
    ("threshold", "head"),
    [({"percent": 1}, 101.5), ({"percent": 50}, 150.1), ({"absolute": "0.5us"}, 100.9)],
)
def test_a_threshold_is_exact_and_may_be_below_the_default_limit(threshold, head):
    assert verdicts(judge((100, head), max_rounds=1, thresholds=[threshold])) == ["regressed"]


def test_a_rate_that_falls_is_no_pass_once_it_is_over_its_threshold():
    def verdict(head):
        return verdicts(judge((rate(100), rate(head)), max_rounds=1, thresholds=[{"percent": 10}]))

    assert (verdict(89.9), verdict(90.1), verdict(110.1)) == (
        ["regressed"],
        ["unchanged"],
        ["improved"],
    )


def test_a_step_of_rounding_is_converted_with_its_value():
    base, head = time(100_000, unit="ns", resolution=0.1), time(110)

    assert verdicts(judge(*[(base, head)] * 4)) == ["regressed"]


@pytest.mark.parametrize(
    ("repetitions", "verdict"),
    [
        ([time(100), time(0.3, unit="ms")], "regressed"),
        ([SKIP, time(200)], "regressed"),
        ([SKIP, SKIP], "missing"),
        ([time(100), ERROR], "broken"),
        ([time(100), time(100, unit="GB/s")], "broken"),
    ],
)
def test_every_repetition_inside_a_round_counts(repetitions, verdict):
    assert verdicts(settle(steady([time(100)], repetitions))) == [verdict]


def test_the_repetition_that_completed_least_counts():
    head = [time(100, completed=400), time(100, completed=100)]

    assert verdicts(settle(steady([time(100, completed=400)], head))) == ["broken"]


def noisy_suite(seed, spreads, slowdown=1.0, **rules):
    """Runs only the cases in doubt. The first case is the one that is slowed."""
    chance, rounds = random.Random(seed), []
    wanted = list(spreads)

    def side(factor):
        factors = dict.fromkeys(list(spreads)[:1], factor)
        return [
            time(factors.get(case, 1) * math.exp(chance.gauss(0, spreads[case])), case)
            for case in wanted
        ]

    while wanted:
        rounds.append(Round(base=side(1), head=side(slowdown)))
        comparison = compare(rounds, Rules(**rules))
        wanted = comparison.in_doubt
    return comparison


def test_noisy_cases_with_a_wide_threshold_cost_few_pairs_and_blind_nothing():
    spreads = {f"gpu{n}": 0.005 for n in range(12)} | {f"host{n}": 0.05 + n / 44 for n in range(12)}
    rules = {"interleaved": True, "thresholds": [Threshold(cases="host*", percent=10)]}

    unchanged = [noisy_suite(seed, spreads, **rules) for seed in range(40)]
    slowed = [noisy_suite(seed, spreads, 1.04, **rules) for seed in range(10)]

    assert all(each.interleaved and not each.why_no_pass("main") for each in unchanged)
    assert sum(each.rounds for each in unchanged) / 40 < 4
    assert {verdicts(each)[0] for each in slowed} == {"regressed"}


def test_a_noisy_case_among_many_is_still_caught_when_it_doubles():
    spreads = {f"case{n}": 0.12 for n in range(30)}

    assert {verdicts(noisy_suite(seed, spreads, 2))[0] for seed in range(10)} == {"regressed"}


def test_a_wild_round_at_head_hides_no_small_slowdown_in_a_noisy_suite():
    def noisy(values):
        return [time(value, f"case{n}") for n, value in enumerate(values * 10)]

    rounds = [
        Round(base=[time(100), *noisy([100, 110])], head=[time(head), *noisy(others)])
        for head, others in ((104, [110, 100]), (170, [90, 120]), (104.2, [100, 110]))
    ]

    assert compare(rounds).in_doubt == ["a"]


class TestWhenTimeRunsOutInASuiteThatSwings:
    @staticmethod
    def fails(bases, heads, **rules):
        rounds = [
            Round(base=[time(base), time(other, "b")], head=[time(head), time(150, "b")])
            for base, head, other in zip(bases, heads, (100, 170, 160), strict=True)
        ]
        return bool(compare(rounds, Rules(**rules), final=True).why_no_pass("main"))

    @pytest.mark.parametrize("thresholds", [[], [Threshold(percent=10)]])
    def test_a_loss_within_the_swings_passes(self, thresholds):
        assert not self.fails((100, 150, 110), (140, 190, 160), thresholds=thresholds)

    def test_a_steady_loss_fails(self):
        assert self.fails((100, 100.5, 100), (120, 120, 120.5))

    def test_a_loss_of_twice_the_time_fails(self):
        assert self.fails((100, 400, 110), (250, 900, 500))


def known(noise, cases=("a",), interleaved=False):
    return [
        CaseNoise(case=case, metric="time", interleaved=interleaved, noise=noise) for case in cases
    ]


class TestHistory:
    def test_a_result_states_the_noise_of_one_round(self):
        chance = random.Random(0)
        pairs = [(chance.gauss(100, 2), chance.gauss(100, 2)) for _ in range(200)]

        assert judge(*pairs).cases[0].noise == pytest.approx(0.02 * math.sqrt(2), rel=0.15)
        assert judge(*pairs[:2]).cases[0].noise is None

    def test_lets_go_of_a_weak_hint_but_only_for_the_same_way_of_measuring(self):
        rounds = [
            Round(base=[time(base, c) for c in "abc"], head=[time(head, c) for c in "abc"])
            for base, head in ((100, 107), (108, 105), (96, 103))
        ]

        assert compare(rounds).in_doubt == ["a", "b", "c"]
        assert compare(rounds, Rules(noise=known(0.12))).in_doubt == ["b", "c"]
        assert compare(rounds, Rules(noise=known(0.12, interleaved=True))).in_doubt == [
            "a",
            "b",
            "c",
        ]

    @pytest.mark.parametrize("noise", [1e-9, 0.01, 0.05, 0.1, 0.17, 5])
    @pytest.mark.parametrize(("spread", "slowdown"), [(0.005, 1.05), (0.05, 1.3)])
    def test_hides_no_clear_slowdown_whatever_it_says(self, noise, spread, slowdown):
        spreads = dict.fromkeys("abcd", spread)

        for seed in range(10):
            assert noisy_suite(seed, spreads, slowdown, noise=known(noise, spreads)).failed

    @pytest.mark.parametrize("noise", [0.005, 0.03])
    def test_keeps_the_false_alarm_budget_on_a_machine_that_became_noisier(self, noise):
        spreads = dict.fromkeys("abcdefgh", 0.05)

        trials = [noisy_suite(seed, spreads, noise=known(noise, spreads)) for seed in range(300)]

        assert sum(bool(each.why_no_pass("main")) for each in trials) <= 3

    @pytest.mark.parametrize("noise", [0.005, 0.02, 0.03, 0.05])
    def test_proves_nothing(self, noise):
        pairs = [(100, head) for head in (104, 110, 101, 103, 109)]

        assert not judge(*pairs, final=True, noise=known(noise)).why_no_pass("main")

    def test_is_the_median_of_three_or_more_runs_of_one_kind(self):
        def run(noise, interleaved=False):
            case = CaseResult(case="a", metric="time", verdict="unchanged", noise=noise)
            return Comparison(cases=[case], rounds=3, interleaved=interleaved)

        runs = [run(0.01), run(0.9), run(None), run(0.02), run(0.5, True), run(0.5, True)]

        assert usual_noise(runs) == known(0.02)


IN_BATCHES = {"interleaved": True, "pairs_at_once": 4}


@pytest.mark.parametrize(
    ("rules", "rounds", "verdict"),
    [
        (IN_BATCHES, 4, "unchanged"),
        (IN_BATCHES | {"max_rounds": 3}, 3, "inconclusive"),
        (IN_BATCHES | {"pairs_at_once": 3}, 3, "inconclusive"),
    ],
)
def test_a_fourth_pair_that_has_started_times_what_is_too_noisy_to_tell(rules, rounds, verdict):
    comparison = settle(series([100], [102.5, 97.5, 100, 100]), **rules)

    assert (comparison.rounds, verdicts(comparison)) == (rounds, [verdict])


def test_a_noisy_case_gets_no_fifth_pair_and_one_with_a_wide_limit_no_fourth():
    wide = [Threshold(percent=10)]

    assert settle(series([100], [108, 92, 100, 100]), **IN_BATCHES).rounds == 4
    assert settle(series([100], [108, 92, 100]), **IN_BATCHES, thresholds=wide).rounds == 3
