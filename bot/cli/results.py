"""`flopgate results` and `flopgate compare`: read and judge local benchmark files."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

import click
from pydantic import BaseModel, ValidationError

from bot import results as benchmarks
from bot.cli.common import BadInputError, json_option, print_table
from bot.results import CaseResult, Comparison, Measurement, ReadOptions, Round, Rules, junit
from bot.results.model import CHANGED_VERDICTS, Verdict

F = TypeVar("F", bound=Callable[..., None])
Model = TypeVar("Model", bound=BaseModel)

_FILE = click.Path(path_type=Path)
_MEASUREMENT_FIELDS = {"case", "metric", "value", "unit", "better"}
_WORST_FIRST = (*CHANGED_VERDICTS, *get_args(Verdict))


def _reading_flags(command: F) -> F:
    for flag in (
        json_option,
        click.option(
            "--better",
            multiple=True,
            metavar="[GLOB=]lower|higher",
            help="The direction where the unit does not tell, or for matching metrics or cases.",
        ),
        click.option("--unit", help="The unit of metrics that name none."),
        click.option("--where", multiple=True, metavar="COLUMN=GLOB", help="Keep only such rows."),
        click.option(
            "--metric", "metrics", multiple=True, metavar="GLOB", help="Read this metric."
        ),
        click.option("--key", "keys", multiple=True, metavar="COLUMN", help="Name cases by it."),
    ):
        command = flag(command)
    return command


@click.command()
@click.argument("file", type=_FILE)
@_reading_flags
def results(file: Path, as_json: bool, **flags: Any) -> None:
    """Show a benchmark FILE's measurements, or a JUnit report's tests."""
    data = _read(file)
    if junit.looks_like_xml(data):
        _print_tests(data, file, as_json)
        return
    measurements = _measurements(data, file, _read_options(**flags))
    numbers = [
        each.model_copy(update={"value": value})
        for each in measurements
        if (value := each.discarded if each.value is None else each.value) is not None
    ]
    if not numbers:
        raise BadInputError(f"{file}: no case has a usable value")
    if as_json:
        rows = [each.model_dump(include=_MEASUREMENT_FIELDS) for each in numbers]
        click.echo(json.dumps({"measurements": rows, "tests": []}, indent=2))
    else:
        print_table(["case", "metric", "value", "better"], [*map(_measurement_row, measurements)])


@click.command()
@click.option("--base", "bases", multiple=True, required=True, type=_FILE, help="A round's file.")
@click.option("--head", "heads", multiple=True, required=True, type=_FILE, help="A round's file.")
@click.option(
    "--threshold",
    "thresholds",
    multiple=True,
    metavar="[CASES=]LIMIT[,LIMIT]",
    help="The worsening to tolerate, such as 5% or 'gemm/*=15%,10us'. The first match applies.",
)
@click.option(
    "--max-rounds",
    type=click.IntRange(min=1),
    default=benchmarks.DEFAULT_MAX_ROUNDS,
    show_default=True,
    help="The most rounds to ask for. Under 3, only thresholds judge.",
)
@click.option("--final", is_flag=True, help="No more rounds can be run: judge these.")
@_reading_flags
def compare(
    bases: Sequence[Path],
    heads: Sequence[Path],
    thresholds: Sequence[str],
    max_rounds: int,
    final: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Judge head's benchmark results against base's.

    Give one --base and one --head file for each round. Exits 1 where a benchmark job would fail:
    if a case regressed, is broken, missing or clearly worse in the end, or none can be judged.
    """
    if len(bases) != len(heads):
        raise click.UsageError(f"{len(bases)} --base and {len(heads)} --head: give them in pairs")
    options = _read_options(**flags)
    rules = validated(Rules, thresholds=[*map(threshold_from, thresholds)], max_rounds=max_rounds)
    rounds = [
        Round(
            base=_measurements(_read(base), base, options),
            head=_measurements(_read(head), head, options),
        )
        for base, head in zip(bases, heads, strict=True)
    ]
    comparison = benchmarks.compare(rounds, rules, final=final)
    if not comparison.failed and all(case.head is None for case in comparison.cases):
        raise BadInputError(f"{heads[0]}: no case has a usable value")
    if as_json:
        click.echo(comparison.model_dump_json(indent=2))
    else:
        print_comparison(comparison)
    if comparison.why_undecided:
        click.echo(comparison.why_undecided, err=True)
    click.get_current_context().exit(1 if comparison.failed or comparison.undecided else 0)


def _read_options(where: Sequence[str], better: Sequence[str], **plain: Any) -> ReadOptions:
    filters: dict[str, list[str]] = {}
    for each in where:
        column, equals, glob = each.partition("=")
        if not equals:
            raise click.UsageError(f"--where {each}: write it as COLUMN=GLOB")
        filters.setdefault(column, []).append(glob)
    directions = {glob: word for glob, _, word in (each.rpartition("=") for each in better)}
    if "" in directions and len(directions) > 1:
        raise click.UsageError("--better: give either one direction, or a glob with each")
    direction = directions.get("") or directions or None
    return validated(ReadOptions, where=filters, better=direction, **plain)


def threshold_from(text: str) -> dict[str, str]:
    cases, _, limits = text.rpartition("=")
    kinds = {"percent" if "%" in limit else "absolute": limit for limit in limits.split(",")}
    if len(kinds) <= limits.count(","):
        raise click.UsageError(f"--threshold {text}: give at most one percentage and one amount")
    return {"cases": cases or "*", **kinds}


def validated(model: type[Model], **values: Any) -> Model:
    try:
        return model(**values)
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        raise click.UsageError(f"{first['loc'][0]}: {message}") from None


def _read(file: Path) -> bytes:
    """One byte past the limits at most, so that the readers can refuse it."""
    try:
        with file.open("rb") as stream:
            return stream.read(max(benchmarks.MAX_RESULTS_BYTES, junit.MAX_JUNIT_BYTES) + 1)
    except OSError as error:
        raise BadInputError(f"{file}: {error.strerror}") from None


def _measurements(data: bytes, file: Path, options: ReadOptions) -> list[Measurement]:
    try:
        measurements = benchmarks.read_measurements(data, str(file), options, qualify=False)
    except benchmarks.ResultsError as error:
        raise BadInputError(str(error)) from None
    for each in measurements:
        if each.problem and not each.skipped:
            click.echo(f"{file}: {each.case} ({each.metric}): {each.problem}", err=True)
    return measurements


def _print_tests(data: bytes, file: Path, as_json: bool) -> None:
    try:
        tests = junit.read_tests(data, str(file))
    except benchmarks.ResultsError as error:
        raise BadInputError(str(error)) from None
    if as_json:
        rows = [test.model_dump(include={"name", "outcome"}) for test in tests]
        click.echo(json.dumps({"measurements": [], "tests": rows}, indent=2))
    else:
        print_table(["outcome", "test"], [[test.outcome, test.name] for test in tests])


def _measurement_row(each: Measurement) -> list[str]:
    value = each.problem or _amount(each.value, each.unit)
    return [each.case, each.metric, value, each.better or "unknown"]


def print_comparison(comparison: Comparison) -> None:
    cases = sorted(comparison.cases, key=lambda case: _WORST_FIRST.index(case.verdict))
    header = ["verdict", "case", "metric", "base", "head", "change", "95% interval", "note"]
    print_table(header, [*map(_case_row, cases)])
    counts = Counter(case.verdict for case in cases)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    click.echo(f"\nAfter round {comparison.rounds}: {tally}.")
    if comparison.another_round:
        click.echo("Not settled yet: run both sides again, and add the new --base and --head.")


def _case_row(case: CaseResult) -> list[str]:
    return [
        case.verdict,
        case.case,
        case.metric,
        _amount(case.base, case.unit),
        _amount(case.head, case.unit),
        "" if case.change is None else f"{case.change:+.1%}",
        "" if case.low is None else f"{case.low:+.1%} to {case.high:+.1%}",
        case.note or "",
    ]


def _amount(value: float | None, unit: str) -> str:
    return "" if value is None else f"{value:.6g} {unit}".strip()
