"""Labels, path filters and fan-in jobs: what ran in Actions runs, and nothing else."""

import pytest

LABELS = "github.event.pull_request.labels.*.name"
HAS_GPU = f"contains({LABELS}, 'gpu')"


def gpu_job(condition, on="[pull_request, push]", more=""):
    return f"""
        on: {on}
        jobs:
          lint: {{runs-on: own, steps: [run: lint]}}
          gpu: {{if: "{condition}", runs-on: h100, steps: [run: test]}}
          {more}
        """


@pytest.mark.parametrize(
    ("condition", "on_push"),
    [
        (HAS_GPU, False),
        (f"${{{{ github.event_name == 'push' || {HAS_GPU} }}}}", True),
        (f"github.event_name != 'pull_request' || {HAS_GPU} == true", True),
        ("github.event.action == 'labeled' && github.event.label.name == 'gpu'", False),
    ],
)
def test_a_label_condition_becomes_a_gate(imported, condition, on_push):
    out = imported(gpu_job(condition))

    assert out.keys["gates"] == {"gpu": {"labels": ["gpu"], "drafts": True}}
    assert out.runs("other") == {"lint"}
    assert out.runs("gpu") == {"lint", "gpu"}
    assert ("gpu" in out.runs(event="push")) == on_push


def test_a_choice_of_labels_stays_a_condition(imported):
    out = imported(
        gpu_job(f"({HAS_GPU} || contains({LABELS}, 'all')) && !contains({LABELS}, 'no')")
    )

    assert out.runs() == out.runs("gpu", "no") == {"lint"}
    assert out.runs("gpu") == out.runs("all") == {"lint", "gpu"}
    assert "A test of labels stays in `if`" in out.notes


def test_a_gate_does_not_keep_a_job_out_of_the_merge_queue(imported):
    condition = f"github.event_name == 'merge_group' || {HAS_GPU}"
    out = imported(gpu_job(condition, on="[pull_request, merge_group]"))

    assert out.runs() == {"lint"}
    assert out.runs("gpu") == out.runs(event="merge_group") == {"lint", "gpu"}


@pytest.mark.parametrize(
    "condition",
    [
        f"{HAS_GPU} || vars.ALWAYS == 'yes'",
        f"{HAS_GPU} && github.event.sender.type == 'User'",
        "startsWith(github.event.label.name, 'gpu')",
        "github.event.action == 'closed'",
        f"{HAS_GPU} &&",
    ],
)
def test_a_lost_condition_fails_the_check_and_takes_no_gpu(imported, condition):
    out = imported(gpu_job(condition), nightly="on: push\njobs: {n: {runs-on: x, steps: [run: n]}}")

    assert out.runs() == out.runs("gpu") == {"lint", "gpu-not-imported"}
    assert out.marked == {"gpu-not-imported"}
    assert "ci.yml:5: not imported: " in out.notes


def test_a_job_that_any_label_started_does_not_run_on_every_commit(imported):
    out = imported(gpu_job("github.event.label.name == 'gpu'", "{pull_request: {types: labeled}}"))

    assert out.runs() == {"lint-not-imported"}
    assert out.runs("gpu") == {"lint-not-imported", "gpu"}


def test_a_job_that_waited_for_approval_does_not_run(imported):
    out = imported("on: pull_request\njobs: {a: {environment: x, runs-on: x, steps: [run: a]}}")

    assert out.runs() == {"a-not-imported"}


def test_a_job_is_not_let_through_by_an_output_that_a_marked_step_never_set(imported):
    labels = (
        "labels: {runs-on: x, outputs: {skip: '${{ steps.a.outputs.skip }}'},"
        " steps: [{id: a, uses: actions/github-script@v7}]}"
    )
    workflow = gpu_job("always() && needs.labels.outputs.skip != 'true'", more=labels)
    out = imported(workflow.replace("runs-on: h100", "needs: labels, runs-on: h100"))

    assert out.runs() == {"lint", "labels", "gpu-not-imported"}


def fan_in(step, condition="always()"):
    return f'end: {{needs: [lint, gpu], if: "{condition}", runs-on: x, steps: [{step}]}}'


def exit_if(test):
    return f'{{if: "{test}", run: exit 1}}'


@pytest.mark.parametrize(
    ("step", "required"),
    [
        (exit_if("contains(needs.*.result, 'failure')"), False),
        (exit_if("needs.gpu.result != 'success' && needs.gpu.result != 'skipped'"), False),
        (
            "{uses: re-actors/alls-green@v1, with: {jobs: '${{ needs }}', allowed-skips: gpu}}",
            False,
        ),
        (exit_if("contains(needs.*.result, 'skipped')"), True),
        ("run: '[ ${{ needs.gpu.result }} = success ] || { echo it was skipped; exit 1; }'", True),
        ("{uses: re-actors/alls-green@v1, with: {jobs: '${{ toJSON(needs) }}'}}", True),
    ],
)
def test_a_fan_in_is_dropped_and_what_it_insisted_on_is_required(imported, step, required):
    out = imported(gpu_job(HAS_GPU, more=fan_in(step)))

    assert set(out.jobs) == {"lint", "gpu"}
    assert out.keys["gates"]["gpu"].get("required", False) == required


def test_labels_that_a_fan_in_insisted_on_are_marked_if_no_gate_can(imported):
    strict = fan_in(exit_if("needs.gpu.result != 'success'"))
    out = imported(gpu_job(f"{HAS_GPU} || contains({LABELS}, 'all')", more=strict))

    assert out.runs() == {"lint", "gpu-not-imported"}


@pytest.mark.parametrize(
    "job",
    [
        fan_in("run: './report ${{ needs.gpu.result }}'"),
        fan_in("run: 'echo ${{ needs.gpu.result }} $(pytest)'"),
        fan_in("run: exit 1", f"failure() || !{HAS_GPU}"),
    ],
)
def test_a_last_job_that_does_more_than_sum_up_is_kept(imported, job):
    assert "end" in imported(gpu_job("true", more=job)).jobs


FILTERED = """
    on: pull_request
    jobs:
      changes:
        runs-on: ubuntu-latest
        outputs:
          kernels: ${{ steps.f.outputs.kernels }}
          python: ${{ steps.f.outputs.python }}
        steps:
          - uses: dorny/paths-filter@v3
            id: f
            with:
              filters: |
                kernels: ['src/**/*.{cu,h}']
                python: ['**/*.py']
      build:
        needs: changes
        if: CONDITION
        runs-on: x
        steps: [run: make]
      test: {needs: build, runs-on: x, steps: [run: test]}
    """


def test_a_job_that_detects_changes_becomes_paths(imported):
    either = "needs.changes.outputs.kernels == 'true' || needs.changes.outputs.python == 'true'"
    out = imported(FILTERED.replace("CONDITION", either))

    assert out.runs(changed="src/a/b.h") == out.runs(changed="setup.py") == {"build", "test"}
    assert out.runs(changed="docs/a.md") == set()


def test_a_job_for_files_that_did_not_change_is_marked(imported):
    out = imported(FILTERED.replace("CONDITION", "needs.changes.outputs.python == 'false'"))

    assert out.runs(changed="docs/a.md") == {"build-not-imported"}
