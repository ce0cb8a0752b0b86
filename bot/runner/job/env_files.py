"""A step's script, and its environment files such as GITHUB_ENV and GITHUB_OUTPUT."""

import re
import shlex
import uuid
from collections.abc import Sequence

from bot.runner import files
from bot.runner.errors import JobError
from bot.runner.executors.base import JobFolders
from bot.runner.logs.workflow_commands import parse_assignments

MAX_FILE_BYTES = 2**20

_ENV_FILES = ("GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STEP_SUMMARY")
_BASH_OR_SH = 'command -v bash >/dev/null && exec bash {} "$@"; exec /bin/sh -e "$@"'
_PIPEFAIL_SHELL = shlex.join(["/bin/sh", "-c", _BASH_OR_SH.format("-eo pipefail"), "sh", "{0}"])
_ANY_BASH = re.compile(r"(^|[ /])bash( +(-\S+|pipefail|\{0\}))*$")
_SHELLS = {
    "": shlex.join(["/bin/sh", "-c", _BASH_OR_SH.format("-e"), "sh", "{0}"]),
    "bash": "bash --noprofile --norc -eo pipefail {0}",
    "sh": "sh -e {0}",
    "python": "python {0}",
}


def strictly(shell: str, script: str) -> tuple[str, str]:
    """The shell and the script, changed so that bash fails wherever a command of it does."""
    if _ANY_BASH.search(shell):
        return shell, f"set -eo pipefail; {script}"
    return shell or _PIPEFAIL_SHELL, script


class StepFiles:
    def __init__(self, actual: JobFolders, seen: JobFolders) -> None:
        self._folder = actual.steps
        self._seen = seen.steps
        # Unpredictable, so that an earlier step cannot leave a link in a later one's place.
        self._prefix = uuid.uuid4().hex[:12]
        self.variables = {name: self.write(name, "") for name in _ENV_FILES}

    def write(self, name: str, text: str) -> str:
        """Returns the path under which the step finds the new file."""
        files.create_shared(self._folder / f"{self._prefix}-{name}", text)
        return str(self._seen / f"{self._prefix}-{name}")

    def command(self, shell: str, script: str, arguments: Sequence[str]) -> list[str]:
        template = _SHELLS.get(shell, shell)
        try:
            words = shlex.split(template if "{0}" in template else template + " {0}")
        except ValueError as error:
            raise JobError(f"The shell {shell!r} cannot be read: {error}.") from error
        path = self.write("script.py" if shell == "python" else "script", script)
        return [*(word.replace("{0}", path) for word in words), *arguments]

    def read(self, name: str, limit: int = MAX_FILE_BYTES) -> str:
        try:
            data = files.read_inside(self._folder, f"{self._prefix}-{name}", limit)
        except JobError as error:
            raise JobError(error.reason.removeprefix(f"{self._prefix}-")) from error
        return data.decode("utf-8-sig", errors="replace")

    def assignments(self, name: str) -> dict[str, str]:
        try:
            return parse_assignments(self.read(name))
        except ValueError as error:
            raise JobError(f"{name} cannot be read: {error}.") from error
