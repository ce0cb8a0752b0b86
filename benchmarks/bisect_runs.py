"""Counts the runs that the product's search needs, for every place of the first bad commit.

No job runs: each commit's finding is given.

    python -m benchmarks.bisect_runs
"""

import math
import random
from statistics import mean

import click

from bot.policy.bisection.search import Answer
from tests.support.bisection_search import search

SIZES = (1, 2, 8, 9, 30, 100, 1000)
UNBUILT_SHARE = 0.1


@click.command(help=__doc__)
def main() -> None:
    chance, is_met = random.Random(0), True
    click.echo(
        "| commits | target | most runs | mean | one by one, mean "
        f"| mean if {UNBUILT_SHARE:.0%} do not build | then named |\n|{'---|' * 7}"
    )
    for commits in SIZES:
        places, target = range(1, commits + 1), math.ceil(math.log2(commits)) + 3
        clean = {place: search(commits, place) for place in places}
        runs = [len(tried) for _, tried in clean.values()]
        is_met &= max(runs) <= target
        is_met &= all(each == Answer("found", [str(place)]) for place, (each, _) in clean.items())
        rough = [
            search(commits, place, {n for n in places[:-1] if chance.random() < UNBUILT_SHARE})
            for place in chance.choices(places, k=1000)
        ]
        # Back from the bad end to the first good commit, and the bad one again.
        one_by_one = mean(commits - place + 3 for place in places)
        click.echo(
            f"| {commits:,} | {target} | {max(runs)} | {mean(runs):.1f} | {one_by_one:.1f} "
            f"| {mean(len(tried) for _, tried in rough):.1f} "
            f"| {mean(answer.kind == 'found' for answer, _ in rough):.0%} |"
        )
    if not is_met:
        raise click.ClickException("A search took too many runs, or named the wrong commit.")


if __name__ == "__main__":
    main()
