"""Chooses the next attempt for a runner, and its GPUs."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from bot.model import Attempt, Runner
from bot.protocol import Gpu
from bot.store.leases import Queued

ONLINE_SECONDS = 60
AVOID_SECONDS = 300


def suits(runner: Runner, queued: Queued) -> bool:
    """Whether the runner could take this attempt if it were idle."""
    offer, task = runner.offer, queued.task
    assert task
    if offer is None:
        return False
    on_host = offer.host_jobs and (offer.fork_host_jobs or not task.fork)
    return (
        any(fnmatchcase(queued.repository.lower(), glob.lower()) for glob in runner.repositories)
        and set(map(str.casefold, task.runs_on)) <= set(map(str.casefold, offer.labels))
        and len(offer.gpus) >= (1 if task.gpus == "all" else task.gpus)
        and (offer.containers if task.job.container else on_host)
    )


def choose(
    runner: Runner,
    occupying: Sequence[Attempt],
    queue: Sequence[Queued],
    fleet: Sequence[Runner],
    now: float,
) -> tuple[Queued, list[Gpu]] | None:
    """The oldest attempt that fits what the runner has free."""
    assert runner.offer
    if len(occupying) >= runner.offer.slots:
        return None
    taken = {gpu.id for attempt in occupying for gpu in attempt.gpus}
    free = [gpu for gpu in runner.offer.gpus if gpu.id not in taken]
    for queued in queue:
        assert queued.task
        wanted = len(runner.offer.gpus) if queued.task.gpus == "all" else queued.task.gpus
        fits = wanted <= len(free) and suits(runner, queued)
        if fits and not _is_for_another(runner, queued, fleet, now):
            return queued, free[:wanted]
    return None


def _is_for_another(runner: Runner, queued: Queued, fleet: Sequence[Runner], now: float) -> bool:
    """After a machine's fault, other machines get the first chance at the job."""
    if queued.avoid_runner != runner.name or now - queued.created_at > AVOID_SECONDS:
        return False
    online = [other for other in fleet if (other.seen_at or 0) > now - ONLINE_SECONDS]
    return any(other.id != runner.id and suits(other, queued) for other in online)
