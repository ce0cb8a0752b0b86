"""The arithmetic against SciPy, and the judge against the recording."""

import random

import pytest
from scipy import stats

from bot.results.statistics import (
    Evidence,
    LossEstimate,
    SamplingPlan,
    Trend,
    critical_value,
    low_outliers,
)
from tests.support.judge_trials import (
    H100,
    RECORDINGS,
    flopgate,
    flopgate_for,
    load_recording,
    score,
)
from tests.support.noise import SCENARIOS


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 9, 19, 200])
def test_critical_values_agree_with_scipy(freedom):
    for tail in (0.025, 1e-4, 1e-8):
        assert critical_value(tail, freedom) == pytest.approx(stats.t.isf(tail, freedom), rel=1e-5)


def test_the_trimmed_mean_and_its_error_agree_with_scipy():
    chance = random.Random(0)
    losses = sorted(chance.gauss(0.05, 0.1) for _ in range(20))

    plain, trimmed = LossEstimate.of(losses, trim=0), LossEstimate.of(losses, trim=2)

    assert plain.error == pytest.approx(stats.sem(losses))
    assert trimmed.loss == pytest.approx(stats.trim_mean(losses, 0.1))
    # Yuen's test against a constant sample is the one-sample test.
    yuen = stats.ttest_ind(losses, [0.0] * 20, equal_var=False, trim=0.1)
    assert (trimmed.loss / trimmed.error, trimmed.freedom) == pytest.approx(
        (yuen.statistic, yuen.df)
    )


@pytest.mark.parametrize(("cases", "max_rounds"), [(1, 20), (40, 20), (40, 7)])
def test_all_looks_at_all_cases_spend_the_whole_false_alarm_budget(cases, max_rounds):
    plan = SamplingPlan.of(cases, max_rounds)

    earlier = (max_rounds - plan.first_verdict) * plan.risk(last=False)

    assert (earlier, plan.risk(last=True)) == pytest.approx((0.005 / cases,) * 2)


def test_one_round_in_four_beyond_the_minimum_is_trimmed():
    assert [SamplingPlan.of(1, 20).trim(rounds) for rounds in (3, 7, 8, 12)] == [0, 0, 1, 2]


def test_three_rounds_in_four_must_agree():
    assert LossEstimate.of([-0.001] * 5 + [0.1] * 15, trim=0).proves_change(0.01)
    assert not LossEstimate.of([-0.001] * 6 + [0.1] * 14, trim=0).proves_change(0.01)


@pytest.mark.parametrize("shift", [0.1, -0.1])
def test_the_tests_of_each_sides_own_values_agree_with_scipy(shift):
    chance = random.Random(0)
    bases = [chance.gauss(0, 0.05) for _ in range(20)]
    heads = [chance.gauss(shift, 0.1) for _ in range(20)]

    evidence = Evidence(bases, heads)

    welch = stats.ttest_ind(heads, bases, equal_var=False)
    ranks = stats.mannwhitneyu(heads, bases, method="exact")
    assert evidence.pooled_chance() == pytest.approx(stats.t.sf(abs(welch[0]), round(welch.df)))
    assert evidence.rank_chance() == pytest.approx(ranks.pvalue / 2)


def test_equal_values_are_no_evidence_by_rank():
    assert Evidence([0.0] * 9, [0.0] * 9).rank_chance() == 1


def test_a_trend_promises_most_where_a_loss_shows_and_could_be_proved():
    def promise(loss, noise):
        return Trend(loss, noise, rounds=3, freedom=4).promise(limit=0.02, horizon=20)

    assert promise(0.05, 0.01) > promise(0.05, 0.04) > 1 > promise(0.05, 0.4)
    assert promise(0.0, 0.01) < 0.01


@pytest.mark.parametrize(
    ("losses", "wild"),
    [
        ([-0.5, 0.08, 0.09], 1),
        ([-0.5, -0.4, 0.08, 0.09, 0.09], 2),
        ([-0.02, 0.07, 0.07], 0),
        ([-0.2, 0.0, 0.01, 0.1], 0),
    ],
)
def test_a_round_is_an_outlier_if_it_lies_far_from_all_the_others(losses, wild):
    assert low_outliers(losses) == wild


@pytest.mark.slow
def test_the_judge_meets_its_targets_on_the_h100_recording():
    result = score(flopgate, load_recording(H100), trials=80, slowdowns=(0.05, 0.10))

    assert result.false_alarms <= 0.01
    assert result.caught[0.05] >= 0.8
    assert result.caught[0.10] >= 0.9
    assert result.rounds <= 5


def test_cases_that_flip_between_two_speeds_seldom_raise_an_alarm():
    runs = SCENARIOS["every case flips between speeds 14% apart"].record(runs=600)

    assert score(flopgate, runs, trials=20, slowdowns=()).false_alarms == 0


@pytest.mark.slow
def test_the_judge_meets_its_targets_on_pairs_that_took_turns():
    runs = load_recording(RECORDINGS / "h100_lockstep.csv")

    result = score(flopgate_for(runs), runs, trials=80, slowdowns=(0.03, 0.05))

    assert result.false_alarms <= 0.01
    assert result.caught[0.03] >= 0.85
    assert result.caught[0.05] >= 0.95
    assert result.rounds <= 4


@pytest.mark.slow
def test_the_fourth_pair_of_a_batch_raises_no_false_alarms():
    runs = load_recording(RECORDINGS / "h100_lockstep.csv")

    result = score(flopgate_for(runs, pairs_at_once=4), runs, trials=100, slowdowns=())

    assert (result.false_alarms <= 0.01, 4 <= result.rounds <= 5) == (True, True)


@pytest.mark.parametrize("rounds", [3, 4, 5])
def test_launch_bound_cases_do_not_fail_a_run_that_is_cut_short(rounds):
    runs = load_recording(RECORDINGS / "h200_liger.csv")

    assert score(flopgate_for(runs, rounds), runs, trials=50, slowdowns=()).false_alarms == 0


def test_of_several_timers_the_queued_one_is_replayed():
    runs = load_recording(RECORDINGS / "h200_liger_lockstep.csv")

    assert (len(runs), runs[0]["torch/forward/1024"]) == (12, pytest.approx(18.064))


def test_wild_rounds_in_both_directions_seldom_hide_a_large_slowdown():
    runs = SCENARIOS["one run in 20 is 1.2x to 2x slow"].record(runs=600)

    assert score(flopgate, runs, trials=1, slowdowns=(0.2,), slowed_trials=40).caught[0.2] >= 0.9
