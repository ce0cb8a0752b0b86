"""A job's log, annotations and summary, with secrets masked."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from pydantic import Field

from bot.protocol import Annotation
from bot.runner.job.env_files import MAX_FILE_BYTES
from bot.runner.logs.masking import MaskedStream, Masker
from bot.runner.logs.terminal import INVISIBLE, LogTail
from bot.runner.logs.timing import LogTimer
from bot.runner.logs.workflow_commands import CommandReader, WorkflowCommand, parse_command

MAX_ANNOTATIONS = 50
MAX_MESSAGE_CHARS = 4000
MAX_TITLE_CHARS = 255
MAX_SUMMARY_CHARS = 60_000
_LONGEST_HELD_LINE = 2**16

Level = Literal["notice", "warning", "failure"]
_LEVELS: dict[str, Level] = {"notice": "notice", "warning": "warning", "error": "failure"}
_DISABLED = {"set-env": "GITHUB_ENV", "add-path": "GITHUB_PATH"}


class StepAnnotation(Annotation):
    folder: str = Field(default="", exclude=True)
    """Where the step started, which its `path` may be relative to."""


class JobLog:
    def __init__(
        self, write: Callable[[bytes], None], masker: Masker, timer: LogTimer | None = None
    ) -> None:
        self.masker = masker
        self.timer = timer or LogTimer()
        self.annotations: list[StepAnnotation] = []
        self.summary = ""
        self._write = write
        self._at_line_start = True

    def for_baseline(self) -> "JobLog":
        """The same log, but annotations and a summary that are not the job's."""
        return JobLog(self._write, self.masker, self.timer)

    def write_masked(self, text: str) -> None:
        if text:
            self._at_line_start = text.endswith("\n")
            self._write(data := text.encode(errors="replace"))
            self.timer.wrote(len(data))

    def end_line(self) -> None:
        if not self._at_line_start:
            self.write_masked("\n")

    def info(self, line: str) -> None:
        self.end_line()
        self.write_masked(self.masker.mask(line) + "\n")

    def heading(self, title: str) -> None:
        self.info(f"==> {title}")

    @contextmanager
    def step(self, title: str, is_excused: Callable[[], bool] = bool) -> Iterator[None]:
        """Writes the heading, and times what follows it. An exception fails the step."""
        self.end_line()
        with self.timer.step(self._plain(title, MAX_TITLE_CHARS), is_excused):
            self.heading(title)
            yield

    def report(self, level: Literal["notice", "warning"], message: str) -> None:
        """Writes a message of the runner's own to the log, and as an annotation."""
        self.info(f"{level.capitalize()}: {message}")
        self.annotate(level, message, {})

    def annotate(
        self, level: Level, message: str, properties: dict[str, str], folder: str = ""
    ) -> None:
        line = properties.get("line", "")
        annotation = StepAnnotation(
            folder=folder,
            level=level,
            message=self._plain(message, MAX_MESSAGE_CHARS),
            title=self._plain(properties.get("title", ""), MAX_TITLE_CHARS) or None,
            path=self._plain(properties.get("file", ""), MAX_MESSAGE_CHARS) or None,
            line=int(line) if re.fullmatch(r"[1-9][0-9]{0,8}", line) else None,
        )
        self.annotations.append(annotation)
        if len(self.annotations) > MAX_ANNOTATIONS:
            # A flood of warnings must not push out the one error.
            lesser = [n for n, each in enumerate(self.annotations) if each.level != "failure"]
            del self.annotations[lesser[-1] if lesser else -1]

    def add_summary(self, markdown: str) -> None:
        if not markdown.strip() or len(self.summary) > MAX_SUMMARY_CHARS:
            return
        self.summary += self.masker.mask(markdown).rstrip("\n") + "\n"
        if len(self.summary) > MAX_SUMMARY_CHARS:
            self.summary = self.summary[:MAX_SUMMARY_CHARS] + "\n\n(The summary was cut here.)\n"

    def _plain(self, text: str, limit: int) -> str:
        # Masked before it is shortened: half a secret would no longer be recognised.
        return self.masker.mask(INVISIBLE.sub("", text))[:limit]


class StepOutput:
    """Turns one step's bytes into log text, and executes the workflow commands among them.

    With a `label`, for a step that runs beside another, it writes whole lines that start with it.
    """

    def __init__(self, job_log: JobLog, folder: str = "", label: str = "") -> None:
        self.outputs: dict[str, str] = {}
        self.problem: str | None = None
        """Why a command was refused. It fails the step, since later ones may count on it."""
        self._job_log = job_log
        self._folder = folder
        self._label, self._open_line = label, ""
        self._output_chars = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._reader = CommandReader()
        self._stream = MaskedStream(job_log.masker)
        self._paused_until: str | None = None
        self._tail = LogTail()

    def feed(self, data: bytes, final: bool = False) -> None:
        for item in self._reader.feed(self._decoder.decode(data, final), final):
            self._show(self._stream.feed(item if isinstance(item, str) else self._execute(item)))
        if final:
            self._show(self._stream.feed("", final=True), final=True)
            self._job_log.end_line()

    def tail(self) -> str:
        return self._tail.text()

    def _show(self, text: str, final: bool = False) -> None:
        if text:
            self._tail.feed(text)
        self._job_log.write_masked(self._labelled(text, final) if self._label else text)

    def _labelled(self, text: str, final: bool) -> str:
        *lines, self._open_line = (self._open_line + text).split("\n")
        if len(self._open_line) > (0 if final else _LONGEST_HELD_LINE):
            lines, self._open_line = [*lines, self._open_line], ""
        return "".join(f"[{self._label}] {line}\n" for line in lines)

    def _execute(self, command: WorkflowCommand) -> str:
        """Returns what stands for the command in the log."""
        if self._paused_until is not None:
            if command.name != self._paused_until:
                return command.line
            self._paused_until = None
        elif command.name == "stop-commands":
            self._paused_until = command.data.lower()
        elif command.name == "add-mask":
            self._job_log.masker.add(command.data)
        elif command.name == "set-output":
            self._set_output(command)
        elif file := _DISABLED.get(command.name):
            self.problem = f"::{command.name} is turned off, as in Actions. Write to ${file}."
        elif command.name in _LEVELS:
            return self._annotate(command)
        elif command.name != "debug":
            return command.line
        return ""

    def _set_output(self, command: WorkflowCommand) -> None:
        self._output_chars += len(command.line)
        if self._output_chars > MAX_FILE_BYTES:
            self.problem = f"::set-output is given more than {MAX_FILE_BYTES // 2**20} MiB."
        elif name := command.properties.get("name"):
            self.outputs[name] = command.data
        else:
            self.problem = "::set-output has no name. Write ::set-output name=NAME::VALUE."

    def _annotate(self, command: WorkflowCommand) -> str:
        # Parsing would split a secret at a comma, or unescape it beyond recognition.
        masked = parse_command(self._job_log.masker.mask(command.line))
        if isinstance(masked, str):
            return masked
        self._job_log.annotate(_LEVELS[command.name], masked.data, masked.properties, self._folder)
        return f"{command.name.capitalize()}: {masked.data}\n"
