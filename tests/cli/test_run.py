import subprocess

import pytest
from click.testing import CliRunner

from bot.cli.run import run
from bot.pipeline.schema import PIPELINE_PATH
from tests.service.pipelines import job, pipeline


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", *identity, *arguments], text=True)


@pytest.fixture
def tree(tmp_path, monkeypatch, home):
    tree = tmp_path / "tree"
    (tree / ".github").mkdir(parents=True)
    (tree / "time").write_text("100.00")
    monkeypatch.chdir(tree)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("bot.cli.run.log_to_stderr", lambda level: None)  # It is process-wide.
    git("init", "-qb", "main")
    git("add", ".")
    git("commit", "-qm", "Start")
    return tree


def run_job(tree, file, *arguments, **options):
    (tree / PIPELINE_PATH).write_text(file)
    return CliRunner().invoke(run, arguments, catch_exceptions=False, **options)


def test_one_leg_and_its_needs_run_on_the_working_tree_whatever_would_hold_them_back(tree):
    file = pipeline(
        "  lint: {wait-for: Style}\n",
        job("sign", "exit 1", if_="github.event_name == 'push'"),
        job("build", "cp new.txt wheel", needs="lint", artifacts="wheel", paths="src/**"),
        job(
            "test",
            'echo "$(cat wheel) ${{ matrix.n }} ${{ inputs.arch }} $FLOPGATE_GPUS $A [$B]"',
            needs="[build, sign]",
            gate="extra",
            if_="false",
            gpus=2,
            container="absent/image",
            strategy="{matrix: {n: [1, 2]}}",
            env="{A: '${{ secrets.A }}', B: '${{ secrets.B }}'}",
        ),
        job("other", "exit 1"),
        top="on: {pull_request: {jobs: other, inputs: {arch: a}}}\n"
        "inputs: {arch: {type: choice, options: [a, b]}}",
    )
    (tree / "new.txt").write_text("uncommitted")
    flags = ["--no-container", "--simulated-gpus=3", "--input=arch=b", "--secret=A"]

    result = run_job(tree, file, "test (2)", *flags, env={"A": "dummy-a", "B": "dummy-b"})

    assert result.exit_code == 0, result.output
    assert "uncommitted 2 b sim-0,sim-1 *** []\n" in result.stdout
    assert "test (1)" not in result.stdout
    assert git("status", "--short").splitlines() == ["?? .github/", "?? new.txt"]


def test_a_failed_need_blocks_the_job_and_exits_1(tree):
    result = run_job(tree, pipeline(job("build", "exit 3"), job("test", needs="build")), "test")

    assert result.exit_code == 1
    assert "exited with code 3" in result.stdout
    assert result.stdout.endswith("test: blocked. Needs build, which did not pass.\n")


def test_an_uncommitted_slowdown_is_measured_against_main_with_a_build_of_its_own(tree):
    measure = "(echo name,time_us; echo gemm,$(cat wheel)) > out.csv"
    benchmark = f"{{run: {measure!r}, results: out.csv, max-rounds: 3}}"
    file = pipeline(
        job("build", "cp time wheel", artifacts="wheel"),
        job("bench", "true", needs="build", benchmark=benchmark),
    )
    (tree / "time").write_text("150.00")

    result = run_job(tree, file, "bench")

    assert result.exit_code == 1
    assert "Against main" in result.stdout
    assert any("regressed" in line and "+50" in line for line in result.stdout.splitlines())


def test_in_a_clone_the_base_goes_by_the_name_of_its_branch(tree):
    git("update-ref", "refs/remotes/origin/release/1", "HEAD")
    git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/release/1")
    file = pipeline(job("test", 'echo "onto $BASE."', env="{BASE: '${{ github.base_ref }}'}"))

    result = run_job(tree, file, "test")

    assert "\nonto release/1.\n" in result.stdout, result.output


def test_an_autofix_is_printed_as_a_patch(tree):
    result = run_job(tree, pipeline(job("fix", "echo 1 > time", autofix="{message: a}")), "fix")

    assert (result.exit_code, (tree / "time").read_text()) == (1, "100.00")
    assert "\n+1\n" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("tset", "tset is none of test"),
        ("test --simulated-gpus=1", "add --simulated-gpus 2"),
        ("test --secret=ABSENT_DUMMY", "ABSENT_DUMMY is not set"),
        ("test --base=absent", "there is no commit absent"),
        ("test --file=absent.yml", "Cannot read absent.yml"),
    ],
)
def test_a_mistake_is_named(tree, arguments, words):
    result = run_job(tree, pipeline(job("test", gpus=2)), *arguments.split())

    assert result.exit_code != 0
    assert words in result.stderr


def test_a_workflow_job_cannot_run_here_and_neither_can_what_needs_it(tree):
    cluster = "  cluster: {workflow: gpu.yml, with: {sha: '${{ github.sha }}'}}\n"
    for name in ("cluster", "report"):
        result = run_job(tree, pipeline(cluster, job("report", "true", needs="cluster")), name)
        assert result.exit_code == 1
        assert "cluster is the Actions workflow gpu.yml, which cannot run" in result.stderr


def test_a_shards_name_runs_all_of_the_jobs_tests_at_once(tree):
    shards = "{count: 3, list: seq 3}"
    file = pipeline(job("test", 'echo ran $(cat "$FLOPGATE_TESTS_FILE")', shards=shards))

    result = run_job(tree, file, "test, shard 2/3")

    assert result.exit_code == 0
    assert [line for line in result.output.splitlines() if line[:3] == "ran"] == ["ran 1 2 3"]


def test_a_job_of_several_nodes_is_told_that_it_has_one(tree):
    result = run_job(tree, pipeline(job("test", "true", nodes=2)), "test")

    assert result.exit_code == 0
    assert "It asks for 2 nodes, and runs on this one alone." in result.stderr
