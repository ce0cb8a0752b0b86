"""`python -m benchmarks.shard_times`: the split and a shard's order, on recorded test times."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from random import Random

import click

from bot.results.junit import looks_like_xml, read_times
from bot.results.splitting import key_of, likely_failures_first, split

TRIALS = 1000
RECORDING = click.Path(exists=True, dir_okay=False, path_type=Path)

Times = Mapping[str, float]


@click.command()
@click.argument("earlier", type=RECORDING)
@click.argument("later", type=RECORDING)
@click.option("--shards", "count", type=click.IntRange(1), default=8, show_default=True)
def main(earlier: Path, later: Path, count: int) -> None:
    """Splits by the times of EARLIER, and measures by those of LATER.

    Each is a JUnit report, or a JSON object of seconds by pytest id.
    """
    before, now = _read(earlier), _read(later)
    new = len(now.keys() - before.keys())
    click.echo(f"{len(now):,} tests of {sum(now.values()):,.0f} s; {new:,} have no earlier time.")
    click.echo(
        "\n| listed | lines | longest over the ideal | round robin "
        "| still fails | in a changed file | elsewhere |\n|---|---|---|---|---|---|---|"
    )
    line_makers: dict[str, Callable[[str], str]] = {"test ids": str, "files": _file_of}
    for name, line_of in line_makers.items():
        known, times = _by_line(before, line_of), _by_line(now, line_of)
        lines = list(times)
        shards = split(lines, {key_of(line): round(1000 * s) for line, s in known.items()}, count)
        ratios = [
            over_the_ideal(shards, times),
            over_the_ideal([lines[start::count] for start in range(count)], times),
            *_first_failures(shards, times),
        ]
        click.echo(f"| {name} | {len(lines):,} | {' | '.join(f'{r:.3f}' for r in ratios)} |")


def over_the_ideal(shards: Sequence[Sequence[str]], times: Times) -> float:
    """No split beats an even one, nor the longest line."""
    ideal = max(sum(times.values()) / len(shards), *times.values())
    return max(sum(times[line] for line in shard) for shard in shards) / ideal


def _first_failures(shards: Sequence[Sequence[str]], times: Times) -> list[float]:
    """The time until a second push's failing line has run, over that in the list's own order.

    One line failed on the first push, and one test file is changed. What fails now is that line,
    a line of that file, or any line.
    """
    random, lines = Random(0), list(times)
    home = {line: shard for shard in shards for line in shard}
    ordered, plain = [0.0] * 3, [0.0] * 3
    for _ in range(TRIALS):
        failed, edited, other = random.choices(lines, k=3)
        changed = [edited.partition("::")[0]]
        for case, failing in enumerate([failed, edited, other]):
            first = likely_failures_first(home[failing], [key_of(failed)], changed)
            ordered[case] += _seconds_through(failing, first, times)
            plain[case] += _seconds_through(failing, home[failing], times)
    return [own / base for own, base in zip(ordered, plain, strict=True)]


def _seconds_through(last: str, lines: Sequence[str], times: Times) -> float:
    return sum(times[line] for line in lines[: lines.index(last) + 1])


def _read(file: Path) -> Times:
    if not looks_like_xml(data := file.read_bytes()):
        return dict(json.loads(data))
    # pytest's `a.b.Class::test` becomes `a.b::Class::test`.
    cases = ((case.names[0], case.seconds or 0) for case in read_times(data, file.name))
    return _summed((re.sub(r"^([^:]*?)\.(?=[A-Z])", r"\1::", name), s) for name, s in cases)


def _file_of(test: str) -> str:
    return test.partition("::")[0]


def _by_line(times: Times, line_of: Callable[[str], str]) -> Times:
    return _summed((line_of(test), seconds) for test, seconds in times.items())


def _summed(times: Iterable[tuple[str, float]]) -> Times:
    sums: dict[str, float] = defaultdict(float)
    for name, seconds in times:
        sums[name] += seconds
    return dict(sums)


if __name__ == "__main__":
    main()
