"""Converts `actions/checkout`: a job starts with its commit checked out."""

import posixpath
import re
import shlex

from pydantic import JsonValue

from bot.importer.draft import Job, Step
from bot.importer.trees import names_in
from bot.pipeline.expressions import ExpressionError, Scope, render
from bot.pipeline.expressions.parser import OPEN

_WORKSPACE = re.compile(r"^(!?)\$\{\{\s*github\.workspace\s*\}\}/?")
_VARIABLE = re.compile(r"\$\{\{\s*env\.(\w+)\s*\}\}")

# Expressions are tried on a pull request in which every name for the commit under test is `_OWN`.
_OWN = "<own>"
_GITHUB: JsonValue = {
    **dict.fromkeys(("sha", "ref", "ref_name", "head_ref", "repository"), _OWN),
    "event_name": "pull_request",
    "base_ref": "<base>",
    "event": {
        "number": _OWN,
        "pull_request": {
            "number": _OWN,
            "merge_commit_sha": _OWN,
            "head": {"sha": _OWN, "ref": _OWN, "repo": {"full_name": _OWN}},
            "base": {"sha": "<base>", "ref": "<base>", "repo": {"full_name": _OWN}},
        },
    },
}
_OWN_NAMES = (_OWN, f"refs/pull/{_OWN}/head", f"refs/pull/{_OWN}/merge")

# Only what git tracks moves, since caches and artifacts have been restored beside it. It goes by
# way of a new folder, since the repository may have one with the target's name.
_MOVE = """\
aside=$(mktemp -d .checkout.XXXXXX)
git ls-tree -z --name-only HEAD >"$RUNNER_TEMP/tracked"
xargs -0 mv -t "$aside" -- .git <"$RUNNER_TEMP/tracked"
mkdir -p {folder}
cp -al "$aside/." {folder}
rm -rf "$aside"
"""
MOVE_NAME = "Move the checkout"


def workspace_paths(job: Job, step: Step) -> list[str]:
    """An action's `path`, one a line, as seen from the workspace."""
    written = str(step.arguments.get("path") or "")
    # A variable often holds an absolute path.
    written = _VARIABLE.sub(lambda found: str(job.variables.get(found[1], found[0])), written)
    lines = (line.strip() for line in written.splitlines())
    return [posixpath.normpath(_WORKSPACE.sub(r"\1", line)) for line in lines if line]


def convert_checkout(job: Job, step: Step, *, is_first: bool) -> None:
    given = step.arguments
    folder = next(iter(workspace_paths(job, step)), ".")
    if not is_first or not all(_is_own(job, given.get(key)) for key in ("repository", "ref")):
        reason = "A job has one checkout, of the commit under test. Clone any other in a script."
        job.mark_step(step, reason)
    elif given.get("lfs") not in (None, False, "false"):
        job.mark_step(step, "The checkout does not fetch LFS files. Run `git lfs pull`.")
    elif OPEN in folder or folder.startswith(("/", "..", "~")):
        job.mark_step(step, "The checkout's `path` must be a plain folder in the workspace.")
    else:
        _take_options(job, step)
        position = job.steps.index(step)
        move = job.script(MOVE_NAME, _MOVE.format(folder=shlex.quote(f"./{folder}")), step.line)
        job.steps[position : position + 1] = [] if folder == "." else [move]


def _take_options(job: Job, step: Step) -> None:
    given = {key: step.arguments.get(key) for key in ("fetch-depth", "submodules")}
    unquoted = {"true": True, "false": False}
    options = {k: unquoted.get(str(v), v) for k, v in given.items() if v is not None}
    if options:
        job.keys["checkout"] = options
    if any(path[0] == "inputs" for path in names_in(step.arguments.get("ref"))):
        job.workflow.note(
            step.line, "An input no longer picks the commit: give the ref to `flopgate start`."
        )


def _is_own(job: Job, written: object) -> bool:
    roots = {path[0] for path in names_in(written)}
    if not roots <= {"github", "env", "inputs"}:
        return False
    used = {path[1] for path in names_in(written) if path[0] == "env" and path[1:]}
    try:
        env: JsonValue = {
            name: render(str(text), Scope({"github": _GITHUB}))
            for name, text in job.variables.items()
            if name.lower() in used
        }
        value = render(str(written or ""), Scope({"github": _GITHUB, "env": env}))
    except ExpressionError:
        return False
    return value in _OWN_NAMES or (not value and roots <= {"inputs"})
