"""`python -m benchmarks.replay`: false alarms and catches, as a Markdown table or as JSON."""

import json
import math
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click

from benchmarks.rules import RULES
from tests.support.judge_trials import (
    H100,
    Lockstep,
    Rule,
    Run,
    Score,
    flopgate,
    flopgate_for,
    load_recording,
    score,
    split_history,
)
from tests.support.noise import SCENARIOS

SLOWDOWNS = (0.03, 0.05, 0.10)
SIMULATED_SLOWDOWNS = (0.05, 0.20)
CUT_SHORT_SLOWDOWNS = (0.20, 0.50)
TRIALS = 1000
QUICK_TRIALS = 400
QUICK_SLOWED_TRIALS = 160
"""A trial with a slowdown takes many more rounds, and so most of the time."""


@click.command()
@click.argument(
    "recording", type=click.Path(exists=True, dir_okay=False, path_type=Path), default=H100
)
@click.option("--trials", type=click.IntRange(min=1), help="Default: 1,000, or fewer with --json.")
@click.option("--seed", default=0, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Only Flopgate's figures, as JSON.")
@click.option("--history", is_flag=True, help="Learn the noise on one half, and replay the other.")
@click.option("--pairs-at-once", type=click.IntRange(min=1), default=1, help="As the job's key.")
@click.option("--simulated", is_flag=True, help="Try the judge on simulated noise instead.")
@click.option("--cut-short", is_flag=True, help="Let the judge's time end after a few rounds.")
def main(
    recording: Path,
    trials: int | None,
    seed: int,
    as_json: bool,
    history: bool,
    pairs_at_once: int,
    simulated: bool,
    cut_short: bool,
) -> None:
    """Replay a RECORDING of unchanged code.

    It is a CSV with `run`, `case` and `median_us`, or for pairs that took turns with `pair`,
    `case`, `side` and `turns_us`.
    """
    if (simulated or cut_short) and as_json + history + simulated + cut_short > 1:
        raise click.UsageError("--simulated and --cut-short each go alone")
    try:
        runs = load_recording(recording)
    except (KeyError, TypeError, ValueError) as error:
        raise click.UsageError(f"{recording} is no recording: {error!r}") from error
    count = trials or TRIALS
    rules = {} if isinstance(runs, Lockstep) else dict(RULES)
    judge = partial(flopgate_for, pairs_at_once=pairs_at_once)
    rules["Flopgate"] = judge(runs)
    if history:
        noise, runs = split_history(runs, seed)
        rules = {"no history": judge(runs), "history": judge(runs, noise=noise)}
    if as_json:
        _print_json([*rules.values()][-1], runs, trials, seed)
    elif simulated:
        _print_header("simulated noise", SIMULATED_SLOWDOWNS)
        for name, scenario in SCENARIOS.items():
            runs = scenario.record(seed)
            _print_row(name, score(flopgate, runs, count, SIMULATED_SLOWDOWNS, seed))
    elif cut_short:
        _print_header("rounds that fit", CUT_SHORT_SLOWDOWNS)
        for time_for in range(1, 6):
            cut = judge(runs, time_for)
            _print_row(str(time_for), score(cut, runs, count, CUT_SHORT_SLOWDOWNS, seed))
    else:
        _print_header("rule", SLOWDOWNS)
        for name, rule in rules.items():
            _print_row(name, score(rule, runs, count, SLOWDOWNS, seed))


def _print_json(rule: Rule, runs: list[Run], trials: int | None, seed: int) -> None:
    cases = len(runs[0])
    slowed = trials or math.ceil(QUICK_SLOWED_TRIALS / cases) * cases  # Each case equally often.
    with ProcessPoolExecutor(min(os.cpu_count() or 1, len(SLOWDOWNS) + 1)) as pool:
        unchanged = pool.submit(score, rule, runs, trials or QUICK_TRIALS, (), seed)
        slower = {by: pool.submit(score, rule, runs, 1, (by,), seed, slowed) for by in SLOWDOWNS}
    figures = {
        "false_alarms": round(unchanged.result().false_alarms, 4),
        "rounds": round(unchanged.result().rounds, 2),
        "caught": {f"{100 * by:.0f}": round(slower[by].result().caught[by], 4) for by in slower},
    }
    click.echo(json.dumps(figures))


def _print_header(subject: str, slowdowns: tuple[float, ...]) -> None:
    columns = [subject, "rounds", "false alarms", *(f"caught at {by:.0%}" for by in slowdowns)]
    click.echo(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def _print_row(name: str, result: Score) -> None:
    shares = [f"{share:.1%}" for share in (result.false_alarms, *result.caught.values())]
    click.echo(f"| {name} | {result.rounds:.1f} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main()
