import json

import pytest
from click.testing import CliRunner

from bot.cli.plan import plan
from tests.service.pipelines import job, pipeline

TOP = """
on:
  pull_request:
  push: {branches: [main]}
  schedule: [{cron: "0 3 * * *", gates: [extra], jobs: [kernels], inputs: {arch: mi300}}]
inputs:
  arch: {type: choice, options: [mi325, mi300, mi355]}
"""
FILE = pipeline(
    "  lint: {wait-for: Style}\n",
    job("build", paths="src/**"),
    job("test", gate="ci", needs="build", paths="[src/**, tests/**]"),
    job("kernels", gate="extra", paths="src/**", strategy="{matrix: {a: ['${{ inputs.arch }}']}}"),
    job("triage", needs="test", if_="failure()", paths="src/**"),
    top=TOP,
)


def run_plan(*arguments, file=FILE):
    return CliRunner().invoke(plan, ["-", *arguments], input=file, catch_exceptions=False)


def running(*arguments, **options):
    jobs = json.loads(run_plan("--json", *arguments, **options).stdout)["jobs"]
    assert all(job["reason"] for job in jobs)
    return ", ".join(job["name"] for job in jobs if job["runs"])


@pytest.mark.parametrize(
    ("arguments", "jobs"),
    [
        ("", "lint, build"),
        ("--label RUN-CI", "lint, build, test"),
        ("--label run-ci --draft", "lint, build"),
        ("--label run-ci --changed README.md", "lint"),
        ("--label run-ci --changed ./tests/a.py", "lint, build, test"),
        ("--label run-ci --label run-ci-extra", "lint, build, test, kernels (mi325)"),
        ("--event push", "lint, build, test"),
        ("--event merge_group", ""),
        ("--event schedule", "kernels (mi300)"),
        ("--event schedule --input arch=mi355", "kernels (mi355)"),
        ("--event schedule --changed README.md", "kernels (mi300)"),
        ("--event workflow_dispatch --input arch=mi355", "lint, build, test, kernels (mi355)"),
    ],
)
def test_what_would_run(arguments, jobs):
    assert sorted(running(*arguments.split()).split(", ")) == sorted(jobs.split(", "))


def test_each_job_gets_its_reason():
    assert run_plan("--label=run-ci", "--changed=tests/a.py").stdout.splitlines() == [
        "runs  lint             It has no gate.",
        "runs  build            It has no gate. The change concerns it.",
        "runs  test             The gate ci is open. The change concerns it. It waits for build.",
        "-     kernels (mi325)  No changed file matches its paths.",
        "-     triage           No changed file matches its paths.",
    ]


def test_a_job_that_rests_on_an_output_is_taken_to_run():
    output = "{matrix: '${{ fromJSON(needs.a.outputs.legs) }}'}"
    file = pipeline(
        job("a", outputs="{legs: x}"),
        job("b", needs="a", strategy=output),
        job("c", needs="b"),
    )

    assert sorted(running(file=file).split(", ")) == ["a", "b", "c"]


def test_a_bad_input_or_file_is_an_error():
    assert "`mi325`, `mi300` or `mi355`" in run_plan("--input=arch=h100").stderr
    invalid = run_plan(file=pipeline(job("a", gpu=1)))
    assert (invalid.exit_code, invalid.stdout) == (1, "")
    assert "Did you mean `gpus`?" in invalid.stderr
