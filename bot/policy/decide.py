"""From the facts of a run to the standing of each job, and the verdict."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from bot.model import Decision, Inputs, JobState, JobStatus, Phase, Standing
from bot.pipeline.expressions import ExpressionError, Scope, condition_references, references
from bot.pipeline.globs import matches
from bot.pipeline.inputs import InputError, input_values
from bot.pipeline.load import job_order
from bot.pipeline.matrix import MAX_NAME_CHARACTERS, MatrixError, legs
from bot.policy.baselines import baseline_sides
from bot.policy.facts import Facts
from bot.policy.progress import attempted, behind_obstacle, unless_overridden
from bot.policy.readiness import delay, is_moot, starting, unmet_needs
from bot.policy.selection import missing_approval, obstacles
from bot.policy.units import Unit, artifacts_of
from bot.policy.verdict import verdict_of
from bot.protocol import Side


def decide(facts: Facts) -> Decision:
    walk = _Walk(facts)
    for variant in [{}, *facts.run.wishes.variants]:
        walk.add_jobs(variant)
    for number, tests in enumerate(facts.run.wishes.chosen_tests, start=1):
        walk.add_chosen_tests(number, tests)
    jobs = list(walk.statuses.values())
    wanted = {job.standing.attempt.id for job in jobs if job.standing.attempt}
    withdrawn = [
        attempt
        for attempt in facts.attempts
        if attempt.phase is not Phase.DONE and attempt.id not in wanted
    ]
    return Decision(verdict_of(jobs), jobs, withdrawn)


class _Walk:
    """Visits each unit once, after the units that it needs."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.statuses: dict[str, JobStatus] = {}
        self.units: dict[str, Unit] = {}
        self.by_identity: dict[str, JobStatus] = {}

    def add_jobs(self, variant: Inputs) -> None:
        """Adds the legs that these inputs give, unless other inputs gave the same ones."""
        facts, origin = self.facts, self.facts.snapshot.subject.origin
        given = facts.trigger.inputs | (origin.inputs if origin else {}) | variant
        try:
            inputs = input_values(facts.pipeline.inputs, given)
        except InputError as error:
            failure = Standing(JobState.FAILED, str(error))
            self.statuses["(inputs)"] = JobStatus("(inputs)", "", failure)
            return
        suffix = ", ".join(f"{name}={value}" for name, value in variant.items())
        suffix = suffix[:MAX_NAME_CHARACTERS]  # A name is a key in the database.
        found = obstacles(facts, inputs)
        done: dict[str, list[JobStatus]] = {}
        for job_id in job_order(facts.pipeline):
            job = facts.pipeline.jobs[job_id]
            needs = {need: done[need] for need in job.needs}
            units = self._expand(Unit(job_id, job_id, job, inputs, needs, found[job_id]))
            done[job_id] = list(self._add_legs(units, suffix))

    def add_chosen_tests(self, number: int, tests: list[str]) -> None:
        for unit in list(self.units.values()):
            declared = unit.job.rerun_test
            if declared is None or not unit.counted:
                continue
            if own := [test for test in tests if matches(declared.paths, test.split("::")[0])]:
                name, obstacle = f"{unit.name}, chosen tests {number}", missing_approval(self.facts)
                self._visit(replace(unit, name=name, chosen_tests=tuple(own), obstacle=obstacle))

    def _expand(self, whole: Unit) -> list[Unit]:
        """A job's legs; the job as a whole while its matrix cannot be known."""
        try:
            dynamic = any(path[0] == "needs" for path in references(whole.job.strategy))
            unknowable = dynamic and not all(need.state.accepted for need in whole.needed)
            if unknowable and (obstacle := whole.obstacle or unmet_needs(whole, self.facts)):
                return [replace(whole, obstacle=obstacle)]
            found = legs(whole.job_id, whole.job, Scope(whole.contexts(self.facts)))
        except (ExpressionError, MatrixError) as error:
            obstacle = whole.obstacle or _skipped_whole(whole, self.facts) or _mistake(error)
            return [replace(whole, obstacle=obstacle)]
        return [
            replace(whole, name=leg.name, leg=leg.name, matrix=leg.matrix, index=index)
            for index, leg in enumerate(found)
        ]

    def _add_legs(self, units: list[Unit], suffix: str) -> Iterator[JobStatus]:
        first, pipeline = units[0], self.facts.pipeline
        inputs_used = _inputs_used(first, references([*pipeline.env.values()]))
        needed = [need.name for need in first.needed]
        identities = [
            json.dumps([unit.job_id, unit.matrix, inputs_used, needed], sort_keys=True)
            for unit in units
        ]
        names = tuple(
            self.by_identity[identity].name
            if identity in self.by_identity
            else self._free_name(unit.name, suffix or unit.job_id)
            for unit, identity in zip(units, identities, strict=True)
        )
        for unit, identity, name in zip(units, identities, names, strict=True):
            if self._is_open(identity):
                self.by_identity[identity] = self._visit(replace(unit, name=name, siblings=names))
            yield self.by_identity[identity]

    def _is_open(self, identity: str) -> bool:
        """A leg that earlier inputs left out may be needed by a job that these ones add."""
        if identity not in self.by_identity:
            return True
        obstacle = self.units[self.by_identity[identity].name].obstacle
        return obstacle is not None and obstacle.state is JobState.SKIPPED

    def _free_name(self, name: str, suffix: str) -> str:
        while name in self.statuses:
            name = f"{name} [{suffix}]"
        return name

    def _visit(self, unit: Unit) -> JobStatus:
        try:
            standing = self._standing(unit)
        except ExpressionError as error:
            standing = _mistake(error)
        standing = unless_overridden(standing, unit.name, self.facts)
        status = JobStatus(
            unit.name,
            unit.job_id,
            standing,
            needs=tuple(need.name for need in unit.needed),
            counted=unit.counted,
            own_check=unit.job.check and unit.counted,
            builds_baseline=unit.baseline is not None,
            leg=unit.leg,
        )
        self.units[unit.name], self.statuses[unit.name] = unit, status
        return status

    def _standing(self, unit: Unit) -> Standing:
        facts = self.facts
        if unit.obstacle:
            return behind_obstacle(unit, unit.obstacle, facts)
        if standing := attempted(unit, facts):
            self._list_builds(standing)
            return standing
        standing = unmet_needs(unit, facts) or delay(unit, facts, self.statuses)
        if standing and standing.state is not JobState.WAITING:
            hides_failure = standing.state.left_out and not is_moot(unit, facts)
            return behind_obstacle(unit, standing, facts) if hides_failure else standing
        # Baselines are built beside the head, not after it.
        sides = [self._with_builds(side, unit) for side in baseline_sides(unit, facts)]
        if standing:
            return standing
        if unbuilt := [side for side in sides if isinstance(side, Standing)]:
            return unbuilt[0]
        return starting(unit, facts, [side for side in sides if isinstance(side, Side)])

    def _with_builds(self, side: Side, benchmark: Unit) -> Side | Standing:
        """The baseline with its artifacts, or with why it has none, once that is known."""
        if side.unavailable or benchmark.job.workflow:  # A workflow builds its own.
            return side
        builds = [self._build(need, side) for need in benchmark.needed if self._produces(need)]
        if any(build.state.pending for build in builds):
            return Standing(JobState.WAITING, "Waiting for its baselines to be built.")
        for build in builds:
            if build.state in (JobState.CANCELLED, JobState.STUCK):
                return Standing(build.state, f"{build.name} did not finish.")
            if build.state is not JobState.PASSED:
                reason = f"{build.name} did not pass. {build.standing.reason}"
                return side.model_copy(update={"unavailable": reason})
        return side.model_copy(update={"artifacts": artifacts_of(builds)})

    def _list_builds(self, benchmark: Standing) -> None:
        """Keeps a started benchmark's baseline builds, and so their logs, on the list."""
        task = benchmark.attempt and benchmark.attempt.task
        for side in task.baselines if task else []:
            for name in self.statuses.copy():
                if self.facts.live_attempts(_build_name(name, side)):
                    self._build(self.statuses[name], side)

    def _produces(self, need: JobStatus) -> bool:
        return self.units[need.name].job.artifacts is not None and not need.state.left_out

    def _build(self, need: JobStatus, side: Side) -> JobStatus:
        name = _build_name(need.name, side)
        if name in self.statuses:
            return self.statuses[name]
        unit = self.units[need.name]
        needs = {
            job_id: [self._build(leg, side) if self._produces(leg) else leg for leg in statuses]
            for job_id, statuses in unit.needs.items()
        }
        waits = need.standing if need.state is JobState.WAITING else None
        obstacle = waits and Standing(JobState.WAITING, waits.reason)
        return self._visit(replace(unit, name=name, needs=needs, baseline=side, obstacle=obstacle))


def _build_name(name: str, side: Side) -> str:
    return f"{name} at {side.sha[:7]}"


def _inputs_used(unit: Unit, inherited: set[tuple[str, ...]]) -> Inputs:
    """The inputs that shape a leg other than through its matrix values."""
    apart_from_matrix = unit.job.model_copy(update={"strategy": type(unit.job.strategy)()})
    paths = references(apart_from_matrix) | inherited
    return {
        name: value
        for name, value in unit.inputs.items()
        if paths & {("inputs",), ("inputs", name.lower())}
    }


def _skipped_whole(whole: Unit, facts: Facts) -> Standing | None:
    """As in Actions, a job that its `if` skips needs no matrix, unless the `if` reads that."""
    if any(path[0] in ("matrix", "strategy") for path in condition_references(whole.job.if_)):
        return None
    with suppress(ExpressionError):
        if (standing := unmet_needs(whole, facts)) and standing.state is JobState.SKIPPED:
            return standing
    return None


def _mistake(error: Exception) -> Standing:
    return Standing(JobState.FAILED, f"The pipeline file has a mistake in this job: {error}")
