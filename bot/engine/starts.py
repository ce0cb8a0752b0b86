"""Makes the subjects that are no pull requests, whether a webhook or the sweep found them."""

import re

from bot.model import Event, Origin
from bot.store.database import Transaction

_MERGE_GROUP = re.compile(r"gh-readonly-queue/(?P<base>.+)/pr-\d+-[0-9a-f]+")


def merge_group_base(branch: str) -> str | None:
    found = _MERGE_GROUP.fullmatch(branch)
    return found["base"] if found else None


async def branch_moved(tx: Transaction, repository_id: int, origin: Origin, now: float) -> None:
    base = origin.base_branch or merge_group_base(origin.branch)
    event = Event.MERGE_GROUP if base else Event.PUSH
    origin = origin.model_copy(update={"base_branch": base})
    key = f"{origin.branch}@{origin.sha}"
    if await tx.subjects.start(repository_id, event, key, origin, now):
        return
    # The branch may have come back to a commit whose run was cancelled when it left.
    subject_id = await tx.subjects.find(repository_id, event, key)
    assert subject_id
    await tx.subjects.wake(subject_id, now)


async def branch_gone(tx: Transaction, repository_id: int, branch: str, now: float) -> None:
    await tx.subjects.wake_unfinished(repository_id, Event.MERGE_GROUP, branch, now)
