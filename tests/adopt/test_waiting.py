"""The check must not pass without the GPU jobs, nor fail or hang on an ordinary pull request."""

import pytest

from bot.pipeline.expressions import Scope, holds
from tests.adopt.conftest import workflow

HOSTED, GPU = "runs-on: ubuntu-latest", "runs-on: h100"
LEGS = "strategy: {matrix: {n: [one, two]}}"
CHANGES = f"{HOSTED}, steps: [{{uses: dorny/paths-filter@v3}}]"
IF_CHANGED = "if: needs.changes.outputs.code == 'true'"


def has_label(label):
    return f'''if: "contains(github.event.pull_request.labels.*.name, '{label}')"'''


def test_a_workflow_gets_one_job_for_its_self_hosted_jobs(adopted):
    on = "{pull_request: {paths: [src/**]}}"

    out = adopted(workflow(on, lint=HOSTED, test=f"{GPU}, needs: lint"))

    assert out.keys["gates"] == {"ci": {"labels": ["run-ci"], "required": True}}
    assert out.keys["jobs"] == {
        "ci": {
            "gate": "ci",
            "wait-for": ["test"],
            "rerun-workflows": ["ci.yml"],
            "timeout-minutes": 1440,
            "paths": ["src/**"],
        }
    }
    assert out.waits("--changed=src/a.py") == {"ci"}
    assert out.waits("--changed=README.md") == set()


@pytest.mark.parametrize(
    ("keys", "checks"),
    [
        (f"{GPU}, name: 'Unit [fp8]? *'", ["Unit [fp8]? *"]),
        (f"{GPU}, {LEGS}", ["test", "test (one)"]),
        (f"{GPU}, {LEGS}, name: 'On ${{{{ matrix.n }}}}!'", ["On one!", "On ${{ matrix.n }}!"]),
        (f"{GPU}, {LEGS}, name: '${{{{ matrix.n }}}}'", ["one", "two"]),
        (f"{GPU}, name: {'x' * 120}", ["x" * 97 + "..."]),
        ("uses: ./.github/workflows/gpu.yml, name: GPU", ["GPU", "GPU / unit"]),
    ],
)
def test_patterns_match_githubs_names_and_no_others(adopted, write, keys, checks):
    write("gpu.yml", workflow("workflow_call", unit=GPU))

    out = adopted(workflow(test=keys))

    assert all(map(out.awaits, checks))
    assert not any(map(out.awaits, ["lint", "Unit f! more"]))


def test_a_hosted_job_with_a_similar_name_does_not_stand_in(adopted):
    out = adopted(workflow(build=HOSTED, test=f"{GPU}, {LEGS}, needs: build", tests_doc=HOSTED))

    assert out.awaits("test (one)")
    assert out.awaits("build")
    assert not out.awaits("tests_doc")


@pytest.mark.parametrize(
    "condition",
    [
        "if: false",
        "if: github.event_name == 'schedule'",
        "if: github.ref == 'refs/heads/main'",
        "if: failure()",
        "if: inputs.slow",
        "needs: nightly",
        has_label("slow"),
    ],
)
def test_a_job_that_ordinary_pull_requests_skip_is_served_but_not_awaited(adopted, condition):
    nightly = f"{HOSTED}, if: github.event_name == 'schedule'"

    out = adopted(workflow(test=GPU, nightly=nightly, slow=f"runs-on: b200, {condition}"))

    assert out.patterns == ["test"]
    assert out.labels == {"h100", "b200"}


@pytest.mark.parametrize(
    "condition",
    [
        "if: github.repository == 'o/r' && !github.event.pull_request.draft",
        "if: github.event.pull_request && github.event.action != 'closed'",
        '''if: "!contains(github.event.pull_request.title, '[skip]')"''',
        has_label("run-ci"),
    ],
)
def test_a_job_that_ordinary_pull_requests_run_is_awaited(adopted, condition):
    assert adopted(workflow(test=GPU, more=f"{GPU}, {condition}")).patterns == ["test", "more"]


def test_a_job_behind_a_change_filter_is_awaited_through_the_filter(adopted):
    out = adopted(workflow(changes=CHANGES, test=f"{GPU}, needs: changes, {IF_CHANGED}"))

    assert out.patterns == ["changes"]
    assert "The workflow may skip `test`" in out.notes


@pytest.mark.parametrize(
    "jobs",
    [
        {"test": f"{GPU}, if: github.event.pull_request.head.repo.fork == false"},
        {"test": f"{GPU}, if: github.repository != 'o/mirror'"},
        {"changes": HOSTED, "test": f"{GPU}, needs: changes, {IF_CHANGED}"},
        {"changes": CHANGES, "test": f"runs-on: macos-m2, needs: changes, {IF_CHANGED}"},
        {
            "changes": CHANGES,
            "build": f"{HOSTED}, needs: changes, {IF_CHANGED}",
            "test": f"{GPU}, needs: build",
        },
    ],
)
def test_a_job_must_pass_if_nothing_shows_that_its_skip_was_harmless(adopted, jobs):
    out = adopted(workflow(**jobs))

    assert out.patterns == ["test"]
    assert "Cannot tell when `test` is skipped" in out.notes


def test_an_output_is_text_even_if_it_is_a_comparison(adopted):
    changes = f"{CHANGES}, outputs: {{code: '${{{{ steps.filter.outputs.n > 0 }}}}'}}"

    out = adopted(workflow(changes=changes, test=f"{GPU}, needs: changes, {IF_CHANGED}"))

    assert out.patterns == ["changes"]


def test_a_job_that_judges_its_needs_stands_for_them(adopted):
    out = adopted(
        workflow(
            changes=HOSTED,
            build=f"{HOSTED}, needs: changes, {IF_CHANGED}",
            test=f"{GPU}, needs: build",
            done=f"{HOSTED}, needs: [build, test], if: always(), "
            "steps: [{run: 'judge ${{ toJSON(needs) }}'}]",
        )
    )

    assert out.patterns == ["changes", "done"]


def test_a_failure_that_the_check_cannot_see_gets_a_note(adopted):
    out = adopted(workflow(test=GPU, build=f"{HOSTED}, if: vars.X", more=f"{GPU}, needs: build"))

    assert "The check does not notice if `build` fails" in out.notes


def test_the_label_without_which_nothing_is_tested_becomes_the_gate(adopted):
    out = adopted(workflow(test=f"{GPU}, {has_label('gpu tests')}"))

    assert out.keys["gates"]["ci"] == {"labels": ["gpu tests"], "required": True}
    assert out.patterns == ["test"]


def test_a_workflow_that_only_a_label_starts_is_awaited_only_if_no_other_is(adopted, write):
    on = "{pull_request: {types: [labeled]}}"
    text = workflow(on, extra=f"{GPU}, if: github.event.label.name == 'gpu'")

    alone, beside = adopted(text), adopted(text, write("main.yml", workflow(test=GPU)))

    assert alone.keys["gates"]["ci"]["labels"] == ["gpu"]
    assert "until the pull request is `labeled` again" in alone.notes
    assert beside.patterns == ["test"]
    assert "ci.yml:1: An ordinary push to a pull request starts no self-hosted job" in beside.notes


@pytest.mark.parametrize("on", ["push", "{pull_request: {types: [closed]}}"])
def test_a_workflow_that_tests_no_pull_request_is_only_served(adopted, on):
    out = adopted(workflow(on, test=GPU))

    assert "jobs" not in out.keys
    assert "the check waits for none" in out.notes


@pytest.mark.parametrize(
    ("filters", "awaited", "is_exact"),
    [
        ("branches: [main, 'rel/**', '!rel/old']", {"main", "rel/1"}, True),
        ("branches-ignore: [dev]", {"main", "rel/1", "rel/old"}, True),
        ("branches: ['rel/[0-9]+']", {"rel/1", "rel/old"}, False),
        ("branches-ignore: ['rel/[0-9]+']", {"main", "dev", "rel/1", "rel/old"}, False),
    ],
)
def test_the_check_waits_on_the_workflows_branches(adopted, filters, awaited, is_exact):
    out = adopted(workflow(f"{{pull_request: {{{filters}}}}}", test=GPU))
    condition = out.keys["jobs"]["ci"].get("if")

    branches = ("main", "dev", "rel/1", "rel/old")
    assert {b for b in branches if holds(condition, Scope({"github": {"base_ref": b}}))} == awaited
    assert ("cannot be written exactly" not in out.notes) == is_exact


def test_a_merge_group_has_no_path_filter_and_only_its_own_workflows(adopted, write):
    other = write("other.yml", workflow(unit=GPU))

    out = adopted(workflow("{pull_request: {paths: [src/**]}, merge_group: }", test=GPU), other)

    assert out.waits("--changed=README.md") == {"other"}
    assert out.waits("--changed=README.md", "--event=merge_group") == {"ci-merge-group"}


def test_a_run_that_cannot_be_found_by_its_file_is_awaited_by_a_glob(adopted):
    job = adopted(workflow("pull_request_target", test=GPU)).keys["jobs"]["ci"]

    assert job["wait-for"] == ["test*"]
    assert "rerun-workflows" not in job


def test_a_path_pattern_that_matches_nothing_is_left_out(adopted):
    out = adopted(workflow("{pull_request: {paths: [./src/**, lib/**]}}", test=GPU))

    assert out.keys["jobs"]["ci"]["paths"] == ["lib/**"]
    assert "`./src/**` is left out" in out.notes
