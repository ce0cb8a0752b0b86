"""JUnit reports explain a job's outcome, and never change it."""

from xml.sax.saxutils import escape

import pytest

from bot.runner.errors import TimedOutError
from bot.runner.job.run import JobRun

SECRET = "dummy<secret>for-tests"


def report(*cases):
    return f"<testsuite>{''.join(cases)}</testsuite>"


def failure(name, message="", output=""):
    cause = f'<failure message="{escape(message)}"/><system-out>{escape(output)}</system-out>'
    return f'<testcase name="{name}">{cause}</testcase>'


async def test_a_failed_jobs_reports_are_read_but_not_a_committed_one(either_rig):
    either_rig.repo.commit(
        {
            "one": report('<testcase name="test_add"/>', failure("test_gemm", "1 != 2")),
            "two": report('<testcase name="test_fp8"><skipped/></testcase>'),
            "reports/old.xml": report(failure("test_of_last_year")),
        }
    )

    step = "cp one reports/1.xml; cp two reports/2.xml; exit 1"
    result = (await either_rig.run(step, job={"junit": "reports/*.xml"})).result

    assert result.outcome == "failed"
    assert result.tests.counts == {"passed": 1, "failed": 1, "skipped": 1}
    assert [(case.name, case.message) for case in result.tests.failed] == [("test_gemm", "1 != 2")]


async def test_a_job_that_times_out_keeps_its_report(rig, monkeypatch):
    rig.repo.commit({"draft": report(failure("test_hang"))})
    runs, run = [], JobRun.run_steps
    monkeypatch.setattr(JobRun, "run_steps", lambda job, *rest: runs.append(job) or run(job, *rest))
    attempt = rig.start("cp draft r.xml; echo ready; sleep 600", job={"junit": "r.xml"})
    await attempt.prints("ready")

    runs[0].stop(TimedOutError("Time is up."))  # A real limit could come before the report.
    await attempt.finished()

    assert attempt.result.outcome == "timed_out"
    assert [case.name for case in attempt.result.tests.failed] == ["test_hang"]


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        ("true", "No JUnit report was written."),
        ("echo '<testsuite' > r.xml", "r.xml: this is not well-formed"),
        ("truncate -s 65M r.xml", "r.xml is larger than 64 MiB."),
        ("ln -s $GITHUB_EVENT_PATH r.xml", "r.xml is a link that leads out"),
    ],
)
async def test_an_unusable_report_is_named_and_the_exit_code_decides(rig, step, problem):
    attempt = await rig.passes(step, job={"junit": "r.xml"})

    [said] = attempt.result.tests.problems
    assert said.startswith(problem)
    assert said in attempt.lines


async def test_failures_are_bounded_and_hold_no_piece_of_a_secret(rig):
    leaks = [
        failure(escape(SECRET), SECRET),
        failure("cut_at_the_end", "x" * 985 + SECRET),
        failure("cut_at_the_start", output=SECRET + "x" * 985),
    ]
    rig.repo.commit({"draft": report(*leaks, *(failure(n, "y" * 5000) for n in range(300)))})

    attempt = await rig.passes("cp draft r.xml", job={"junit": "r.xml"}, secrets={"KEY": SECRET})

    tests = attempt.result.tests
    assert (tests.counts, len(tests.failed)) == ({"failed": 303}, 200)
    assert [case.message.strip("x") for case in tests.failed[:3]] == ["***"] * 3
    assert "secret" not in tests.model_dump_json()
