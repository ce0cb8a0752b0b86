"""A job's key: what its attempts, overrides and history belong to, whatever it is called.

It is the job's id, a tab, and a digest of the matrix values and inputs that set the leg apart.
A shard's key ends in its place, as in `/2/4`.
No name holds a tab, so a key is never taken for the name under which an older row is stored.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from pydantic import JsonValue

from bot.model import Attempt, Inputs, JobRef
from bot.policy.jobs.needs import digest
from bot.protocol import Purpose, Shard


def leg_key(job_id: str, matrix: Mapping[str, JsonValue], inputs: Inputs) -> str:
    return f"{job_id}\t{digest([matrix, inputs]) if matrix or inputs else ''}"


def shard_key(key: str, shard: Shard) -> str:
    return f"{key}/{shard.number}/{shard.count}"


def unsharded_key(key: str) -> str:
    """The key of a shard's leg."""
    return key.partition("/")[0]


def shard_count(key: str) -> int:
    return int(key.rpartition("/")[2]) if "/" in key else 1


def uncounted_key(key: str, purpose: str) -> str:
    """For a leg's baseline build, or a run of some of its tests."""
    return f"{key}\t{purpose}"


def counted_key(key: str) -> str:
    return "\t".join(key.split("\t")[:2])


def job_id_of(attempt: Attempt) -> str | None:
    if attempt.job_key:
        return attempt.job_key.partition("\t")[0]
    github = attempt.task and attempt.task.contexts.get("github")
    return str(github["job"]) if isinstance(github, dict) else None


def is_counted(attempt: Attempt) -> bool:
    if attempt.job_key:
        return attempt.job_key == counted_key(attempt.job_key)
    return bool(attempt.task and attempt.task.purpose is Purpose.VERDICT)


class AttemptHistory:
    """Attempts by job, oldest first."""

    def __init__(self, attempts: Iterable[Attempt]) -> None:
        self._by_key: dict[str, list[Attempt]] = defaultdict(list)
        for attempt in attempts:
            self._by_key[attempt.job_key or attempt.job].append(attempt)

    def of(self, job: JobRef) -> list[Attempt]:
        keyed = self._by_key.get(job.key, [])
        job_id, tab, _ = job.key.partition("\t")
        named = self._by_key.get(job.name, []) if tab else []
        return [attempt for attempt in named if job_id_of(attempt) in (job_id, None)] + keyed
