"""Times `flopgate bench` on any script: interleaved, and in separate rounds in the same run.

    python -m benchmarks.interleaving CHECKOUT [--unchanged N] [--patch FILE]... -- ARGUMENTS...

ARGUMENTS are those of `flopgate bench`. Each unchanged trial is a new, empty commit. Each patch is
a planted change, which is applied, measured, and taken back.
"""

import json
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import click


def _git(checkout: Path, *arguments: object) -> None:
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    subprocess.run(["git", *identity, *map(str, arguments)], cwd=checkout, check=True)


def _trial(title: str, checkout: Path, arguments: list[str]) -> float:
    """Prints what was found, and returns the seconds that it took."""
    command, started = (
        [sys.executable, "-m", "bot", "bench", "--json", *arguments],
        time.monotonic(),
    )
    done = subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=False)
    seconds = time.monotonic() - started
    if done.returncode > 1 or not done.stdout:
        raise click.ClickException(done.stderr)
    found = json.loads(done.stdout)
    rounds, note = found["rounds"], found["note"] or ""
    click.echo(f"{title}: {seconds:.0f} s, {rounds} rounds, exit {done.returncode}. {note}")
    for metric in dict.fromkeys(case["metric"] for case in found["cases"]):
        verdicts = Counter(case["verdict"] for case in found["cases"] if case["metric"] == metric)
        click.echo(f"  {metric}: {dict(verdicts)}")
    for case in found["cases"]:
        if case["low"] is not None and case["verdict"] != "unchanged":
            interval = f"{case['change']:+.1%} ({case['low']:+.1%} to {case['high']:+.1%})"
            click.echo(f"    {case['verdict']}: {case['case']}, {case['metric']} {interval}")
            click.echo("".join(f"      {line}\n" for line in case["causes"]), nl=False)
    return seconds


@click.command(help=__doc__)
@click.argument("checkout", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("arguments", nargs=-1, required=True)
@click.option("--unchanged", default=1, show_default=True)
@click.option("--patch", "patches", multiple=True, type=click.Path(exists=True, resolve_path=True))
@click.option("--separate/--no-separate", default=True, help="Whether to time the baseline.")
def main(
    checkout: Path,
    arguments: tuple[str, ...],
    unchanged: int,
    patches: tuple[str, ...],
    separate: bool,
) -> None:
    seconds = []
    for number in range(1, unchanged + 1):
        _git(checkout, "commit", "--quiet", "--allow-empty", "--message", "Change nothing")
        seconds.append(_trial(f"unchanged {number}", checkout, ["--base", "HEAD^", *arguments]))
    for patch in patches:
        _git(checkout, "apply", patch)
        try:
            _trial(Path(patch).name, checkout, ["--base", "HEAD", *arguments])
        finally:
            _git(checkout, "apply", "--reverse", patch)
    if separate and seconds:
        baseline = _trial(
            "separate rounds", checkout, ["--base", "HEAD^", "--separate", *arguments]
        )
        ratio = sum(seconds) / len(seconds) / baseline
        click.echo(f"interleaved over separate: {ratio:.2f} (target: 0.33)")


if __name__ == "__main__":
    main()
