"""Whether a branch is green, and when that is news. A history is one string for each push."""

from itertools import permutations

import pytest

from bot.model import JobState, JobSummary, RefEvent, Verdict
from bot.model.notifications import BranchStatus
from bot.policy.announcements import announce
from bot.policy.branch_health import (
    BranchRun,
    health_of,
    in_commit_order,
    with_voided,
    without_result,
)
from bot.policy.jobs.verdict import verdict_of

DAY = 86_400


def summary(word):
    """`test.2=queued*` is a leg of `test`, queued again after it failed. `#1/2` is a shard."""
    name, state = word.split("=")
    return JobSummary(
        name=name.replace("#", ", shard "),
        key=name.replace(".", "\t"),
        state=JobState(state.rstrip("*")),
        voided=[summary(f"{name}=failed")] if state.endswith("*") else [],
        reason="",
        counted=not name.startswith("baseline"),
        measured=False,
        actions_url="https://github.example" if name.startswith("served") else None,
        computed=name.startswith("computed."),
    )


def push(sha, text, before=None):
    """There is one each day."""
    jobs = [summary(word) for word in text.split() if "=" in word]
    return BranchRun(
        id=sha,
        subject_id=sha,
        ref_event=RefEvent(branch="main", sha=str(sha), before=str(before or sha - 1)),
        created_at=sha * DAY,
        superseded=None,
        verdict=verdict_of(jobs) if jobs else Verdict(text),
        jobs=jobs,
    )


def history(*texts):
    return [push(sha, text) for sha, text in enumerate(texts, 1)][::-1]


def outline(health):
    since, green = (run and run.id for run in (health.failing_since, health.last_green))
    return health.state, since, green


@pytest.mark.parametrize(
    "later",
    [
        "a=skipped b=passed",
        "a=cancelled b=passed",
        "a=running b=passed",
        "a=stuck b=passed",
        "a=off b=passed",
        "a=blocked b=excused",
        "a=skipped baseline=passed",
        "(inputs)=excused",
        "queued",
        "cancelled",
    ],
)
def test_a_run_without_the_broken_job_heals_nothing(later):
    health = health_of(history("a=passed b=passed", "a=failed b=passed", later))

    assert outline(health) == ("failing", 2, 1)
    assert [(each.job.name, each.first.id) for each in health.broken] == [("a", 2)]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ([], ("unknown", None, None)),
        (["a=running"], ("unknown", None, None)),
        (["a=cancelled", "a=skipped"], ("unknown", None, None)),
        (["a=passed", "a=cancelled", "a=running"], ("passing", None, 1)),
        (["a=failed", "a=passed"], ("passing", None, 2)),
        (["a=failed", "a=excused"], ("passing", None, 2)),
        (["a=passed baseline=failed"], ("passing", None, 1)),
        (["a=passed", "a=failed b=running"], ("failing", 2, 1)),
        (["a=passed", "a=queued*"], ("failing", 2, 1)),
        (["a=passed", "a=cancelled*"], ("failing", 2, 1)),
        (["a=failed b=blocked", "a=passed b=running"], ("unknown", 1, None)),
        (["a=failed b=passed", "a=passed b=failed"], ("failing", 1, None)),
        (["a=failed", "a=passed", "a=failed", "a=failed"], ("failing", 3, 2)),
        (["a=failed b=passed", "b=passed"], ("passing", None, 2)),
        (["served=failed b=passed", "b=passed"], ("failing", 1, None)),
        (["a.1=passed a.2=failed", "a.1=passed"], ("passing", None, 2)),
        (["a.1=passed a.2=failed", "a=skipped b=passed"], ("failing", 1, None)),
        (["a.1=passed a.2=failed", "a.1=passed a.2=skipped"], ("failing", 1, None)),
        (["computed.1=failed", "computed.2=passed"], ("failing", 1, None)),
        (["computed.1=failed", "computed.1=passed"], ("passing", None, 2)),
        (["computed.1=failed", "b=passed"], ("passing", None, 2)),
        (["computed=failed", "computed.1=passed"], ("passing", None, 2)),
        (["a=failed", *["a=skipped b=passed"] * 7], ("failing", 1, None)),
        (["a=failed", *["a=skipped b=passed"] * 8], ("unknown", 1, None)),
        (["a=failed", *["a=skipped b=passed"] * 8, "a=failed"], ("failing", 1, None)),
        (["a=failed", *["a=cancelled"] * 8, "queued"], ("failing", 1, None)),
        (["served=failed", *["b=running"] * 8], ("failing", 1, None)),
        (["served=failed", *["b=passed"] * 8], ("unknown", 1, None)),
        (["a=passed", "invalid", "queued"], ("failing", 2, 1)),
        (["a=passed", "invalid", "a=passed"], ("passing", None, 3)),
        (["a=failed", "invalid", "a=skipped b=passed"], ("failing", 1, None)),
    ],
)
def test_the_state_and_since_when(texts, expected):
    assert outline(health_of(history(*texts))) == expected


@pytest.mark.parametrize("arrival", list(permutations((1, 2, 3))))
def test_the_order_of_the_events_does_not_matter(arrival):
    texts = {1: "a=passed", 2: "a=passed", 3: "a=failed"}

    ordered = in_commit_order([push(sha, texts[sha]) for sha in reversed(arrival)])

    assert [run.id for run in ordered] == [3, 2, 1]
    assert outline(health_of(ordered)) == ("failing", 3, 2)


def test_a_fix_that_a_forced_push_took_back_heals_nothing():
    fixed = history("a=failed b=passed", "a=passed b=passed")
    moved_on = in_commit_order([push(3, "a=skipped b=passed", before=1), *fixed])

    assert health_of(fixed, tip="2").state == health_of(fixed, tip="unseen").state == "passing"
    assert health_of(fixed, tip="1").state == health_of(moved_on).state == "failing"


@pytest.mark.parametrize(
    ("before", "reports", "state"),
    [
        ("a=failed", ["a=passed", "a=queued", "a=cancelled"], "passing"),
        ("a=passed", ["a=excused", "a=queued"], "passing"),
        ("a=passed", ["a=failed", "a=queued", "a=passed"], "passing"),
        ("a=passed", ["a=passed", "a=queued", "a=failed"], "failing"),
        ("served=passed", ["served=failed", "served=waiting", "served=cancelled"], "failing"),
        ("b=passed", ["computed.1=failed", "computed=waiting"], "failing"),
        ("b=passed", ["computed.1=failed", "computed=waiting", "computed.1=queued"], "failing"),
        ("b=passed", ["computed.1=failed", "computed=waiting", "computed.1=passed"], "passing"),
        ("computed.1=failed", ["computed.2=passed", "computed=waiting"], "failing"),
    ],
)
def test_a_result_stands_until_its_rerun_has_another(before, reports, state):
    jobs = []
    for text in reports:
        jobs = with_voided(jobs, (run := push(2, text)).jobs)

    assert health_of([run.model_copy(update={"jobs": jobs}), push(1, before)]).state == state


def test_older_runs_are_needed_for_the_present_jobs_without_a_result():
    runs = history("gone=skipped a=skipped b.1=passed", "a=cancelled b=skipped", "queued")

    assert without_result(runs) == {"a"}


def test_a_served_job_is_not_healed_by_its_namesake_in_another_workflow():
    namesake = summary("served=passed").model_copy(update={"key": "other.yml\tserved"})
    later = push(2, "served=passed").model_copy(update={"jobs": [namesake]})

    assert health_of([later, push(1, "served=failed")]).state == "failing"


def news(*reports):
    """Of commits and their jobs, in the order in which they are reported."""
    known, runs, told = BranchStatus(), {}, []
    for sha, text in reports:
        runs[sha] = push(sha, text)
        health = health_of([runs[each] for each in sorted(runs, reverse=True)])
        known, change = announce(known, health)
        assert announce(known, health) == (known, None)
        if change:
            assert health.state == ("failing" if change.broke else "passing")
            word = "broke" if change.broke else "healed"
            told.append(f"{change.run.id} {word} {' '.join(change.jobs)}")
    return told


def test_it_breaks_once_and_heals_once_whatever_fails_in_between():
    assert news(
        (1, "a=passed b=passed c=passed"),
        (2, "a=failed b=failed c=passed"),
        (3, "a=failed b=passed c=passed"),
        (4, "a=passed b=passed c=failed"),
        (5, "a=passed b=passed c=excused"),
        (6, "a=passed b=passed c=passed"),
    ) == ["2 broke a b", "5 healed c"]


def test_a_break_that_lasts_for_weeks_is_told_once():
    assert news(*((day, "a=failed") for day in (1, 9, 30))) == ["1 broke a"]


def test_a_break_is_told_when_a_run_with_it_has_ended():
    going = (2, "a=failed b=running"), (1, "a=passed b=passed")

    assert news(*going) == []
    assert news(*going, (2, "a=failed b=failed")) == ["2 broke a b"]
    assert news(*going, (3, "a=failed b=passed")) == ["3 broke a"]
    assert news((1, "a=failed baseline=running")) == ["1 broke a"]


def test_a_rerun_heals_its_own_commit():
    told = news(*((1, f"a={state}") for state in ("failed", "queued*", "passed", "failed")))

    assert told == ["1 broke a", "1 healed a", "1 broke a"]


def test_an_older_commits_late_result_changes_nothing():
    assert news((2, "a=passed"), (1, "a=failed")) == []
    assert news((2, "a=failed"), (1, "a=passed")) == ["2 broke a"]
    assert news((2, "a=failed"), (1, "a=failed")) == ["2 broke a"]
    assert news((2, "a=passed"), (3, "a=skipped"), (1, "a=failed")) == []
    assert news((2, "b=passed"), (1, "a=failed b=passed")) == []


def test_a_late_result_counts_if_no_newer_commit_ran_the_job():
    told = news((2, "a=skipped"), (1, "a=failed"), (4, "a=skipped"), (3, "a=passed"))

    assert told == ["1 broke a", "3 healed a"]


@pytest.mark.parametrize(
    "later",
    ["a=skipped", "a=off", "a.1=skipped a.2=passed", "a=blocked", "a.1=passed a.2=cancelled"],
)
def test_no_healing_is_told_without_the_job_or_a_whole_run(later):
    assert news((1, "a.1=failed a.2=passed"), (2, later)) == ["1 broke a.1"]


def test_an_invalid_file_breaks_and_hides_no_earlier_failure():
    told = news((1, "invalid"), (2, "a=skipped"), (3, "a=skipped b=passed"))

    assert told == ["1 broke (pipeline)", "3 healed (pipeline)"]
    assert news((1, "a=failed"), (2, "invalid"), (3, "a=skipped b=passed")) == ["1 broke a"]


@pytest.mark.parametrize("between", [[], [(9, "a=skipped b=passed")]])
def test_a_failed_job_that_was_switched_off_hides_no_later_break(between):
    start = (1, "a=failed b=passed"), *between
    later = (10, "a=skipped b=failed"), (11, "a=skipped b=passed")

    assert news(*start, *later) == ["1 broke a", "10 broke b", "11 healed b"]
    assert news(*start, (10, "a=passed b=passed")) == ["1 broke a", "10 healed a"]
    assert news(*start, (10, "a=failed b=passed")) == ["1 broke a"]


def test_shards_break_and_heal_as_one_job():
    broken = ["computed.a#1/2=failed computed.a#2/2=passed"]
    moved = [*broken, "computed.a#1/2=passed computed.a#2/2=running"]
    fewer = [*moved, "computed.a=passed"]

    assert outline(health_of(history(*moved))) == ("failing", 1, None)
    assert outline(health_of(history(*fewer))) == ("passing", None, 3)


def test_a_shard_that_is_still_going_does_not_take_anothers_pass():
    run = push(1, "a#1/2=passed a#2/2=running")

    again = run.model_copy(update={"jobs": with_voided(run.jobs, run.jobs)})

    assert health_of([again]).state == "unknown"
