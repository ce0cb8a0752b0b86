"""`flopgate bench`: a benchmark job from the command line, with no server or pipeline file."""

import json
import logging
import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click

from bot.cli.bench_command import command_for_copies
from bot.cli.checkout import LocalCheckout
from bot.cli.common import BadInputError, json_option
from bot.cli.process import log_to_stderr, run_until_signalled
from bot.cli.results import print_comparison, threshold_from, validated
from bot.model import Attempt, Commit, Phase
from bot.pipeline.spec import MAX_PAIRS_AT_ONCE, BenchmarkSpec, DefaultsSpec, JobSpec, StepSpec
from bot.policy.benchmark_tables import BenchmarkTable
from bot.protocol import Assignment, BaselineReport, Gpu, Outcome, Side, Task
from bot.render import render
from bot.results import DEFAULT_MAX_ROUNDS, Rules
from bot.runner.benchmark.flopgate_bench import CHECKOUTS_VARIABLE
from bot.runner.errors import RunnerError
from bot.runner.gpus.discovery import discover
from bot.runner.local import LocalRunner

OUTPUT_FILE = ".flopgate-output"
TIMEOUT_SECONDS = 86_400
USUAL_ROUNDS = 4
INTERRUPTED = 130
_PROGRESS = re.compile(rb"Benchmark, round (\d+), head|Pair (\d+) is timed|==> Profile(?!, base)")
_TIMED_CALL = re.compile(rb"do_bench|flopgate_bench")


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@click.option("--base", metavar="REF", help="The commit.  [default: where the branch left main]")
@click.option(
    "--results",
    multiple=True,
    metavar="FILE",
    help="A file that COMMAND writes, or - for its output. Not needed for `measure` or `do_bench`.",
)
@click.option("--setup", metavar="SCRIPT", help="Run once in each copy, such as `pip install .`.")
@click.option(
    "--overlay", multiple=True, metavar="FILE", help="Give the commit this file as it is now."
)
@click.option(
    "--separate", is_flag=True, help="Run one process after the other, not both by turns."
)
@click.option(
    "--pairs-at-once",
    type=click.IntRange(1, MAX_PAIRS_AT_ONCE),
    help="How many pairs of processes start together.  [default: up to 4 of a Python script]",
)
@click.option(
    "--threshold",
    "thresholds",
    multiple=True,
    metavar="[GLOB=]LIMIT",
    help="The worsening to tolerate, such as 5% or 15%,10us.",
)
@click.option(
    "--max-rounds", type=click.IntRange(min=1), default=DEFAULT_MAX_ROUNDS, show_default=True
)
@click.option("--verbose", is_flag=True, help="Show COMMAND's output in place of a progress bar.")
@json_option
def bench(base: str | None, verbose: bool, as_json: bool, setup: str | None, **asked: Any) -> None:
    """Compare the working tree's speed with a commit's, by running COMMAND.

    Both are copied, without ignored files. It exits 1 on a regression, and 2 if nothing could be
    compared. Where GITHUB_STEP_SUMMARY is set, the table also goes there.
    """
    log_to_stderr(logging.WARNING)
    with _as_bad_input():
        checkout = LocalCheckout.here()
        commit, gpus = checkout.base(base), _visible(discover(None))
    if (checkout.root / ".gitmodules").exists() and not setup:
        click.echo("Submodules are not copied. Fetch them with --setup.", err=True)
    if checkout.is_at(commit.sha):
        click.echo(
            f"The working tree is the same as {commit.label}, so this measures noise.", err=True
        )
    steps = [StepSpec(run=_literal(setup))] if setup else []
    job = JobSpec(steps=steps, benchmark=_benchmark(checkout, commit, bool(setup), **asked))
    with _as_bad_input(), ExitStack() as stack:
        output = _show_output if verbose else _ProgressBar(stack).follow
        runner = LocalRunner(checkout.runner_config, checkout.root, output)
        result = run_until_signalled(
            runner.run(_assignment(checkout, commit, job, gpus)), RunnerError
        )
    if result is None:
        sys.exit(INTERRUPTED)
    if not result.baselines:
        raise BadInputError(f"{result.reason}\n{result.log_tail}".strip())
    [report] = result.baselines
    _show(report, as_json)
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        _add_to_summary(Path(summary), report, gpus)
    if report.side.unavailable:
        raise BadInputError(f"No baseline: {report.side.unavailable} --verbose shows its output.")
    if result.reason:
        click.echo(result.reason, err=True)
    if all(case.verdict in ("not-judged", "new") for case in report.comparison.cases):
        raise BadInputError("No case could be compared.")
    sys.exit(result.outcome is not Outcome.PASSED)


@contextmanager
def _as_bad_input() -> Iterator[None]:
    """Exit code 1 is for a regression."""
    try:
        yield
    except click.ClickException as error:
        raise BadInputError(error.format_message()) from error


def _benchmark(
    checkout: LocalCheckout,
    commit: Commit,
    builds: bool,
    *,
    command: tuple[str, ...],
    results: tuple[str, ...],
    overlay: tuple[str, ...],
    separate: bool,
    pairs_at_once: int | None,
    thresholds: tuple[str, ...],
    max_rounds: int,
) -> BenchmarkSpec:
    def inside(path: str) -> str:
        relative = os.path.relpath(Path.cwd() / path, checkout.root)
        if Path(relative).parts[:1] == ("..",):
            raise BadInputError(f"{path} is outside the checkout, so both sides would share it.")
        return relative

    words = command_for_copies(checkout, command, builds)
    files = [inside(word) for word in words if _is_file_in(checkout.root, word)]
    new = [
        name
        for name in files
        if not (checkout.has_file(commit.sha, name) or checkout.ignores(checkout.root / name))
    ]
    for name in new:
        click.echo(f"{commit.label} has no {name}, so it is given this one.", err=True)
    if results and not pairs_at_once and not _may_time_calls(checkout.root, files):
        pairs_at_once = 1  # Or all of them would run to their end before that is found out.
    redirect = f" > {OUTPUT_FILE}" if "-" in results else ""
    return BenchmarkSpec(
        run=_literal(shlex.join(words) + redirect),
        working_directory=_literal(inside(".")),
        results=[inside(OUTPUT_FILE if each == "-" else each) for each in results],
        overlay=[*map(inside, overlay), *new],
        interleave=not separate,
        pairs_at_once=pairs_at_once,
        thresholds=validated(Rules, thresholds=[*map(threshold_from, thresholds)]).thresholds,
        max_rounds=max_rounds,
    )


def _may_time_calls(root: Path, names: list[str]) -> bool:
    """Whether one of these scripts, or a module beside it, names `do_bench` or the helper."""
    modules = (each for name in names for each in (root / name).parent.glob("*.py"))
    return any(each.is_file() and _TIMED_CALL.search(each.read_bytes()) for each in modules)


def _assignment(
    checkout: LocalCheckout, commit: Commit, job: JobSpec, gpus: list[Gpu]
) -> Assignment:
    task = Task(
        name="bench",
        job=job,
        env={CHECKOUTS_VARIABLE: _literal(str(checkout.root))},
        defaults=DefaultsSpec(),
        contexts={},
        repository_id=0,
        clone_url="",
        fork=False,
        side=Side(name="head", label="the working tree", sha=""),
        base_sha=commit.sha,
        baselines=[Side(name="base", label=commit.label, sha=commit.sha, fails=True)],
        runs_on=[],
        gpus=len(gpus),
        timeout_seconds=TIMEOUT_SECONDS,
    )
    return Assignment(
        attempt_id="0", token="", task=task, gpus=gpus, secrets={}, withheld_secrets=[]
    )


def _is_file_in(root: Path, word: str) -> bool:
    return os.path.isfile(word) and Path(word).resolve().is_relative_to(root)  # noqa: PTH113


def _literal(text: str) -> str:
    """A job's text may hold expressions, and a command line's may not."""
    return text.replace("${{", "${{ '${{' }}")


def _visible(gpus: list[Gpu]) -> list[Gpu]:
    """Whoever set the variable, such as a runner that shares the machine, means it."""
    for variable in (
        "FLOPGATE_GPUS",
        "ROCR_VISIBLE_DEVICES",
        "HIP_VISIBLE_DEVICES",
        "CUDA_VISIBLE_DEVICES",
    ):
        if variable in os.environ:
            names = [name.strip() for name in os.environ[variable].split(",") if name.strip()]
            return [gpu for name in names for gpu in gpus if _is_named(gpu, name)]
    return gpus


def _is_named(gpu: Gpu, name: str) -> bool:
    return name == str(gpu.index) if name.isdecimal() else gpu.id.startswith(name)


def _show_output(data: bytes) -> None:
    click.echo(data, nl=False, err=True)


class _ProgressBar:
    """Counts the rounds that the job's log announces. Nobody knows their number beforehand."""

    def __init__(self, stack: ExitStack) -> None:
        bar = click.progressbar(
            length=USUAL_ROUNDS + 1,
            label="Measuring",
            file=sys.stderr,
            show_eta=False,
            show_percent=False,
            item_show_func=lambda text: text,
        )
        self._bar: Any = stack.enter_context(bar)
        stack.callback(lambda: self._bar.update(self._bar.length - self._bar.pos, "done"))

    def follow(self, data: bytes) -> None:
        for found in _PROGRESS.finditer(data):
            self._bar.length = max(self._bar.length, self._bar.pos + 2)
            number = found[1] or found[2]
            self._bar.update(1, f"round {int(number)}" if number else "profiling")


def _add_to_summary(summary: Path, report: BaselineReport, gpus: list[Gpu]) -> None:
    where = Attempt(
        id="",
        run_id=0,
        job="",
        number=1,
        phase=Phase.DONE,
        created_at=0,
        runner="this machine",
        gpus=gpus,
    )
    try:
        with summary.open("a", encoding="utf-8") as file:
            print(render("bench_summary.md.j2", table=BenchmarkTable.of(where, report)), file=file)
    except OSError as error:
        click.echo(f"GITHUB_STEP_SUMMARY cannot be written: {error}", err=True)


def _show(report: BaselineReport, as_json: bool) -> None:
    comparison = report.comparison
    if as_json:
        shown: dict[str, Any] = comparison.model_dump(mode="json")
        shown |= {"base": report.side.sha, "note": report.note}
        for case in shown["cases"]:
            case["causes"] = report.causes.get(case["case"], []) * (case["verdict"] == "regressed")
        click.echo(json.dumps(shown, indent=2))
        return
    print_comparison(comparison)
    click.echo(render("bench_ending.txt.j2", report=report))
