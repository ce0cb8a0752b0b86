"""`on`, inputs, and several workflows in one file."""

import pytest

JOB = "\njobs: {test: {runs-on: x, steps: [run: make]}}"


def test_triggers_keep_their_filters(imported):
    out = imported(
        """
        on:
          pull_request_target: {branches: [main], paths-ignore: [docs/**]}
          push: {branches: ["release/**"], tags: [v*]}
          merge_group:
          schedule: [cron: 0 3 * * *]
          release:
        concurrency: {group: "${{ github.ref }}", cancel-in-progress: true}
        jobs: {test: {runs-on: x, steps: [run: make]}}
        """
    )

    assert out.keys["on"] == {
        "pull_request": {"branches": ["main"], "paths-ignore": ["docs/**"]},
        "push": {"branches": ["release/**"], "cancel-in-progress": True},
        "merge_group": None,
        "schedule": [{"cron": "0 3 * * *", "cancel-in-progress": True}],
    }
    assert out.runs(changed="docs/a.md") == set()
    assert out.runs(changed="a.py") == {"test"}
    assert "ci.yml:7: note: The trigger `release` is left out." in out.notes
    assert out.text.startswith("# Triggers left out of ci: `release`.")


@pytest.mark.parametrize(
    "on", ["workflow_call", "[workflow_run, workflow_dispatch]", "[issue_comment, push]"]
)
def test_a_workflow_that_lost_its_trigger_fails_every_pull_request(imported, on):
    out = imported(
        "on: {pull_request: {paths: [src/**]}}" + JOB,
        gpu=f"on: {on}" + JOB.replace("test", "bench"),
    )

    assert out.marked == {"gpu-not-imported"}
    assert out.runs(changed="src/a.c") == {"test", "gpu-not-imported"}
    assert out.runs(changed="docs/a.md") == {"gpu-not-imported"}


def test_each_workflow_keeps_its_own_events_branches_paths_and_variables(imported):
    out = imported(
        docs="on: {pull_request: {paths: [docs/**]}}\nenv: {A: docs}" + JOB,
        old="on: {pull_request: {branches: [v1]}}" + JOB,
        nightly="""
        on: {schedule: [cron: 0 3 * * *]}
        jobs:
          test: {runs-on: x, steps: [run: make]}
          report: {needs: test, runs-on: x, steps: [run: "./report ${{ needs.test.result }}"]}
        """,
    )

    assert out.runs(changed="docs/a.md") == {"docs-test"}
    assert out.runs(changed="a.py") == set()
    assert out.runs(event="schedule") == {"nightly-test", "report"}
    assert out.jobs["old-test"]["if"] == "github.base_ref == 'v1'"
    assert out.jobs["report"]["steps"] == [{"run": "./report ${{ needs.nightly-test.result }}"}]
    assert [job.get("env") for job in out.jobs.values()] == [{"A": "docs"}, None, None, None]


def test_an_input_has_no_value_unless_the_run_is_started_by_hand(imported):
    out = imported(
        """
        on:
          pull_request:
          workflow_dispatch: {inputs: {quick: {type: boolean, default: true}}}
        jobs:
          slow: {if: github.event.inputs.quick != 'true', runs-on: x, steps: [run: make]}
        """
    )

    assert out.runs() == {"slow"}
    assert out.runs(event="workflow_dispatch") == set()
