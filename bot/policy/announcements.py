"""Whether a branch's health is news, given what was last announced."""

from dataclasses import dataclass

from bot.model.notifications import BranchStatus
from bot.policy.branch_health import STALE_SECONDS, BranchHealth, BranchRun, identity_of


@dataclass(frozen=True)
class StatusChange:
    """A break with the jobs that fail, or a healing with those that had failed."""

    broke: bool
    jobs: list[str]
    run: BranchRun


def announce(known: BranchStatus, health: BranchHealth) -> tuple[BranchStatus, StatusChange | None]:
    """The status to keep, and the change to tell of. The same health again changes nothing."""
    change = _change(known, health)
    unhealed = health.broken + health.stale
    runs = [health.last_green, *(run for each in unhealed for run in (each.latest, each.first))]
    status = {
        "unhealed": [identity_of(each.job) for each in unhealed],
        "run_ids": list(dict.fromkeys(run.id for run in runs if run)),
        "changes": known.changes + bool(change),
    }
    if health.state == "passing":
        status["announced"] = []
    elif health.broken and (change or _is_announced(known, health)):
        status["announced"] = [each.job.name for each in health.broken]
        status["failed_at"] = max(each.latest.created_at for each in health.broken)
    return known.model_copy(update=status), change


def _change(known: BranchStatus, health: BranchHealth) -> StatusChange | None:
    if health.state == "passing" and health.last_green and known.announced:
        return StatusChange(False, known.announced, health.last_green)
    # It waits for a run's end, so as to name all that fails there.
    ended = [run for each in health.broken for run in (each.first, each.latest) if run.has_ended]
    if not ended or _is_announced(known, health):
        return None
    broken = {identity_of(each.job) for each in health.broken}
    jobs = [job.name for job in ended[0].failed_jobs if identity_of(job) in broken]
    return StatusChange(True, jobs, ended[0])


def _is_announced(known: BranchStatus, health: BranchHealth) -> bool:
    """Not so for a break that began after the announced failures had gone stale."""
    since = health.failing_since
    return bool(known.announced and since and since.created_at <= known.failed_at + STALE_SECONDS)
