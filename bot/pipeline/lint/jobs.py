"""Checks of what each job is and what it needs."""

from collections.abc import Iterator

from bot.pipeline.expressions.analysis import Location
from bot.pipeline.fields import IDENTIFIER
from bot.pipeline.job import Benchmark, Job, Shards
from bot.pipeline.lint import common
from bot.pipeline.lint.workflows import workflow_mistakes
from bot.pipeline.messages import MAX_LISTED, listed, quoted, suggestion
from bot.pipeline.order import cycles
from bot.pipeline.problems import Mistake
from bot.pipeline.schema import Pipeline

_FOR_ANY_JOB = {
    *("name", "gate", "needs", "if", "paths", "paths-ignore", "strategy"),
    *("continue-on-error", "timeout-minutes", "check"),
}
_WITHOUT_A_RUNNER = {
    "wait-for": {"wait-for", "rerun-workflows"},
    "workflow": {"workflow", "with", "forks", "retries", "junit", "benchmark"},
}
_NOT_ON_A_RUNNER = {
    "with": "Only a `workflow` job takes `with`. Use `env`.",
    "forks": "Only a `workflow` job takes `forks`. Other jobs follow `permissions.forks`.",
    "rerun-workflows": "Only a `wait-for` job takes `rerun-workflows`. Remove it.",
}


def job_mistakes(pipeline: Pipeline) -> Iterator[Mistake]:
    if not (pipeline.jobs or "actions-runners" in common.written_keys(pipeline)):
        state = "empty" if "jobs" in common.written_keys(pipeline) else "missing"
        yield Mistake(("jobs",), f"`jobs` is {state}. Add a job.", relies_on=("jobs",))
    yield from common.repeated_names(
        "a job", ((job_id, ("jobs", job_id)) for job_id in pipeline.jobs)
    )
    for job_id, job in pipeline.jobs.items():
        at = ("jobs", job_id)
        if problem := IDENTIFIER.problem(job_id):
            yield Mistake(at, problem)
        yield from _kind(job, at)
        yield from _needs(pipeline, job, at)
        yield from common.filter_with_its_opposite(job, at)
        yield from common.repeated_names(
            "a step with the id",
            ((step.id, (*at, "steps", i, "id")) for i, step in enumerate(job.steps) if step.id),
        )
        if job.gate is not None:
            yield from common.unknown_gate(pipeline, job.gate, (*at, "gate"))
        if job.workflow and not (job.steps or job.wait_for):
            yield from workflow_mistakes(job, at)
        if job.benchmark:
            yield from _baselines(job.benchmark, (*at, "benchmark"))
    yield from map(_cycle, cycles(pipeline))


def _kind(job: Job, at: Location) -> Iterator[Mistake]:
    subject = f"The job {quoted(at[-1])}"
    work = {
        "steps" if job.steps else "benchmark": job.steps or (job.benchmark and not job.workflow),
        "wait-for": job.wait_for,
        "workflow": job.workflow,
    }
    match [kind for kind, content in work.items() if content]:
        case []:
            message = f"{subject} does nothing. Add {listed(['steps', *work])}."
            yield Mistake(at, message, relies_on=at)
        case [kind] if kind in _WITHOUT_A_RUNNER:
            for key in common.written_keys(job):
                if key not in _FOR_ANY_JOB | _WITHOUT_A_RUNNER[kind]:
                    yield Mistake((*at, key), f"A `{kind}` job has no use for `{key}`. Remove it.")
        case [_]:
            yield from _on_a_runner(job, subject, at)
        case kinds:
            message = f"{subject} has {listed(kinds, 'and')}. Split it, and join them by `needs`."
            yield Mistake((*at, kinds[-1]), message)


def _on_a_runner(job: Job, subject: str, at: Location) -> Iterator[Mistake]:
    if not job.runs_on:
        message = f"{subject} needs `runs-on`. Add its runner's labels, such as `runs-on: [linux]`."
        yield Mistake((*at, "runs-on"), message, relies_on=(*at, "runs-on"))
    for key in common.written_keys(job):
        if key in _NOT_ON_A_RUNNER:
            yield Mistake((*at, key), _NOT_ON_A_RUNNER[key])
    if job.benchmark and not job.benchmark.run.strip():
        message = "`benchmark` needs `run`. Add the command that measures once."
        yield Mistake((*at, "benchmark", "run"), message, relies_on=(*at, "benchmark", "run"))
    if job.benchmark and job.benchmark.pairs_at_once and not job.benchmark.interleave:
        message = "`pairs-at-once` is for `interleave: true`. Remove it, or write that."
        where = (*at, "benchmark", "pairs-at-once")
        yield Mistake(where, message, relies_on=(*at, "benchmark", "interleave"))
    if job.rerun_test and not job.steps:
        message = "`rerun-test` takes the place of the last step, and there is none. Remove it."
        yield Mistake((*at, "rerun-test"), message, relies_on=(*at, "steps"))
    if job.nodes > 1 and job.container:
        message = "`nodes` needs `srun`, which no `container` has. Start containers through `srun`."
        yield Mistake((*at, "nodes"), message)
    if job.shards:
        yield from _shards(job, job.shards, at)


def _shards(job: Job, shards: Shards, at: Location) -> Iterator[Mistake]:
    for key in ("benchmark", "autofix"):
        if getattr(job, key):
            message = f"`shards` and `{key}` cannot be combined. Give each a job of its own."
            yield Mistake((*at, "shards"), message)
    if shards.count != "auto":
        if "minutes" in common.written_keys(shards):
            message = "`minutes` is for `count: auto`. Remove it, or write that."
            yield Mistake((*at, "shards", "minutes"), message)
        return
    if not job.junit:
        message = "`count: auto` takes the tests' times from `junit`. Add the job's report."
        yield Mistake((*at, "shards", "count"), message, relies_on=(*at, "junit"))
    if job.check:
        message = "With `count: auto` the shards' checks would change their names. Give a number."
        yield Mistake((*at, "shards", "count"), message)


def _needs(pipeline: Pipeline, job: Job, at: Location) -> Iterator[Mistake]:
    for index, need in enumerate(job.needs):
        if need not in pipeline.jobs:
            advice = suggestion(need, (other for other in pipeline.jobs if other != at[-1]))
            message = f"`needs` names {quoted(need)}, which is no job. {advice}"
            yield Mistake((*at, "needs", index), message, relies_on=("jobs", need))


def _cycle(job_ids: list[str]) -> Mistake:
    shown = job_ids if len(job_ids) <= MAX_LISTED else [*job_ids[:MAX_LISTED], "..."]
    ring = " -> ".join(map(quoted, [*shown, job_ids[0]]))
    return Mistake(("jobs", job_ids[0], "needs"), f"`needs` has a cycle: {ring}. Remove one link.")


def _baselines(benchmark: Benchmark, at: Location) -> Iterator[Mistake]:
    names: set[str] = set()
    for index, baseline in enumerate(benchmark.against):
        if baseline.name in names:
            message = f"Two baselines are called {quoted(baseline.name)}. Keep one."
            yield Mistake((*at, "against", index), message)
        names.add(baseline.name)
        if baseline.kind == "latest-tag" and baseline.value:
            yield from common.bad_pattern(baseline.value, (*at, "against", index))
    for index, name in enumerate(
        benchmark.fail_on if "fail-on" in common.written_keys(benchmark) else []
    ):
        if name not in names:
            advice = suggestion(name, sorted(names))
            message = f"`fail-on` names {quoted(name)}, which is not in `against`. {advice}"
            yield Mistake((*at, "fail-on", index), message, relies_on=(*at, "against"))
