"""When the default branch, or a schedule, counts as broken or healed."""

from dataclasses import replace
from itertools import permutations

import pytest

from bot.model import JobState, JobStatus, PlannedJob, RefEvent, ServedRef
from bot.model.notifications import BranchStatus
from bot.pipeline.schema import PIPELINE_PATH
from bot.policy.branch_status import (
    is_conclusive,
    position_of_push,
    status_of_invalid_file,
    status_of_run,
    updated,
)
from bot.protocol import Purpose

DAY = 86_400


def jobs(text):
    """`a:failed b.1:passed`: `b.1` is a leg of `b`, and `served` is a job in Actions."""
    return [
        PlannedJob(
            f"key of {name}",
            name,
            name.partition(".")[0],
            JobStatus(JobState(state), ""),
            served=ServedRef(1, 1, "") if name == "served" else None,
        )
        for name, state in (word.split(":") for word in text.split())
    ]


def news(*runs, dynamic=()):
    """Of runs in the order in which they end, each with its place in the history."""
    known, told = BranchStatus(), []
    for position, text in runs:
        is_valid = text != "invalid"
        run = (
            status_of_run(jobs(text), position, dynamic)
            if is_valid
            else status_of_invalid_file(position)
        )
        known, change = updated(known, run)
        assert updated(known, run) == (known, None)
        if change:
            told.append(
                f"{position} {'broke' if change.broke else 'healed'} {' '.join(change.jobs)}"
            )
    return told


@pytest.mark.parametrize(
    ("text", "conclusive"),
    [
        ("a:passed b:skipped c:off d:excused", True),
        ("a:failed b:cancelled c:blocked d:stuck", True),
        ("a:failed b:running", False),
        ("a:failed b:queued", False),
        ("a:passed b:cancelled", False),
        ("a:passed b:stuck", False),
    ],
)
def test_only_a_run_that_has_passed_or_failed_to_its_end_counts(text, conclusive):
    assert is_conclusive(jobs(text)) is conclusive


def test_a_baseline_build_neither_fails_a_run_nor_holds_it_up():
    builds = [replace(each, purpose=Purpose.BASELINE_BUILD) for each in jobs("a:failed b:running")]

    assert is_conclusive(builds)
    assert status_of_run(builds, 1).results == {}


def test_it_breaks_once_and_heals_once_whatever_fails_in_between():
    assert news(
        (1, "a:passed b:passed c:passed"),
        (2, "a:failed b:failed c:passed"),
        (3, "a:failed b:passed c:passed"),
        (4, "a:passed b:passed c:failed"),
        (5, "a:passed b:passed c:excused"),
        (6, "a:passed b:passed c:passed"),
    ) == ["2 broke a b", "5 healed c"]


def test_a_rerun_heals_its_own_commit():
    told = news((1, "a:failed"), (1, "a:passed"), (1, "a:failed"))

    assert told == ["1 broke a", "1 healed a", "1 broke a"]


def test_an_older_commits_late_result_changes_nothing():
    assert news((2, "a:passed"), (1, "a:failed")) == []
    assert news((2, "a:failed"), (1, "a:passed")) == ["2 broke a"]
    assert news((2, "a:passed"), (3, "a:skipped"), (1, "a:failed")) == []
    assert news((2, "b:passed"), (1, "a:failed b:passed")) == []


def test_a_late_result_counts_if_no_newer_commit_ran_the_job():
    told = news((2, "a:skipped"), (1, "a:failed"), (4, "a:skipped"), (3, "a:passed"))

    assert told == ["1 broke a", "3 healed a"]


@pytest.mark.parametrize("left_out", ["a:skipped", "a:off", "a.1:skipped a.2:passed", "a:blocked"])
def test_a_run_that_leaves_the_job_out_heals_nothing(left_out):
    assert news((1, "a.1:failed a.2:passed"), (2, left_out)) == ["1 broke a.1"]


def test_a_job_that_is_not_listed_is_gone_unless_actions_or_another_job_decides_that():
    runs = (1, "a.1:failed a.2:passed"), (2, "a.2:passed")

    assert news(*runs) == ["1 broke a.1", "2 healed a.1"]
    assert news(*runs, dynamic=["a"]) == ["1 broke a.1"]
    assert news((1, "served:failed"), (2, ""), (3, "served:passed")) == [
        "1 broke served",
        "3 healed served",
    ]


def test_an_invalid_file_breaks_and_hides_no_earlier_failure():
    assert news((1, "invalid"), (2, "a:skipped")) == [
        f"1 broke {PIPELINE_PATH}",
        f"2 healed {PIPELINE_PATH}",
    ]
    assert news((1, "a:failed"), (2, "invalid"), (3, "a:skipped")) == ["1 broke a"]


def test_a_failed_job_that_was_switched_off_hides_no_later_break():
    start = (0, "a:failed b:passed"), (8 * DAY, "a:skipped b:passed")
    day_9, day_10 = 9 * DAY, 10 * DAY

    assert news(*start, (day_9, "a:skipped b:failed"), (day_10, "a:skipped b:passed"))[1:] == [
        f"{day_9} broke b",
        f"{day_10} healed b",
    ]
    assert news(*start, (day_9, "a:passed b:passed"))[1:] == [f"{day_9} healed a"]
    assert news(*start, (day_9, "a:failed b:passed"))[1:] == []


@pytest.mark.parametrize("heard", list(permutations("abc")))
def test_pushes_keep_their_order_however_their_events_arrive(heard):
    before = {"a": "z", "b": "a", "c": "b"}
    pushes = [
        (RefEvent(branch="main", sha=sha, before=before[sha]), at) for at, sha in enumerate(heard)
    ]

    a, b, c = (position_of_push(sha, heard.index(sha), pushes[::-1]) for sha in "abc")

    assert a < b < c
