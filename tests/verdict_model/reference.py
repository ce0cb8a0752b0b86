"""The reference model: the verdict from a situation and the results that machines have given.

It knows nothing of Flopgate's code, of names, or of the order in which people acted. Each result
has a serial number, which it hands to the jobs that need it as an output. So a result shows which
results it was built on, and it is evidence only while those are its needs' evidence.
"""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from tests.verdict_model.pipelines import Base

TRIGGER = ("on.pull_request.jobs", None, False, None)


class Commit(NamedTuple):
    sha: str
    src: int
    """How often the pull request has changed its source; 0 if it has not."""
    docs: int


class Result(NamedTuple):
    serial: int
    commit: Commit
    leg: tuple
    """The job's id, the matrix value, whether `big` is set and bears on the job, and the shard."""
    told: tuple
    """The results of its needs, their serial numbers, and the label `slow` if it reads that."""
    passed: bool
    legs: list
    listed: str
    """Which list of tests it saw, if it is a shard."""


class Leg(NamedTuple):
    id: tuple
    state: str
    result: Result | None = None


@dataclass
class Situation:
    jobs: tuple
    base: Base
    commit: Commit
    labels: set = field(default_factory=set)
    big: bool = False
    """Whether somebody has asked for the jobs with `big` set, too."""
    overridden: set = field(default_factory=set)
    results: list = field(default_factory=list)
    rerun: set = field(default_factory=set)
    """The serial numbers of results that somebody has asked to have replaced."""

    def job(self, job_id):
        return next(job for job in self.jobs if job.id == job_id)

    def reads_big(self, job):
        own = job.reads_big or job.condition == "big"
        return own or any(self.reads_big(self.job(need)) for need in job.needs)

    def last(self, leg_id):
        mine = (r for r in reversed(self.results) if r.leg == leg_id and r.commit == self.commit)
        return next(mine, None)


def verdict(situation):
    """`missing` means that a job which applies has no result."""
    states = {leg.state for leg in legs_of(situation)}
    return next((state for state in ("failed", "missing", "held") if state in states), "passed")


def legs_of(situation):
    legs = [leg for big in {False, situation.big} for leg in _with_input(situation, big)]
    if _names_a_lost_job(situation):
        legs.append(Leg(TRIGGER, "passed" if TRIGGER in situation.overridden else "failed"))
    return legs


def _names_a_lost_job(situation):
    return "old" in situation.base.jobs


def _with_input(situation, big):
    obstacles, done = _obstacles(situation, big), {}
    for job in situation.jobs:
        needs = {need: done[need] for need in job.needs}
        obstacle = obstacles[job.id] or _unmet(situation, job, big, needs)
        apart = big and situation.reads_big(job)
        values = _matrix(job, needs)
        if values is None:
            whole = (job.id, None, apart, None)
            state = obstacle or ("passed" if whole in situation.overridden else "failed")
            legs = [Leg(whole, state)]
        else:
            shards = range(1, job.shards + 1) or [None]
            ids = [(job.id, value, apart, shard) for value in values for shard in shards]
            legs = [_leg(situation, job, leg_id, obstacle, needs) for leg_id in ids]
        if job.fail_fast and not obstacle:
            legs = _failing_fast(situation, legs)
        if job.shards and not obstacle:
            legs = [_unless_lists_differ(situation, job, leg, legs) for leg in legs]
        done[job.id] = legs
        yield from legs
        if values is not None or obstacle != "missing":
            former = {r.leg for r in situation.results if (r.leg[0], r.leg[2]) == (job.id, apart)}
            for leg_id in former - {leg.id for leg in legs}:
                yield _leg(situation, job, leg_id, "skipped", needs)


def _failing_fast(situation, legs):
    """A failure cancels the legs that have yet to run, or to run again."""
    rerun = [leg for leg in legs if leg.result and leg.result.serial in situation.rerun]
    failed = [leg for leg in legs if leg.state == "failed"]
    due = [leg for leg in legs if failed and leg.state == "missing"]
    if any(leg not in rerun for leg in failed):
        due += rerun
    return [Leg(leg.id, "cancelled") if leg in due else leg for leg in legs]


def _unless_lists_differ(situation, job, shard, legs):
    """Shards that saw different lists are no evidence that every test ran."""
    seen = {leg.result.listed for leg in legs if leg.result and leg.id[:3] == shard.id[:3]}
    is_void = shard.result and len(seen) > 1 and not _is_excused(situation, job, shard.id)
    return shard._replace(state="failed") if is_void else shard


def _is_excused(situation, job, leg_id):
    return job.may_fail in (True, leg_id[1]) or leg_id in situation.overridden


def _obstacles(situation, big):
    found, pulled_in = {}, set()
    globs = () if _names_a_lost_job(situation) else situation.base.jobs
    for job in reversed(situation.jobs):
        listed = not globs or any(fnmatchcase(job.id, glob) for glob in globs)
        selected = job.id in pulled_in or (listed and (situation.commit.src or not job.only_src))
        label = {"ci": "run-ci", "extra": "run-ci-extra"}.get(job.gate)
        if not (selected and _could_hold(situation, job, big)):
            found[job.id] = "skipped"
        elif label and label not in situation.labels:
            found[job.id] = (
                "held" if job.gate == "ci" or situation.base.extra_is_required else "off"
            )
        else:
            found[job.id] = None
            pulled_in.update(job.needs)
    return found


def _could_hold(situation, job, big):
    if job.condition in ("slow", "always slow"):
        return "slow" in situation.labels
    return big or job.condition != "big"


def _states(needs):
    return {leg.state for legs in needs.values() for leg in legs}


def _unmet(situation, job, big, needs):
    states = _states(needs)
    if waiting := next((state for state in ("held", "missing") if state in states), None):
        return waiting
    broken = bool(states & {"failed", "blocked"})
    if job.condition == "failure":
        runs = broken
    else:
        runs = states <= {"passed"} or job.condition in ("always", "always slow")
    if runs:
        return None
    if broken:
        return "blocked"
    if "off" in states:
        return "held" if job.gate else "off"
    return "skipped"


def _matrix(job, needs):
    if not job.legs_from:
        return job.legs or [None]
    [source] = needs[job.legs_from]
    is_known = source.result and not _states(needs) & {"held", "missing"}
    return source.result.legs if is_known else None


def _leg(situation, job, leg_id, obstacle, needs):
    last = situation.last(leg_id)
    excused = _is_excused(situation, job, leg_id)
    if obstacle in ("missing", "blocked"):
        return Leg(leg_id, obstacle)
    if obstacle:
        # A job that is there for a failure of its needs has no say once they pass.
        moot = job.condition == "failure" and _states(needs) <= {"passed"}
        counts = last and not (last.passed or excused or moot)
        return Leg(leg_id, "failed", last) if counts else Leg(leg_id, obstacle)
    result = _evidence(situation, job, leg_id, needs)
    if result is None or (last and result is not last and not last.passed):
        return Leg(leg_id, "missing")
    return Leg(leg_id, "passed" if result.passed or excused else "failed", result)


def _evidence(situation, job, leg_id, needs):
    told = (
        {need: _result_of(legs) for need, legs in needs.items()},
        {leg.result.serial for legs in needs.values() for leg in legs if leg.result},
        job.reads_slow and "slow" in situation.labels,
    )
    commit = situation.commit
    same = [r for r in reversed(situation.results) if r.leg == leg_id and r.told == told]
    reusable = [
        r
        for r in same
        if job.reuse and r.passed and r.commit.src == commit.src
        if job.only_src or r.commit.docs == commit.docs
    ]
    return next(iter([r for r in same if r.commit == commit] + reusable), None)


def _result_of(legs):
    states = {leg.state for leg in legs}
    if "failed" in states:
        return "failure"
    return "success" if states - {"off", "skipped"} == {"passed"} else "skipped"
