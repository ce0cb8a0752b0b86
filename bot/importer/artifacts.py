"""Converts the artifact actions. Flopgate restores files where they were, before the first step."""

import posixpath
import re
import shlex
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import takewhile

from bot.importer.checkout import workspace_paths
from bot.importer.draft import Job, Step, needs_first
from bot.importer.trees import names_in
from bot.importer.workflow import Keys
from bot.pipeline.expressions.parser import OPEN

_UPLOAD, _DOWNLOAD = "actions/upload-artifact", "actions/download-artifact"
_HOLDS_ON_SUCCESS = re.compile(r"(\$\{\{)?\s*(always\(\)|success\(\)|!\s*cancelled\(\))\s*(\}\})?")
_WILDCARD = re.compile(r"[*?\[]")

_SET_ASIDE = """\
mkdir {aside}
if [ -d {root} ]; then cp -a {root}/. {aside}; else cp -a {root} {aside}; fi
"""
_PUT_IN_PLACE = """\
mkdir -p {target}
cp -a {aside}/. {target}
"""


@dataclass(frozen=True)
class _Upload:
    job: Job
    name: str
    paths: list[str]

    @property
    def root(self) -> str:
        """The file or folder that Actions takes the artifact's contents from."""
        fixed = [
            "/".join(takewhile(lambda part: not _WILDCARD.search(part), path.split("/")))
            for path in self.paths
            if not path.startswith("!")
        ]
        return posixpath.commonpath(fixed) or "."


def convert_artifacts(jobs: list[Job]) -> None:
    """What is not converted here stays an action, and is marked as one."""
    before: dict[str, list[_Upload]] = {}
    for job in needs_first(jobs):
        available = [upload for need in job.needs for upload in before[need]]
        available = list({id(upload): upload for upload in available}.values())
        for step in [step for step in job.steps if step.action == _DOWNLOAD]:
            _download(job, step, available)
        own = [_upload(job, step) for step in list(job.steps) if step.action == _UPLOAD]
        before[job.id] = [*available, *filter(None, own)]


def _upload(job: Job, step: Step) -> _Upload | None:
    paths = workspace_paths(job, step)
    if all(p.startswith("!") for p in paths) or any(p.startswith(("/", "~", "..")) for p in paths):
        job.mark_step(step, "An artifact must lie in the workspace. Copy its files there.")
        return None
    if not _HOLDS_ON_SUCCESS.fullmatch(str(step.keys.get("if", "success()")).strip()):
        job.mark_step(step, "`artifacts` are kept whenever the job passes, and only then.")
        return None
    if "if" in step.keys:
        job.workflow.note(step.line, "These files are now kept only if the job passes.")
    artifacts = job.keys.setdefault("artifacts", {"paths": []})
    artifacts["paths"] += [path for path in paths if path not in artifacts["paths"]]
    if re.fullmatch(r"[1-9][0-9]{0,2}", days := str(step.arguments.get("retention-days"))):
        artifacts["retention-days"] = max(int(days), artifacts.get("retention-days", 0))
    job.steps.remove(step)
    return _Upload(job, str(step.arguments.get("name", "artifact")), paths)


def _download(job: Job, step: Step, available: list[_Upload]) -> None:
    targets = _targets(job, step, available)
    if obstacle := _obstacle(step, targets):
        job.mark_step(step, obstacle)
        return
    position = job.steps.index(step)
    earlier = "\n".join(str(other.keys.get("run", "")) for other in job.steps[:position])
    set_aside, put_in_place = "", ""
    for number, (upload, target) in enumerate(targets, start=1):
        if upload.job.id not in job.needs:
            job.needs = [*job.needs, upload.job.id]
        # An earlier step may clear the folder, expecting the files to come after it.
        if upload.root != target or (target != "." and posixpath.basename(target) in earlier):
            aside = f'"$RUNNER_TEMP/artifact-{step.line}-{number}"'
            set_aside += _SET_ASIDE.format(aside=aside, root=shlex.quote(f"./{upload.root}"))
            put_in_place += _PUT_IN_PLACE.format(aside=aside, target=shlex.quote(target))
    if not set_aside:
        job.steps.remove(step)
        return
    own: Keys = {key: step.keys[key] for key in ("id", "if") if key in step.keys}
    name = step.keys.get("name", "Put the artifacts in place")
    job.steps[position] = job.script(name, put_in_place, step.line, own)
    job.steps.insert(0, job.script("Set the artifacts aside", set_aside, step.line))


def _targets(job: Job, step: Step, available: list[_Upload]) -> list[tuple[_Upload, str]]:
    """Each artifact that the step downloads, with the folder that it goes to."""
    given = step.arguments
    folder = next(iter(workspace_paths(job, step)), ".")
    if "name" in given:
        return [(upload, folder) for upload in available if upload.name == str(given["name"])]
    merged = given.get("merge-multiple") in (True, "true")
    return [
        (upload, folder if merged else posixpath.normpath(f"{folder}/{upload.name}"))
        for upload in available
        if fnmatchcase(upload.name, str(given.get("pattern", "*")))
    ]


def _obstacle(step: Step, targets: list[tuple[_Upload, str]]) -> str | None:
    if not targets or step.arguments.keys() & {"run-id", "repository", "artifact-ids"}:
        return "No job that this one needs keeps this artifact. Give one of them `artifacts`."
    for upload, target in targets:
        by_leg = any(path[0] == "matrix" for path in names_in(upload.name))
        if by_leg and not step.arguments.get("merge-multiple"):
            return "A job gets the artifacts of all legs. Give each leg a folder of its own."
        is_movable = upload.root != "." and OPEN not in upload.root + target and target[0] != "~"
        if upload.root != target and not is_movable:
            return "Artifacts are restored where they were made. Move them in a script."
    return None
