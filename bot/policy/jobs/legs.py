"""Expands a job into instances: one for each leg or shard, each with its key and a unique name."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count

from bot.model import Inputs, JobState, JobStatus, PlannedJob
from bot.pipeline.expressions import ExpressionError, Scope
from bot.pipeline.inputs import input_values
from bot.pipeline.matrix import Leg, MatrixError, legs
from bot.pipeline.shards import fewest_shards, shard_names
from bot.policy.jobs.instances import JobInstance
from bot.policy.jobs.keys import is_counted, job_id_of, leg_key
from bot.policy.jobs.needs import Needs, digest
from bot.policy.jobs.readiness import unmet_needs
from bot.policy.jobs.references import JobReferences
from bot.policy.jobs.shards import shards_of
from bot.policy.jobs.status import cancelled, mistake
from bot.policy.run_state import RunState
from bot.render import wording


@dataclass
class JobNames:
    """The names that a run's jobs have been given."""

    reserved: dict[str, str] = field(default_factory=dict)
    """The id of the job that alone may have the name."""
    _by_key: dict[str, str] = field(default_factory=dict)
    _taken: set[str] = field(default_factory=set)

    def give(self, key: str, name: str, job_id: str, suffix: str = "") -> str:
        if key not in self._by_key:
            longer, numbers = f"{name} [{suffix or job_id}]", count(1)
            while name in self._taken or self.reserved.get(name, job_id) != job_id:
                name = longer if (number := next(numbers)) == 1 else f"{longer} [{number}]"
            self._by_key[key] = name
            self._taken.add(name)
        return self._by_key[key]


@dataclass
class Variant:
    """A pipeline's jobs under one set of inputs."""

    state: RunState
    references: dict[str, JobReferences]
    inputs: Inputs
    names: JobNames
    suffix: str = ""
    """What is added to a name that other inputs have taken."""
    _handed_on: dict[str, Inputs] = field(default_factory=dict)
    """By job, the inputs that set its results apart from those with the defaults."""

    def __post_init__(self) -> None:
        defaults = input_values(self.state.pipeline.inputs, {})
        self._changed = {name: v for name, v in self.inputs.items() if v != defaults[name]}

    def reserve_names(self) -> None:
        """No job's output may take a name from the file, which branch protection may require."""
        static = [
            job_id for job_id, references in self.references.items() if not references.is_dynamic
        ]
        for job_id in static if len(static) < len(self.references) else []:
            with suppress(ExpressionError, MatrixError):
                whole = self._whole(job_id, "", Needs({}), None)
                for leg in _legs(whole):
                    for name in shard_names(leg.name, fewest_shards(whole.job)):
                        self.names.reserved.setdefault(name, job_id)

    def instances(self, job_id: str, needs: Needs, blocker: JobStatus | None) -> list[JobInstance]:
        """A job's legs; the job as a whole while they cannot be known. Needs come first."""
        references, changed = self.references[job_id], self._changed.items()
        own = {name: value for name, value in changed if references.legs_read(name)}
        for need in needs.by_job:
            own |= self._handed_on[need]
        self._handed_on[job_id] = own | {
            n: value for n, value in changed if references.matrix_reads(n)
        }
        whole = self._whole(job_id, leg_key(job_id, {}, self._handed_on[job_id]), needs, blocker)
        found = _expand(whole)
        if isinstance(found, JobStatus):
            name = self.names.give(whole.key, job_id, job_id, self.suffix)
            return [replace(whole, name=name, blocker=found)]
        instances, total = [], len(found)
        for index, leg in enumerate(found):
            key = leg_key(
                job_id, leg.matrix if references.matrix_reads_inputs else leg.original, own
            )
            shards = shards_of(
                replace(whole, key=key, leg=leg.name, matrix=leg.matrix, index=index, total=total)
            )
            instances += [
                replace(shard, name=self.names.give(shard.key, name, job_id, self.suffix))
                for shard, name in zip(shards, shard_names(leg.name, len(shards)), strict=True)
            ]
        return instances

    def _whole(self, job_id: str, key: str, needs: Needs, blocker: JobStatus | None) -> JobInstance:
        job, references = self.state.pipeline.jobs[job_id], self.references[job_id]
        return JobInstance(
            self.state,
            key,
            job_id,
            job_id,
            job,
            references,
            self.inputs,
            needs,
            blocker,
            added=bool(self.suffix),
        )


def _legs(whole: JobInstance) -> list[Leg]:
    return legs(whole.job_id, whole.job, Scope(whole.contexts))


def _expand(whole: JobInstance) -> list[Leg] | JobStatus:
    if whole.references.is_dynamic:
        stop = cancelled(whole)
        if stop or not whole.needs.settled:
            unmet = whole.blocker or _unmet_whole(whole)
            status = unmet if unmet and unmet.state.kept_out else stop or unmet
            assert status
            return status
    try:
        return _legs(whole)
    except (ExpressionError, MatrixError) as error:
        return whole.blocker or _unmet_whole(whole) or mistake(error)


def _unmet_whole(whole: JobInstance) -> JobStatus | None:
    """As in Actions, a job that its `if` skips needs no matrix, unless the `if` reads that."""
    needs = whole.needs
    if whole.references.condition_is_per_leg and needs.settled and needs.status == "success":
        return None
    with suppress(ExpressionError):
        return unmet_needs(whole)
    return None


def former_legs(
    state: RunState, instances: Mapping[str, JobInstance], statuses: Mapping[str, PlannedJob]
) -> list[JobInstance]:
    """The legs that failed on this commit and are no longer in their job's matrix."""
    failures = [each for each in state.by_id.values() if each.failed and is_counted(each)]
    present = [instance for instance in instances.values() if instance.counted] if failures else []
    claimed = {attempt.id for instance in present for attempt in instance.whole_history}
    unknown = {
        each.job_id for each in present if each.blocker and each.blocker.state is JobState.WAITING
    }
    first = {instance.job_id: instance for instance in reversed(present)}
    by_inputs = {(instance.job_id, digest(instance.inputs)): instance for instance in present}
    # A leg may have a value that differs each time, as an image's tag does. Then its name counts.
    same_named = {
        (instance.job_id, digest(instance.inputs), instance.name)
        for instance in present
        if not statuses[instance.key].state.kept_out
    }
    legs, gone = [], JobStatus(JobState.SKIPPED, wording("leg_gone"))
    for attempt in failures:
        job_id, (key, name) = job_id_of(attempt), attempt.ref
        if attempt.id in claimed or job_id in unknown or job_id not in first:
            continue
        contexts = attempt.task.contexts if attempt.task else {"matrix": {}, "inputs": {}}
        matrix, inputs = contexts["matrix"], digest(contexts["inputs"])
        assert isinstance(matrix, dict)
        like = by_inputs.get((job_id, inputs), first[job_id])
        leg = replace(like, key=key, name=name, leg=name, matrix=matrix, blocker=gone)
        if leg.last_conclusive is attempt and (job_id, inputs, name) not in same_named:
            legs.append(leg)
    return legs
