"""`python -m benchmarks.busy_day`: the requests to GitHub in the worst hour of a simulated day."""

import asyncio
import math
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from random import Random

import click

from benchmarks.project import OPEN_PULLS, SERVING_PIPELINE, pipeline, workflow
from benchmarks.served_simulation import ServedSimulation
from benchmarks.simulation import FAILED, PASSED, Simulation, Start, simulate, tally, virtual_clock
from bot.devtools.sandbox.client import Check, Pull
from bot.protocol import Result

HOUR = 3600
PUSHES = 500
PEAK_HOUR, SWING = 12, 0.9
"""At its peak the day has 1.9 times its mean rate of pushes."""
STEP_SECONDS = 30
MEDIAN_SECONDS, BUILD_SECONDS, SPREAD = 480, 180, 0.4
FAILING_JOBS = 0.005
RERUN_SHARE, RERUN_AFTER_SECONDS = 0.7, 600
FOLLOW_UP_SHARE = 0.2
"""Of the pushes, those that go to one of the last ten pull requests, and may cancel its run."""
MERGES = 0.1
"""Pushes to main, which start no run, for each push to a pull request."""
REGISTRATION = "actions runners generate-jitconfig"


@click.command()
@click.option("--hours", type=click.FloatRange(0.1, 24), default=2, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--actions", is_flag=True, help="Serve the same jobs from an Actions workflow.")
def main(hours: float, seed: int, actions: bool) -> None:
    """Play the hours around the day's peak. The first half hour only fills the fleet."""
    asyncio.run(_play(hours, Random(seed), actions=actions))


def push_times(random: Random) -> list[float]:
    """Seconds after midnight."""
    seconds = range(24 * HOUR)
    rates = [1 + SWING * math.cos(2 * math.pi * (at / HOUR - PEAK_HOUR) / 24) for at in seconds]
    return sorted(random.choices(seconds, rates, k=PUSHES))


@dataclass
class People:
    """They push, open the gate with a comment, and ask for failed jobs again."""

    random: Random
    pulls: list[Pull] = field(default_factory=list)
    failed_at: dict[str, float] = field(default_factory=dict)
    """By commit, until somebody has looked."""
    done: Counter[str] = field(default_factory=Counter)

    def script(self, start: Start) -> tuple[float, Result]:
        median = BUILD_SECONDS if start.job == "build" else MEDIAN_SECONDS
        seconds = median * self.random.lognormvariate(0, SPREAD)
        if self.random.random() >= FAILING_JOBS:
            return seconds, PASSED
        self.failed_at.setdefault(start.sha, start.at + seconds)
        self.done["failed jobs"] += 1
        return seconds, FAILED

    async def push(self, simulation: Simulation) -> None:
        project, random = simulation.site.project, self.random
        change = {"change.py": f"{random.random()}\n"}
        self.done["pushes"] += 1
        if random.random() < MERGES:
            await project.push({"merged.py": change["change.py"]})
        if self.pulls and random.random() < FOLLOW_UP_SHARE:
            await random.choice(self.pulls[-10:]).push(change)
            return
        number = random.randint(1, OPEN_PULLS)
        branch = f"backlog-{number}"
        pull = Pull(
            project, number, branch, await project.push(change, branch, start="main"), "repo"
        )
        self.pulls.append(pull)
        await simulation.settle()
        await pull.comment("/run-ci")

    async def look_at_failures(self, now: float) -> None:
        for pull in self.pulls:
            if self.failed_at.get(pull.sha, math.inf) + RERUN_AFTER_SECONDS <= now:
                del self.failed_at[pull.sha]
                if self.random.random() < RERUN_SHARE:
                    await pull.comment("/rerun-failed-ci")
                    self.done["reruns"] += 1


async def _play(hours: float, random: Random, *, actions: bool) -> None:
    people, pushes = People(random), push_times(random)
    first, last = _busiest(pushes, hours)
    with virtual_clock() as clock:
        async with simulate(
            clock,
            SERVING_PIPELINE if actions else pipeline(),
            people.script,
            OPEN_PULLS,
            kind=ServedSimulation if actions else Simulation,
            workflow=workflow() if actions else None,
        ) as simulation:
            for second in range(first, last, STEP_SECONDS):
                for _ in (at for at in pushes if second <= at < second + STEP_SECONDS):
                    await people.push(simulation)
                await people.look_at_failures(clock())
                await simulation.step(STEP_SECONDS)
                if (second - first) % HOUR == 0:
                    click.echo(f"{second / HOUR:.1f} h: {len(simulation.starts):,} jobs", err=True)
            await simulation.run_to_the_end(STEP_SECONDS)
            for pull in {pull.number: pull for pull in people.pulls}.values():
                # Saying nothing would be the cheapest way to meet the target.
                url = f"commits/{pull.branch}/check-runs?check_name=flopgate"
                [newest] = (await simulation.site.project.api("GET", url))["check_runs"]
                check = Check.model_validate(newest)
                if check.state not in simulation.right_verdicts(pull.sha):
                    raise click.ClickException(f"#{pull.number} has a wrong verdict: {check}")
    done = ", ".join(f"{count} {what}" for what, count in people.done.items())
    click.echo(
        f"{first / HOUR:.1f} h to {last / HOUR:.1f} h: {len(simulation.starts):,} jobs, {done}"
    )
    if isinstance(simulation, ServedSimulation):
        _report_served(simulation)
    else:
        _report(simulation)
    _report_endings(simulation)


def _busiest(pushes: list[float], hours: float) -> tuple[int, int]:
    """From 1.5 on, these hours hold the one with the most pushes, and half an hour after it."""
    peak_ends, length = _worst(pushes, HOUR)[1] + HOUR, int(hours * HOUR)
    first = max(0, min(int(peak_ends + HOUR / 2), 24 * HOUR) - length)
    return first, first + length


def _worst(times: list[float], window: float) -> tuple[int, float]:
    """The most of them in any one window, and when that window begins."""
    counts = ((bisect_left(times, at + window) - place, at) for place, at in enumerate(times))
    return max(counts, default=(0, 0))


def _report(simulation: Simulation) -> None:
    requests = simulation.requests
    counted = [each for each in requests if each.counted]
    most, begins = _worst([each.at for each in counted], HOUR)
    click.echo(f"counted requests in the worst hour: {most:,} (GitHub allows 5,000)")
    click.echo(tally([each for each in counted if begins <= each.at < begins + HOUR]))
    jobs, _ = _worst(simulation.starts, HOUR)
    click.echo(f"baseline, three writes of a check for each of {jobs:,} jobs: {3 * jobs:,}")
    for what, methods in {"creations": {"POST"}, "creations and edits": {"POST", "PATCH"}}.items():
        times = [each.at for each in counted if each.method in methods]
        click.echo(
            f"{what}: {_worst(times, HOUR)[0]:,} in the worst hour, {_worst(times, 60)[0]} in the "
            "worst minute (GitHub allows 500 and 80 that create content)"
        )


def _report_served(simulation: ServedSimulation) -> None:
    requests, jobs = simulation.requests, len(simulation.starts)
    counted = [each for each in requests if each.counted]
    click.echo(f"counted requests for each job run: {len(counted) / jobs:.2f} (target: at most 3)")
    click.echo(tally(counted))
    click.echo(f"all requests for each job run: {len(requests) / jobs:.2f}. Those not counted:")
    click.echo(tally([each for each in requests if not each.counted]))
    registrations = [each for each in counted if each.kind == REGISTRATION]
    others = [each for each in counted if each.kind != REGISTRATION]
    groups = {
        "all requests": requests,
        "counted requests": counted,
        "counted, but for registrations (GitHub allows 5,000 an hour)": others,
        "creations (500 an hour, 80 a minute)": [each for each in others if each.method == "POST"],
        "registrations (1,500 in five minutes)": registrations,
    }
    click.echo("in the worst hour, five minutes and minute:")
    for what, group in groups.items():
        times = [each.at for each in group]
        worst = "".join(f"{_worst(times, window)[0]:>8,}" for window in (HOUR, 300, 60))
        click.echo(f"{worst}  {what}")
    click.echo(f"runners that ran no job: {dict(simulation.unused)}")


def _report_endings(simulation: Simulation) -> None:
    requests = simulation.requests
    refusals = Counter(each.status for each in requests if each.status >= 400)
    click.echo(f"refusals by status (401 is a token that has run out): {dict(refusals)}")
    endings = Counter(conclusion for _, conclusion in simulation.check_states.values())
    click.echo(f"check runs by conclusion: {dict(endings)}")
    if None in endings:
        raise click.ClickException("Some checks were never completed.")


if __name__ == "__main__":
    main()
