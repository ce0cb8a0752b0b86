"""Each mistake is reported once, on the line marked `#!`, with a way to fix it."""

import pytest

from bot.pipeline.command_names import BUILT_IN_NAMES
from bot.policy.commands.table import BUILT_IN
from tests.pipeline.files import assert_one_problem, load, problems, with_job

BENCHMARK = "benchmark:\n  run: make\n  results: out.json\n"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("timeout_minutes: 5 #!", "Did you mean `timeout-minutes`?"),
        ("steps:\n- rnu: make #!", "Did you mean `run`?"),
        ("steps:\n- name: a #!", "needs the key `run`"),
        ("steps:\n- make #!", "An entry of `steps` must be a mapping"),
        ("steps:\n- uses: actions/checkout@v4 #!", "already checked out"),
        ("container:\n  image: a\n  option: b #!", "`options`"),
        (BENCHMARK + "  read: {metric: a} #!", "`metrics`"),
        (BENCHMARK + "  read: {better: up} #!", "`lower`"),
        (BENCHMARK + "  thresholds: [{cases: a}] #!", "`percent`"),
        ("services: {} #!", "Start the service"),
        ("concurrency: a #!", "cancel-in-progress"),
        ("permissions: {contents: read} #!", "no GitHub token"),
        ("gate: #!", "no value"),
        ("gate: ci #!", "Declare it under `gates`"),
        ("needs: [a] #!", "cycle: `a` -> `a`"),
        ("gpus: two #!", "`all` or one `${{ }}`, not `two`"),
        ("gpus: true #!", "whole number"),
        ("gpus: -1 #!", "whole number"),
        ("timeout-minutes: 1${{ 0 }} #!", "one `${{ }}`"),
        ("timeout-minutes: inf #!", "a number"),
        ("continue-on-error: yes #!", "`true`, `false`"),
        ("env:\n  A-B: c #!", "not a valid name"),
        ("env:\n  A: [b] #!", "must be text"),
        ("steps:\n- {run: a, id: 1st} #!", "start with a letter"),
        ("steps:\n- {run: a, id: x}\n- {run: a, id: X} #!", "already a step"),
        ("steps:\n- {run: a, shell: pwsh} #!", "`{0}`"),
        ("paths: ['!docs/**'] #!", 'Put `"**"` first'),
        ("paths:\n- src/**\n- docs/ #!", "`docs/**`"),
        ("paths: [] #!", "no value"),
        ("paths: a\npaths-ignore: b #!", "cannot be combined"),
        ("container: cuda\nnodes: 2 #!", "needs `srun`"),
        ("wait-for: Lint #!", "Split it"),
        ("with: {a: b} #!", "Only a `workflow` job"),
        ("runs-on: [] #!", "needs `runs-on`"),
        ("artifacts:\n- dist\n- /etc #!", "outside the checkout"),
        ("artifacts: ${{ runner.temp }}/a #!", "outside the checkout"),
        ("cache: {path: ~/.cache, key: k} #!", "outside the checkout"),
        ("junit: a/../../b.xml #!", "outside the checkout"),
        (BENCHMARK + "  pairs-at-once: 2 #!", "is for `interleave: true`"),
        (BENCHMARK + "  interleave: true\n  pairs-at-once: 0 #!", "from 1 to 8"),
        (BENCHMARK + "  overlay: ../a #!", "outside the checkout"),
        (BENCHMARK + "  against: [{ref: }] #!", "`{ref: NAME}`"),
        (BENCHMARK + "  against: [ref] #!", "`{ref: NAME}`"),
        (BENCHMARK + "  against: [base, {ref: base}] #!", "Two baselines"),
        (BENCHMARK + "  against:\n  - base\n  - latest-tag: v*+cu128 #!", "for the sign itself"),
        (BENCHMARK + "  fail-on: [latest-tag] #!", "not in `against`"),
        ("strategy:\n  matrix:\n    gpu: h100 #!", "needs a list"),
        ("strategy:\n  matrix:\n    a: [1]\n    exclude:\n    - b: 1 #!", "no key of the matrix"),
        (f"strategy:\n  matrix: #!\n    a: {list(range(257))}", "limit is 256"),
        (
            f"strategy:\n  matrix: #!\n    a: {list(range(257))}\n    b: ['${{{{ github.sha }}}}']",
            "limit is 256",
        ),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_in_a_job_is_reported(keys, words):
    assert_one_problem(with_job(keys), words)


@pytest.mark.parametrize(
    ("top", "words"),
    [
        ("gate: {} #!", "`gates`"),
        ("on:\n- push\n- pull-request #!", "`pull_request`"),
        ("on:\n  pull_request:\n    types: [labeled] #!", "`gates`"),
        ("on:\n  workflow_dispatch:\n    inputs: {a: {type: string}} #!", "top level"),
        ("permissions:\n  contents: read #!", "no GitHub token"),
        ("permissions: read-all #!", "no GitHub token"),
        ("permissions: {forks: always} #!", "`label` or `never`"),
        ("on: {schedule: [{cron: '61 * * * *'}]} #!", "bad minute"),
        ("on: {schedule: [{cron: '* * * * * *'}]} #!", "five fields"),
        ("on: {schedule: [{cron: '0 0 31 2 *'}]} #!", "cron"),
        ("on: {schedule: [{cron: '0 0 * * *', paths: a}]} #!", "means nothing"),
        ("on: {workflow_dispatch: {branches: a}} #!", "means nothing"),
        ("on: {merge_group: {cancel-in-progress: true}} #!", "means nothing"),
        ("gates: {g: {labels: g}}\non: {pull_request: {gates: g}} #!", "only labels"),
        ("on: {push: {branches: a, branches-ignore: b}} #!", "cannot be combined"),
        ("on: {push: {tags: a, tags-ignore: b}} #!", "cannot be combined"),
        ("on: {pull_request: {tags: a}} #!", "tags"),
        ("on: {push: {gates: [big]}} #!", "no gate `big`"),
        ("on: {push: {jobs: ['b*']}} #!", "matches no job"),
        ("on: {push: {inputs: {x: 1}}} #!", "no input `x`"),
        ("inputs: {x: {type: boolean}}\non: {push: {inputs: {x: 1}}} #!", "`true` or `false`"),
        ("inputs: {x: {type: choice}} #!", "no `options`"),
        ("inputs: {x: {options: [a]}} #!", "`type: choice`"),
        ("inputs: {x: {type: choice, options: [a], default: b}} #!", "Use `a`"),
        ("inputs: {x: {type: number}} #!", "`boolean` or `string`"),
        ("inputs: {a b: {}} #!", "not a valid name"),
        ("gates: {a b: {labels: a}} #!", "not a valid name"),
        ("gates: {g: {labels: []}} #!", "no value"),
        ("gates: {g: {required: true}} #!", "`labels: [run-ci]`"),
        (f"gates: {{g: {{labels: {'x' * 51}}}}} #!", "50 characters"),
        ("aliases: {/go: ci-help} #!", "with no `/`"),
        ("aliases: {go: /} #!", "no command"),
        ("aliases:\n  go:\n  - /CI-Help\n  - rerun-faild-ci #!", "`rerun-failed-ci`?"),
        ("gates: {g: {labels: Run CI}}\naliases:\n  a: run-ci x=1\n  b: runci #!", "`run-ci`?"),
        ("aliases:\n  a: ci-help\n  b: a #!", "an alias itself"),
        ("gates: {g: {labels: {a: b}}} #!\naliases: {go: a}", "`labels`"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_in_a_top_level_key_is_reported(top, words):
    assert_one_problem(with_job(top=top), words)


def test_an_alias_may_name_exactly_the_commands_that_the_bot_has():
    assert set(BUILT_IN_NAMES) == {command.name for command in BUILT_IN}


@pytest.mark.parametrize(
    ("jobs", "words"),
    [
        (" {} #!", "Add a job"),
        (" [a] #!", "must be a mapping"),
        ("\n  a: {runs-on: x} #!", "does nothing"),
        ("\n  a b: {wait-for: x} #!", "not a valid name"),
        ("\n  a: {wait-for: x, gpus: 0} #!", "no use for `gpus`"),
        ("\n  a: {workflow: .github/workflows/a.yml} #!", "the name of a file"),
        ("\n  build: {wait-for: x}\n  b: {wait-for: x, needs: biuld} #!", "Did you mean `build`?"),
        ("\n  a: {wait-for: x}\n  b: {wait-for: x, name: a} #!", "both called `a`"),
        (
            "\n  a: {wait-for: x, strategy: {matrix: {n: [1]}}}"
            "\n  b: {wait-for: x, name: a (1)} #!",
            "both called `a (1)`",
        ),
        (
            "\n  a: {wait-for: x, needs: b}"
            "\n  b: {wait-for: x, needs: c} #!"
            "\n  c: {wait-for: x, needs: b}",
            "cycle: `b` -> `c` -> `b`",
        ),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_between_jobs_is_reported(jobs, words):
    assert_one_problem(f"version: 1\njobs:{jobs}\n", words)


def test_the_default_of_fail_on_need_not_be_a_baseline():
    benchmark = load(with_job(BENCHMARK + "  against: latest-tag")).jobs["a"].benchmark
    assert benchmark.fail_on == ["base"]


def test_mistakes_of_every_kind_come_together_and_without_follow_on_errors():
    text = """\
version: 2 #!
gates:
  ci: {label: run-ci} #!
jobs:
  a:
    gate: ci
    run-on: linux #!
    needs: [z] #!
    steps:
      - {uses: a/b, id: first} #!
      - run: echo ${{ steps.first.outputs.x }}
      - run: |
          make
          echo ${{ github.head_ref }} #!
          echo ${{ github.shaa }} #!
  b: nonsense #!
  c: {wait-for: x, needs: b, wait-for: y} #!
"""
    marked = [number for number, line in enumerate(text.splitlines(), 1) if "#!" in line]
    assert [problem.line for problem in problems(text)] == marked
