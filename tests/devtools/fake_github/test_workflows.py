"""Which events start a workflow, and which jobs it then has."""

import pytest
from ruamel.yaml import YAML

from bot.devtools.fake_github import legs, runner_jobs
from bot.devtools.fake_github.filters import lets_ref_through
from tests.devtools.fake_github.actors import REPO
from tests.devtools.fake_github.self_hosted import WORKFLOW, last_run, states, with_runner_access


@pytest.fixture
def app(app):
    return with_runner_access(app)


def on(trigger, name="GPU"):
    return f"name: {name}\non: {trigger}\njobs: {{test: {{runs-on: gpu}}}}"


def play(github, *conclusions):
    """Has a runner end the oldest jobs so, and returns the last of them."""
    if not github.state.runners.named("old"):
        runner_jobs.add_runner(github.state, REPO, "old", ["gpu"])
    for conclusion in conclusions:
        taken = runner_jobs.take_job(github.state, "old")
        runner_jobs.finish_job(github.state, taken.job, conclusion)
    return taken


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ("{runs-on: '${{ inputs.on }}', name: 'On ${{ inputs.on }}'}", {"On h100": ["h100"]}),
        ("{runs-on: '${{ fromJSON(inputs.list) }}'}", {"t": ["a", "b"]}),
        (
            "{runs-on: [x, '${{ matrix.a }}-1'], strategy: {matrix: "
            "{a: [p, q], b: [1, true], exclude: [{a: q, b: true, c: 1}, {a: p}]}}}",
            {"t (q, 1)": ["x", "q-1"], "t (q, true)": ["x", "q-1"]},
        ),
        (
            "{runs-on: '${{ matrix.on }}', name: T, strategy: {matrix: "
            "{a: [p, q], include: [{on: x}, {a: q, on: [y, z]}, {a: r, on: w}]}}}",
            {"T (p)": ["x"], "T (q)": ["y", "z"], "T (r, w)": ["w"]},
        ),
        (
            "{runs-on: {labels: '${{ matrix.c.on }}'}, name: 'T ${{ matrix.c.on }}', "
            "strategy: {matrix: {include: [{c: {on: x}}, {c: {on: y}}]}}}",
            {"T x": ["x"], "T y": ["y"]},
        ),
    ],
)
def test_a_job_is_expanded_into_legs(job, expected):
    contexts = {"inputs": {"on": "h100", "list": '["a", "b"]'}}

    expanded = legs.expand("t", YAML(typ="safe").load(job), contexts)

    assert {leg.name: leg.labels for leg in expanded} == expected


@pytest.mark.parametrize(
    ("filters", "passing"),
    [
        ({}, "heads/main heads/release/1.0 tags/v12"),
        ({"branches": ["*"]}, "heads/main"),
        ({"branches": ["**", "!main"]}, "heads/release/1.0"),
        ({"branches-ignore": "release/*", "tags": ["v[0-9]+"]}, "heads/main tags/v12"),
    ],
)
def test_a_push_is_filtered_by_its_ref(filters, passing):
    refs = ["heads/main", "heads/release/1.0", "tags/v12"]

    assert [ref for ref in refs if lets_ref_through(filters, f"refs/{ref}")] == passing.split()


CONDITIONS = """
on: push
jobs:
  lint: {runs-on: ubuntu-latest}
  test: {runs-on: gpu, needs: lint, strategy: {matrix: {n: [1, 2]}}}
  off: {runs-on: gpu, if: false}
  bench: {runs-on: gpu, needs: test}
  report: {runs-on: gpu, needs: test, if: "${{ !cancelled() }}"}
  tidy: {runs-on: gpu, needs: test, if: always()}
"""
BEGINNING = {"lint": "success", "off": "skipped", "test (1)": "success"}


@pytest.fixture
async def run(github, work):
    github.state.actions.pass_hosted_jobs = True
    await work.push("main", {WORKFLOW: CONDITIONS})
    return last_run(github)


async def test_a_rerun_repeats_one_leg_and_what_needs_it(github, run, bot):
    play(github, "success", "failure", "success", "success")
    ends = {"test (2)": "failure", "bench": "skipped", "report": "success", "tidy": "success"}
    assert states(run) == BEGINNING | ends
    passed, failed = run.jobs["test (1)"], run.jobs["test (2)"]

    await bot.post(f"actions/jobs/{failed.id}/rerun")

    assert states(run) == BEGINNING | {"test (2)": "queued"}
    copy = await bot.get(f"actions/jobs/{run.jobs['test (1)'].id}")
    assert (copy["runner_name"], copy["run_attempt"]) == ("old", 2) and copy["id"] != passed.id
    assert await bot.status("POST", f"actions/jobs/{copy['id']}/rerun") == 403
    assert play(github, *["success"] * 4).environment["GITHUB_RUN_ATTEMPT"] == "2"
    assert run.conclusion == "success"
    assert await bot.status("POST", f"actions/jobs/{failed.id}/rerun") == 403


async def test_only_force_cancels_a_job_that_always_runs(github, run, bot):
    play(github, "success")

    await bot.post(f"actions/runs/{run.id}/cancel")
    cancelled = dict.fromkeys(["test (2)", "bench", "report"], "cancelled")
    assert states(run) == BEGINNING | cancelled | {"tidy": "queued"}

    await bot.post(f"actions/runs/{run.id}/force-cancel")
    assert run.conclusion == states(run)["tidy"] == "cancelled"


async def test_a_pull_request_runs_its_merge_commit(github, work, writer, bot):
    await work.push("main", {WORKFLOW: on("{pull_request: {paths: ['**.py']}}")})
    await work.push("topic", {"a.md": ""})
    await writer.open_pull("topic")
    assert github.state.actions.runs == {}

    head = await work.push("topic", {"src/a.py": ""})

    taken = play(github, "success")
    run = await bot.get(f"actions/runs/{taken.run.id}")
    assert (run["head_sha"], [each["number"] for each in run["pull_requests"]]) == (head, [1])
    assert (taken.event["action"], taken.event["number"]) == ("synchronize", 1)
    assert taken.environment["GITHUB_REF"] == "refs/pull/1/merge"
    merge = await bot.get(f"commits/{taken.environment['GITHUB_SHA']}")
    assert merge["parents"][1]["sha"] == head


async def test_a_target_run_of_a_fork_gets_the_default_branch(github, work, fork_pull, bot):
    main = await work.push("main", {WORKFLOW: on("{pull_request_target: {types: [labeled]}}")})

    await bot.post("issues/1/labels", {"labels": ["run-ci"]})

    taken = play(github, "success")
    run = await bot.get(f"actions/runs/{taken.run.id}")
    assert (run["event"], run["pull_requests"]) == ("pull_request_target", [])
    assert run["head_repository"]["full_name"] == "outsider/kernels"
    assert (run["head_sha"], taken.environment["GITHUB_SHA"]) == (fork_pull["head"]["sha"], main)


async def test_a_comment_starts_a_run_and_that_run_another(github, work, pull, writer):
    files = {
        WORKFLOW: on("{issue_comment: {types: [created]}}"),
        ".github/workflows/after.yml": on("{workflow_run: {workflows: [GPU]}}", "After"),
    }
    await work.push("main", files, onto="origin/main")

    await writer.post("issues/1/comments", {"body": "/test"})

    first, second = play(github, "failure"), play(github, "success")
    assert first.event["comment"]["body"] == "/test"
    assert second.environment["GITHUB_EVENT_NAME"] == "workflow_run"
    followed = second.event["workflow_run"]
    assert (followed["id"], followed["conclusion"]) == (first.run.id, "failure")
    assert len(github.state.actions.runs) == 2
