"""Finds workflows, and the files of the repository that they name."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from bot.importer.workflow import Workflow, read_workflow
from bot.pipeline.load import MAX_PIPELINE_BYTES

_WORKFLOWS = Path(".github/workflows")
_FILE_NAME = re.compile(r"(?<![\w./-])[\w./-]{1,200}\.(?:json|ya?ml|py|sh|js)\b")


def workflow_files(folder: Path) -> list[str]:
    """Of a repository's root, its `.github`, or a folder of workflows."""
    inner = (each for each in (folder / _WORKFLOWS, folder / _WORKFLOWS.name) if each.is_dir())
    files = next(inner, folder).glob("*")
    return sorted(str(file) for file in files if file.suffix in (".yml", ".yaml"))


def checked_in(workflow: Workflow, path: str) -> Path | None:
    """A file of the workflow's repository. No path or link leads out of that."""
    folder = Path(workflow.file).parent
    in_place = folder.resolve().parts[-2:] == _WORKFLOWS.parts
    root = folder
    if in_place:
        root = folder.parent.parent if folder.parts[-2:] == _WORKFLOWS.parts else folder / "../.."
    # Workflows that were copied elsewhere lie side by side.
    file = root / (path if in_place else path.removeprefix("./").removeprefix(f"{_WORKFLOWS}/"))
    with suppress(OSError, ValueError, RuntimeError):
        if file.resolve().is_relative_to(root.resolve()) and file.is_file():
            return file
    return None


def read(file: Path) -> bytes:
    with suppress(OSError), file.open("rb") as stream:
        return stream.read(MAX_PIPELINE_BYTES + 1)
    return b""


def named_files(workflow: Workflow, text: str) -> Iterator[tuple[Path, str]]:
    """The scripts and data files that the text names, each with its content."""
    for name in dict.fromkeys(_FILE_NAME.findall(text)):
        # A leading slash is what is left of `$GITHUB_WORKSPACE/`.
        if file := checked_in(workflow, name.removeprefix("GITHUB_WORKSPACE").lstrip("/")):
            yield file, read(file).decode("utf-8-sig", "replace")


class Workflows:
    """The workflows that were named, and those that they call, each read once."""

    def __init__(self, named: Iterable[Workflow]) -> None:
        self.by_file = {Path(workflow.file).resolve(): workflow for workflow in named}
        self.named = list(self.by_file.values())

    def called(self, caller: Workflow, uses: str) -> Workflow | None:
        """Another repository's workflow is known only if a copy of it was named."""
        if uses.startswith(("./", "$/")) and (file := checked_in(caller, uses[2:])):
            if file.resolve() not in self.by_file:
                self.by_file[file.resolve()] = read_workflow(str(file), read(file))
            return self.by_file[file.resolve()]
        name = Path(uses.partition("@")[0]).name
        copies = (
            each
            for each in self.named
            if Path(each.file).name == name and "workflow_call" in each.keys["on"]
        )
        return next((each for each in copies if each is not caller), None)
