"""The planner: it visits each job instance once, after its needs, and finds its status."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from bot.model import Inputs, JobRef, JobState, JobStatus, PlannedJob
from bot.pipeline.expressions import ExpressionError
from bot.pipeline.globs import matches
from bot.pipeline.inputs import InputError, input_values
from bot.pipeline.job import JobKind
from bot.pipeline.load import job_order
from bot.pipeline.matrix import MAX_NAME_CHARACTERS
from bot.pipeline.shards import without_shard
from bot.policy.jobs.baselines import baseline_sides
from bot.policy.jobs.filters import blockers, missing_approval
from bot.policy.jobs.instances import JobInstance
from bot.policy.jobs.keys import leg_key, uncounted_key, unsharded_key
from bot.policy.jobs.legs import JobNames, Variant, former_legs
from bot.policy.jobs.needs import UNSUCCESSFUL, Needs
from bot.policy.jobs.readiness import delay, starting, unmet_needs
from bot.policy.jobs.references import JobReferences
from bot.policy.jobs.status import attempted, blocked_status, cancelled, mistake, unless_overridden
from bot.policy.jobs.strategy import MatrixStrategy
from bot.policy.run_state import RunState
from bot.policy.triggers import unmatched
from bot.protocol import Purpose, Side
from bot.render import wording

Assumption = Callable[[JobInstance, JobStatus], JobStatus]
"""Replaces a job's status before the jobs that need it are decided."""

_NO_SIBLINGS = MatrixStrategy([])


class JobPlanner:
    """One pass over a run's jobs. The gates of the jobs in `opened` count as open."""

    def __init__(
        self, state: RunState, opened: Collection[str | None], assume: Assumption | None
    ) -> None:
        self.state, self.opened, self.assume = state, opened, assume
        self.references = {
            key: JobReferences.of(job, state.pipeline) for key, job in state.pipeline.jobs.items()
        }
        self.names = JobNames()
        self.statuses: dict[str, PlannedJob] = {}
        self.instances: dict[str, JobInstance] = {}

    def jobs(self) -> list[PlannedJob]:
        state, ref_event = self.state, self.state.snapshot.ref_event
        for name, reason in state.effective_trigger.mismatches.items():
            self._add_problem(name, reason)
        for glob in unmatched((ref_event and ref_event.jobs) or [], state.pipeline):
            self._add_problem(f"--job {glob}", wording("unknown_job_glob"))
        for variant in [{}, *state.run.options.variants]:
            self._add_jobs(variant)
        for number, tests in enumerate(state.run.options.chosen_tests, start=1):
            self._add_chosen_tests(number, tests)
        for leg in former_legs(state, self.instances, self.statuses):
            self._visit(replace(leg, name=self.names.give(leg.key, leg.name, leg.job_id)))
        return list(self.statuses.values())

    def _add_problem(self, name: str, reason: str) -> None:
        """A failure of the run that is no job's."""
        ref = JobRef(leg_key(name, {}, {}), name)
        status = unless_overridden(JobStatus(JobState.FAILED, reason), ref, self.state)
        self.statuses[ref.key] = PlannedJob(ref.key, self.names.give(*ref, ""), "", status)

    def _add_jobs(self, given: Inputs) -> None:
        """Adds the legs that these inputs give, unless other inputs gave the same ones."""
        state = self.state
        try:
            inputs = input_values(state.pipeline.inputs, state.given_inputs | given)
        except InputError as error:
            self._add_problem("(inputs)", str(error))
            return
        suffix = ", ".join(f"{name}={value}" for name, value in given.items())
        variant = Variant(state, self.references, inputs, self.names, suffix[:MAX_NAME_CHARACTERS])
        if not given:
            variant.reserve_names()
        found = blockers(state, inputs, self.opened)
        done: dict[str, list[PlannedJob]] = {}
        for job_id in job_order(state.pipeline):
            needs = Needs({need: done[need] for need in state.pipeline.jobs[job_id].needs})
            done[job_id] = self._add_legs(variant.instances(job_id, needs, found[job_id]))

    def _add_legs(self, instances: Sequence[JobInstance]) -> list[PlannedJob]:
        siblings = MatrixStrategy(instances)
        for instance in instances:
            # A leg that earlier inputs left out may be needed by a job that these ones add.
            known = self.instances.get(instance.key)
            if not known or (known.blocker and known.blocker.state is JobState.SKIPPED):
                self._visit(instance, siblings)
            siblings.note(self.statuses[instance.key])
        return [self.statuses[instance.key] for instance in instances]

    def _add_chosen_tests(self, number: int, tests: list[str]) -> None:
        for instance in list(self.instances.values()):
            declared = instance.job.rerun_test
            if declared is None or not instance.counted:
                continue
            if instance.shard and instance.shard.number > 1:  # They run once for the whole leg.
                continue
            if own := [test for test in tests if matches(declared.paths, test.split("::")[0])]:
                key = uncounted_key(unsharded_key(instance.key), f"tests {number}")
                name = self.names.give(
                    key, f"{without_shard(instance.name)}, chosen tests {number}", instance.job_id
                )
                chosen = replace(instance, purpose=Purpose.CHOSEN_TESTS, chosen_tests=tuple(own))
                held = missing_approval(self.state)
                self._visit(replace(chosen, key=key, name=name, blocker=held, shard=None))

    def _visit(self, instance: JobInstance, siblings: MatrixStrategy = _NO_SIBLINGS) -> PlannedJob:
        try:
            status = self._status_of(instance, siblings)
        except ExpressionError as error:
            status = mistake(error)
        status = unless_overridden(status, instance.ref, self.state)
        withdrawable = instance.added and (
            status.state is JobState.STUCK or status == cancelled(instance)
        )
        override = self.state.run.options.override_of(instance.ref)
        if withdrawable and override and override.withdraws:
            reason = wording("withdrawn_by", override=override)
            status = replace(status, state=JobState.SKIPPED, reason=reason)
        planned = PlannedJob(
            instance.key,
            instance.name,
            instance.job_id,
            self.assume(instance, status) if self.assume else status,
            needs=instance.needs.keys,
            history=instance.history,
            kind=instance.job.kind,
            purpose=instance.purpose,
            own_check=instance.job.check and instance.counted,
            withdrawable=withdrawable,
            leg=instance.leg,
            computed=instance.references.is_dynamic and bool(instance.matrix),
        )
        self.instances[instance.key], self.statuses[instance.key] = instance, planned
        return planned

    def _status_of(self, instance: JobInstance, siblings: MatrixStrategy) -> JobStatus:
        if instance.blocker:
            return blocked_status(instance, instance.blocker)
        unmet = unmet_needs(instance)
        if unmet and unmet.state.kept_out:
            return blocked_status(instance, unmet)
        fail_fast = None if unmet else siblings.fail_fast(instance)
        if status := cancelled(instance) or fail_fast or attempted(instance):
            self._list_builds(instance, status)
            return siblings.shards.checked(instance, status)
        status = unmet or delay(instance) or siblings.max_parallel(instance)
        if status and status.state is not JobState.WAITING:
            return status
        # Baselines are built beside the head, not after it.
        sides = [self._with_builds(side, instance) for side in baseline_sides(instance)]
        if status:
            return status
        if unbuilt := [side for side in sides if isinstance(side, JobStatus)]:
            return unbuilt[0]
        return starting(instance, [side for side in sides if isinstance(side, Side)])

    def _with_builds(self, side: Side, benchmark: JobInstance) -> Side | JobStatus:
        """The baseline with its artifacts, or with why it has none, once that is known."""
        if side.unavailable or benchmark.job.kind is JobKind.WORKFLOW:  # It builds its own.
            return side
        builds = [self._build(need, side) for need in benchmark.needs.legs if self._produces(need)]
        if any(build.state.pending for build in builds):
            return JobStatus(JobState.WAITING, wording("baselines_pending"))
        for build in map(self._cause, builds):
            if build.purpose is not Purpose.BASELINE_BUILD:  # It says nothing of the baseline.
                return JobStatus(JobState.BLOCKED, wording("need_failed", need=build.name))
            if build.state in (JobState.CANCELLED, JobState.STUCK):
                return JobStatus(build.state, wording("build_interrupted", build=build.name))
            if build.state is not JobState.PASSED:
                reason = wording("build_failed", build=build.name, reason=build.status.reason)
                return side.model_copy(update={"unavailable": reason})
        return side.model_copy(update={"artifacts": Needs({"": builds}).artifacts})

    def _cause(self, job: PlannedJob) -> PlannedJob:
        """The job itself, or the one that blocks it."""
        needs = self.instances[job.key].needs
        blocker = job.state is JobState.BLOCKED and needs.first(*UNSUCCESSFUL)
        return self._cause(blocker) if blocker else job

    def _list_builds(self, benchmark: JobInstance, status: JobStatus) -> None:
        """Keeps a started benchmark's baseline builds, and so their logs, on the list."""
        task = status.attempt and status.attempt.task
        for side in task.baselines if task else []:
            for need in filter(self._produces, benchmark.needs.legs):
                built = self.state.history.of(_build_ref(need, side))
                if not all(attempt.is_reset for attempt in built):
                    self._build(need, side)

    def _produces(self, need: PlannedJob) -> bool:
        artifacts = self.instances[need.key].job.artifacts
        return artifacts is not None and artifacts.when != "failure" and not need.state.left_out

    def _build(self, need: PlannedJob, side: Side) -> PlannedJob:
        key, name = _build_ref(need, side)
        if key in self.statuses:
            return self.statuses[key]
        instance = self.instances[need.key]
        needs = {
            job_id: [self._build(leg, side) if self._produces(leg) else leg for leg in statuses]
            for job_id, statuses in instance.needs.by_job.items()
        }
        waits = need.state is JobState.WAITING
        build = replace(
            instance,
            key=key,
            name=self.names.give(key, name, instance.job_id),
            needs=Needs(needs),
            purpose=Purpose.BASELINE_BUILD,
            baseline=side,
            blocker=JobStatus(JobState.WAITING, need.status.reason) if waits else None,
        )
        return self._visit(build)


def _build_ref(need: PlannedJob, side: Side) -> JobRef:
    return JobRef(uncounted_key(need.key, f"at {side.sha}"), f"{need.name} at {side.sha[:7]}")
