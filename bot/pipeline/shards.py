"""How many shards a leg has, and what they are called."""

import math
import re

from bot.pipeline.job import Job

SHARDS_WITHOUT_TIMES = 4
"""What `count: auto` means until the default branch has given times."""

_IN_A_NAME = re.compile(r", shard \d+/\d+")


def fewest_shards(job: Job) -> int:
    return job.shards.count if job.shards and job.shards.count != "auto" else 1


def auto_count(minutes: float, seconds: float, longest: float) -> int:
    """No shard is quicker than the longest test, so more of them would only cost more set-up."""
    return max(1, math.ceil(seconds / max(60 * minutes, longest)))


def shard_names(leg: str, count: int) -> list[str]:
    return [f"{leg}, shard {n}/{count}" for n in range(1, count + 1)] if count > 1 else [leg]


def without_shard(name: str) -> str:
    """The name that all shards of a leg share."""
    return _IN_A_NAME.sub("", name)
