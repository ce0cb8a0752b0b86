"""What can be bisected, and when."""

from collections.abc import Sequence
from typing import Any

from bot.model import Attempt, JobStatus, PlannedJob, PullRequest
from bot.model.bisections import Bisection, Target
from bot.pipeline.job import JobKind
from bot.pipeline.schema import Pipeline
from bot.policy.bisection.findings import failing_cases, failures_named
from bot.policy.commands.job_commands import as_chosen_test
from bot.policy.jobs.filters import closed_on
from bot.policy.run_state import RunState
from bot.render import macro

MAX_BISECTED_COMMITS = 1000
MAX_BISECTIONS_AT_ONCE = 3


class CannotBisectError(Exception):
    """Why a bisection does not start, by the name of a macro of templates/bisection.txt.j2."""

    def __init__(self, code: str, /, **values: Any) -> None:
        super().__init__(macro("bisection.txt.j2", code, **values))


def target_among(legs: Sequence[PlannedJob], part: str, state: RunState) -> Target:
    """The first of the legs that has failed, in the test or case `part` if that is given.

    On a branch it need not have failed: no job fails for a step that is made of small ones.
    """
    _require_own_runners(legs[0], state.pipeline)
    pull = state.snapshot.pull
    for leg in legs:
        attempt = leg.status.attempt
        if attempt and _has_failed(attempt, part):
            target = _target(leg, part, state)
            if pull and (closed := closed_gate(target, state.pipeline, pull)):
                raise CannotBisectError("gate_closed", reason=closed.reason)
            return target
    if pull:
        raise CannotBisectError(
            "not_failed", job=legs[0].job_id if legs[1:] else legs[0].name, part=part
        )
    if (names := list(dict.fromkeys(leg.leg for leg in legs)))[1:]:
        raise CannotBisectError("several_legs", legs=names)
    if legs[0].state.kept_out:
        raise CannotBisectError("left_out", job=legs[0].name, reason=legs[0].status.reason)
    return _target(legs[0], part, state)


def require_room(target: Target, going: Sequence[Bisection]) -> None:
    """Among those of one pull request, or of the default branch."""
    for other in going:
        if (other.plan.target.names, other.plan.target.inputs) == (target.names, target.inputs):
            raise CannotBisectError("already_going", run_id=other.trials[-1].run_id)
    if len(going) >= MAX_BISECTIONS_AT_ONCE:
        raise CannotBisectError("too_many_going", limit=MAX_BISECTIONS_AT_ONCE)


def with_needs(job_id: str, pipeline: Pipeline) -> list[str]:
    """The job, its needs, their needs and so on."""
    found = [job_id]
    for each in found:
        found += [need for need in pipeline.jobs[each].needs if need not in found]
    return found


def closed_gate(target: Target, pipeline: Pipeline, pull: PullRequest) -> JobStatus | None:
    gates = (pipeline.jobs[job_id].gate for job_id in with_needs(target.job_id, pipeline))
    return next(filter(None, (closed_on(pull, pipeline.gates[g]) for g in gates if g)), None)


def _require_own_runners(leg: PlannedJob, pipeline: Pipeline) -> None:
    if leg.kind is not JobKind.STEPS:
        raise CannotBisectError("not_own_steps", job=leg.name, kind=leg.kind)
    if leg.job_id not in pipeline.jobs:
        raise CannotBisectError("left_out", job=leg.name, reason=leg.status.reason)
    for need in with_needs(leg.job_id, pipeline):
        if pipeline.jobs[need].kind is JobKind.WORKFLOW:
            raise CannotBisectError("needs_workflow", job=leg.name, need=need)


def _has_failed(attempt: Attempt, part: str) -> bool:
    """A regression counts even where it is only reported. Without a report, any test may fail."""
    if failing_cases(attempt, part):
        return True
    result = attempt.result
    if not (attempt.failed and result and part):
        return attempt.failed
    names_causes = result.baselines or (result.tests and result.tests.failed)
    return bool(failures_named(attempt, part)) or not names_causes


def _target(leg: PlannedJob, part: str, state: RunState) -> Target:
    job, attempt = state.pipeline.jobs[leg.job_id], leg.status.attempt
    contexts = attempt.task.contexts if attempt and attempt.task else {}
    target = Target.model_validate(
        {
            "job_id": leg.job_id,
            "leg": leg.leg or leg.name,
            "matrix": contexts.get("matrix"),
            "inputs": contexts.get("inputs", state.given_inputs),
        }
    )
    failures = failures_named(attempt, part) if attempt and part else []
    if not part or (job.benchmark and not failures):
        return target.model_copy(update={"case": part or None})
    for name in [part, *(failures if len(failures) == 1 else [])]:
        if job.rerun_test and (path := as_chosen_test(name, job.rerun_test)):
            return target.model_copy(update={"test": path, "runs_alone": True})
    if not job.junit:
        raise CannotBisectError("tests_unknown", job=leg.name, part=part)
    return target.model_copy(update={"test": part})
