"""The keys and steps of a job."""

import pytest

from tests.importer.conftest import MARK


def job(keys):
    return f"on: pull_request\njobs:\n  test: {{{keys}}}"


def test_matrices_needs_containers_and_scripts_carry_over(imported):
    out = imported(
        """
        on: pull_request
        jobs:
          build:
            runs-on: ubuntu-latest
            steps:
              - {uses: actions/checkout@v4, with: {fetch-depth: 0, submodules: recursive}}
              - {uses: actions/cache@v4, with: {path: build, key: "${{ hashFiles('lock') }}"}}
              - run: make
              - {uses: actions/upload-artifact@v4, with: {path: dist/, retention-days: "2"}}
          test:
            needs: build
            strategy:
              matrix:
                python: [3.9, "3.10"]
                gpu: [h100, b200]
                exclude: [{python: 3.9, gpu: b200}]
            runs-on: {labels: "${{ matrix.gpu }}"}
            container: {image: dev, options: --gpus 2 --shm-size 1g}
            steps:
              - {uses: actions/download-artifact@v4, with: {name: artifact, path: dist}}
              - {run: pytest, timeout-minutes: 5}
        """
    )

    assert out.jobs["build"] == {
        "runs-on": "ubuntu-latest",
        "checkout": {"fetch-depth": 0, "submodules": "recursive"},
        "cache": [{"path": ["build"], "key": "${{ hashFiles('lock') }}"}],
        "steps": [{"run": "make"}],
        "artifacts": {"paths": ["dist"], "retention-days": 2},
    }
    test = out.jobs["test"]
    assert (test["needs"], test["gpus"]) == (["build"], 2)
    assert test["container"] == {"image": "dev", "options": "--shm-size 1g"}
    assert test["steps"] == [{"run": "pytest", "timeout-minutes": 5}]
    assert out.runs() == {"build", "test (3.9, h100)", "test (3.10, h100)", "test (3.10, b200)"}


def test_a_cache_is_found_behind_a_variable_and_still_reports_a_hit(imported):
    out = imported(
        """
        on: pull_request
        env: {DEPS: "${{ github.workspace }}/deps"}
        jobs:
          test:
            runs-on: x
            steps:
              - {id: c, uses: actions/cache@v4, with: {path: "${{ env.DEPS }}", key: k}}
              - {if: steps.c.outputs.cache-hit != 'true', run: make deps}
        """
    )

    assert out.jobs["test"]["cache"] == [{"path": ["deps"], "key": "k"}]
    report = out.jobs["test"]["steps"][0]
    assert report["id"] == "c"
    assert "cache-hit=$FLOPGATE_CACHE_HIT" in report["run"]


@pytest.mark.parametrize(
    ("script", "written"),
    [
        ("cat <<END\\nit's X\\nEND", "cat <<END\nit's ${CI_HEAD_REF}\nEND"),
        ("# it's\\necho $(echo 'X')", "# it's\necho $(echo ''\"${CI_HEAD_REF}\"'')"),
        ("cat <<'END'\\nX\\nEND", None),
        ("bash <<END\\nX\\nEND", None),
        ("docker exec ci bash -c 'echo X'", None),
    ],
)
def test_a_branch_name_goes_into_a_variable_unless_it_would_still_run(imported, script, written):
    script = script.replace("X", "${{ github.head_ref }}")
    out = imported(job(f'runs-on: x, steps: [run: "{script}"]'))

    (step,) = out.jobs["test"]["steps"]
    assert (None if out.marked else step["run"]) == written


def test_a_shared_setting_that_is_not_converted_fails_every_job(imported):
    out = imported("env: {A: '${{ vars.A }}', B: b}\n" + job("runs-on: x, steps: [run: a]"))

    assert out.keys["env"] == {"B": "b"}
    assert out.marked == {"test"}


@pytest.mark.parametrize(
    ("keys", "gpus"),
    [
        ("runs-on: [self-hosted, 1GPU], steps: [run: a]", "all"),
        ("runs-on: '${{ matrix.m }}', strategy: {matrix: {m: [mi300]}}, steps: [run: a]", "all"),
        ("runs-on: self-hosted, steps: [run: nvidia-smi]", "all"),
        ("runs-on: self-hosted, steps: [run: a]", None),
        ("runs-on: ubuntu-latest, container: nvidia/cuda, steps: [run: a]", None),
    ],
)
def test_a_gpu_job_keeps_its_gpus_so_that_its_tests_do_not_skip_themselves(imported, keys, gpus):
    assert imported(job(keys)).jobs["test"].get("gpus") == gpus


@pytest.mark.parametrize(
    "step",
    [
        "uses: some/action@v1, if: failure(), continue-on-error: true",
        "uses: actions/checkout@v4, with: {repository: other/repo}",
        "uses: actions/checkout@v4, with: {ref: '${{ github.base_ref }}'}",
        "uses: actions/checkout@v4, with: {lfs: true}",
        "uses: actions/cache@v4, with: {path: ~/.cache, key: k}",
        "uses: actions/upload-artifact@v4, with: {path: /tmp/logs}",
        "uses: actions/download-artifact@v4, with: {name: nobody-made-it}",
        "run: a, if: vars.X",
        "run: 'gh pr view', env: {GH_TOKEN: '${{ github.token }}'}",
        "run: 'eval ${{ github.head_ref }}'",
    ],
)
def test_a_step_that_is_not_converted_fails_in_its_place(imported, step):
    out = imported(job(f"runs-on: x, continue-on-error: true, steps: [run: a, {{{step}}}, run: z]"))

    first, mark, last = out.jobs["test"]["steps"]
    assert (first, last) == ({"run": "a"}, {"run": "z"})
    assert mark.keys() == {"name", "run"}
    assert mark["name"] == MARK
    assert "continue-on-error" not in out.jobs["test"]
    assert "ci.yml:3: not imported: " in out.notes
    assert f"# {step.partition(':')[0]}: " in out.text


@pytest.mark.parametrize(
    "keys",
    [
        "uses: ./.github/workflows/tests.yml",
        "runs-on: x, services: {db: {image: postgres}}, steps: [run: a]",
        "runs-on: '${{ vars.RUNNER }}', steps: [run: a]",
        "runs-on: x, strategy: {matrix: '${{ fromJSON(vars.M) }}'}, steps: [run: a]",
    ],
)
def test_a_key_that_is_not_converted_fails_the_job_first_of_all(imported, keys):
    out = imported(job(keys))

    assert out.jobs["test"]["steps"][0]["name"] == MARK
    assert out.runs() == {"test"}
