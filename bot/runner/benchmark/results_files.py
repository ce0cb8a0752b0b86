"""The files that a benchmark's command writes: read after each run, and cleared before the next."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath

from bot import results
from bot.pipeline.spec import BenchmarkSpec
from bot.results import Measurement
from bot.runner import files
from bot.runner.errors import JobError
from bot.runner.job.environment import JobEnvironment

MAX_RESULT_FILES = 200


@dataclass(frozen=True)
class ResultsFiles:
    """Those of one side. Its methods block."""

    benchmark: BenchmarkSpec
    job_env: JobEnvironment

    def names(self) -> list[str]:
        return files.select(self.job_env.workspace, self._patterns())

    def measurements(self, needs_every_file: bool) -> list[Measurement]:
        patterns, names = self._patterns(), self.names()
        required = [[each] for each in patterns if each[0] != "!"]
        for wanted in required if needs_every_file else [patterns]:
            if not names or not files.select(self.job_env.workspace, wanted):
                raise JobError(f"The benchmark wrote no {' or '.join(wanted)}.")
        # The file's name tells cases apart only where there can be several files.
        qualify = [*map(PurePosixPath, patterns)] != [PurePosixPath(names[0])]
        how, mask, found = self.benchmark.read, self.job_env.job_log.masker.mask, []
        for name, data in self.contents():
            try:
                found += results.read_measurements(data, name, how, qualify=qualify, mask=mask)
            except results.ResultsError as error:
                cause = str(error).rstrip(".")
                raise JobError(f"The benchmark's results cannot be read. {cause}.") from error
        return found

    def contents(self) -> Iterator[tuple[str, bytes]]:
        if len(names := self.names()) > MAX_RESULT_FILES:
            raise JobError(f"The benchmark wrote more than {MAX_RESULT_FILES} results files.")
        for name in names:
            yield name, files.read_inside(self.job_env.workspace, name, results.MAX_RESULTS_BYTES)

    def clear(self, begun: Mapping[str, bytes] = {}) -> None:
        """An old file must never be taken for the results of a run that wrote none.

        A process that waits may have a file open. Those in `begun` get that content back, in place.
        """
        for name in self.names():
            with self._folder_of(name) as folder:
                own_name = PurePosixPath(name).name
                if name in begun:
                    flags = os.O_WRONLY | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK
                    with os.fdopen(os.open(own_name, flags, dir_fd=folder), "wb") as file:
                        file.write(begun[name])
                else:
                    os.unlink(own_name, dir_fd=folder)

    def overlapped(self, begun: Mapping[str, bytes]) -> str | None:
        """A file in which a process did not go on from where `begun` ends."""
        for name, data in self.contents() if begun else ():
            start = begun.get(name, b"")
            if not data.startswith(start) or (name in begun and data[len(start) :][:1] == b"\0"):
                return name
        return None

    @contextmanager
    def _folder_of(self, name: str) -> Iterator[int]:
        try:
            with files.open_folder(self.job_env.workspace, str(PurePosixPath(name).parent)) as at:
                yield at
        except OSError as error:
            raise JobError(f"The old {name} cannot be deleted: {error.strerror}.") from error

    def _patterns(self) -> list[str]:
        patterns = self.job_env.variables.patterns(self.benchmark.results)
        if self.benchmark.results and all(each[0] == "!" for each in patterns):
            raise JobError("The benchmark's `results` name no file.")
        return patterns
