"""Trouble on demand, for the App alone: failed requests and reads that lag."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from bot.fake_github.errors import Refusal
from bot.fake_github.model import Json, PullRequest
from bot.fake_github.payloads.pulls import pull_json
from bot.fake_github.world import World


@dataclass
class Failure:
    method: str
    path: re.Pattern[str]
    refusal: Refusal
    times: int | None
    after_applying: bool


class Faults:
    def __init__(self, world: World) -> None:
        self._world = world
        self._failures: list[Failure] = []
        self._stale_reads: dict[PullRequest, list[Json]] = {}

    def fail(
        self,
        method: str,
        path: str,
        *,
        status: int = 502,
        times: int | None = 1,
        after_applying: bool = False,
        message: str = "Server Error",
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Fails the next requests whose path the regular expression is found in.

        With `after_applying` a request takes effect and only its answer is lost.
        `times=None` lasts until `clear`.
        """
        refusal = Refusal(status, message, headers=headers)
        self._failures.append(Failure(method, re.compile(path), refusal, times, after_applying))

    def lag(self, repository: str, number: int, *, reads: int = 1) -> None:
        """Has the next reads of a pull request show it as it is now."""
        pull = self._world.pull(repository, number)
        self._stale_reads[pull] = [pull_json(pull)] * reads

    def clear(self) -> None:
        self._failures.clear()
        self._stale_reads.clear()

    def take_failure(self, method: str, path: str) -> Failure | None:
        for failure in self._failures:
            if failure.times != 0 and failure.method == method and failure.path.search(path):
                if failure.times is not None:
                    failure.times -= 1
                return failure
        return None

    def take_stale_read(self, pull: PullRequest) -> Json | None:
        reads = self._stale_reads.get(pull)
        return reads.pop() if reads else None
