"""The arithmetic against SciPy, and the judge against the recording."""

import random

import pytest
from click.testing import CliRunner
from scipy import stats

from benchmarks import replay
from benchmarks.noise import SCENARIOS
from benchmarks.rules import RULES, flopgate, two_sided_p
from benchmarks.trials import load_recording, score
from bot.results.evidence import Evidence
from bot.results.student import critical_value


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 9, 19, 200])
def test_critical_values_agree_with_scipy(freedom):
    for tail in (0.025, 1e-4, 1e-8):
        assert critical_value(tail, freedom) == pytest.approx(stats.t.isf(tail, freedom), rel=1e-5)


def test_the_trimmed_mean_and_its_error_agree_with_scipy():
    chance = random.Random(0)
    losses = sorted(chance.gauss(0.05, 0.1) for _ in range(20))

    plain, trimmed = Evidence.of(losses, trim=0), Evidence.of(losses, trim=2)

    assert plain.error == pytest.approx(stats.sem(losses))
    assert trimmed.loss == pytest.approx(stats.trim_mean(losses, 0.1))
    # Yuen's test against a constant sample is the one-sample test.
    yuen = stats.ttest_ind(losses, [0.0] * 20, equal_var=False, trim=0.1)
    assert (trimmed.loss / trimmed.error, trimmed.freedom) == pytest.approx(
        (yuen.statistic, yuen.df)
    )


def test_mann_whitney_agrees_with_scipy():
    chance = random.Random(0)
    base, head = ([chance.gauss(mean, 1) for _ in range(10)] for mean in (0, 1))

    exact = stats.mannwhitneyu(base, head, method="exact")

    assert two_sided_p(base, head) == pytest.approx(exact.pvalue)


def test_the_judge_meets_its_targets_on_the_h100_recording():
    result = score(flopgate, load_recording(replay.H100), trials=80, slowdowns=(0.05, 0.10))

    assert result.false_alarms <= 0.01
    assert result.caught[0.05] >= 0.8
    assert result.caught[0.10] >= 0.9
    assert result.rounds <= 5


def test_cases_that_flip_between_two_speeds_seldom_raise_an_alarm():
    runs = SCENARIOS["every case flips between speeds 14% apart"].record(runs=600)

    assert score(flopgate, runs, trials=20, slowdowns=()).false_alarms == 0


def test_the_replay_prints_a_row_for_every_rule():
    result = CliRunner().invoke(replay.main, ["--trials", "2"])

    assert [line.split(" | ")[0] for line in result.stdout.splitlines()[2:]] == [
        f"| {name}" for name in RULES
    ]
