"""The runner's token. One that is kept in a file can be replaced while jobs run."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import structlog

from bot.runner.errors import RunnerError

T = TypeVar("T")

log = structlog.get_logger()


class RunnerToken:
    def __init__(self, source: str | Path) -> None:
        self._file = source if isinstance(source, Path) else None
        self._refused: set[str] = set()
        self.value = _read(source) if isinstance(source, Path) else source

    async def use(self, request: Callable[[str], Awaitable[T]]) -> T:
        """Makes a request that raises RunnerError if its token is refused.

        A new token is kept only once the server has taken it, so a wrong one stops no job.
        """
        while True:
            tried = self._untried() or self.value
            try:
                answer = await request(tried)
            except RunnerError:
                self._refused.add(tried)
                if self.value in self._refused and not self._untried():
                    raise
                if tried != self.value:
                    log.warning("The server refuses the new token", file=str(self._file))
            else:
                if tried != self.value:
                    log.info("Using the new token", file=str(self._file))
                self.value = tried
                return answer

    def _untried(self) -> str | None:
        with suppress(RunnerError):  # Somebody may be writing the file.
            if self._file and (found := _read(self._file)) not in {self.value, *self._refused}:
                return found
        return None


def _read(file: Path) -> str:
    try:
        token = file.read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise RunnerError(f"The token's file cannot be read: {error.strerror}.") from error
    if not re.fullmatch(r"[\w-]+", token, re.ASCII):
        raise RunnerError(f"{file} must hold the runner's token, and nothing else.")
    return token
