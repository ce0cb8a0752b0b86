"""Whether a branch is green. A history is written oldest first, one string for each push."""

import pytest

from bot.model import JobState, JobSummary, RefEvent, Verdict
from bot.policy.branch_health import BranchRun, health_of, in_commit_order, without_result
from bot.policy.jobs.verdict import verdict_of


def summary(word):
    """`test.2=queued*` is a leg of `test`, queued again after it failed."""
    name, state = word.split("=")
    return JobSummary(
        name=name,
        key=name.replace(".", "\t"),
        state=JobState(state.rstrip("*")),
        failed_before=state.endswith("*"),
        reason="",
        counted=not name.startswith("baseline"),
        measured=False,
        actions_url="https://github.example" if name.startswith("served") else None,
    )


def push(sha, text, before=None):
    jobs = [summary(word) for word in text.split() if "=" in word]
    return BranchRun(
        id=sha,
        subject_id=sha,
        ref_event=RefEvent(branch="main", sha=str(sha), before=str(before or sha - 1)),
        created_at=0,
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
        (["a=passed", "a=passed*"], ("passing", None, 2)),
        (["a=failed b=blocked", "a=passed b=running"], ("unknown", 1, None)),
        (["a=failed b=passed", "a=passed b=failed"], ("failing", 1, None)),
        (["a=failed", "a=passed", "a=failed", "a=failed"], ("failing", 3, 2)),
        (["a=failed b=passed", "b=passed"], ("passing", None, 2)),
        (["served=failed b=passed", "b=passed"], ("failing", 1, None)),
        (["a.1=passed a.2=failed", "a.1=passed"], ("passing", None, 2)),
        (["a.1=passed a.2=failed", "a=skipped b=passed"], ("failing", 1, None)),
        (["a.1=passed a.2=failed", "a.1=passed a.2=skipped"], ("failing", 1, None)),
        (["a=passed", "invalid", "queued"], ("failing", 2, 1)),
        (["a=passed", "invalid", "a=passed"], ("passing", None, 3)),
        (["a=failed", "invalid", "a=skipped b=passed"], ("failing", 1, None)),
    ],
)
def test_the_state_and_since_when(texts, expected):
    assert outline(health_of(history(*texts))) == expected


@pytest.mark.parametrize("arrival", [(1, 2, 3), (3, 2, 1), (2, 3, 1), (1, 3, 2), (3, 1, 2)])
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


def test_older_runs_are_needed_for_the_present_jobs_without_a_result():
    runs = history("gone=skipped a=skipped b.1=passed", "a=cancelled b=skipped", "queued")

    assert without_result(runs) == {"a"}
