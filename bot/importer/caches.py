"""Converts `actions/cache`, into `cache` or, where that is restored too early, into scripts."""

import re

from bot.importer.checkout import MOVE_NAME, workspace_paths
from bot.importer.draft import Job, Step
from bot.importer.trees import names_in
from bot.importer.workflow import Keys

_BOTH, _RESTORE, _SAVE = "actions/cache", "actions/cache/restore", "actions/cache/save"
CACHE_ACTIONS = (_BOTH, _RESTORE, _SAVE)

_OUTSIDE = re.compile(r"!?([/~]|\.\.|\$\{\{\s*runner\.)")
_SHELL_WORD = re.compile(r"[\w.*][\w.*/-]*")
_STEP_KEYS = ("id", "if", "continue-on-error", "timeout-minutes")

_REPORT_HIT = 'echo "cache-hit=$FLOPGATE_CACHE_HIT" >>"$GITHUB_OUTPUT"'
_ENTRY = """\
entry="$RUNNER_TOOL_CACHE/cache-$(echo "$CACHE_KEY {paths}" | sha256sum | cut -c-32).tar"
"""
_UNPACK = """\
echo "cache-primary-key=$CACHE_KEY" >>"$GITHUB_OUTPUT"
if [ -f "$entry" ]; then
  touch "$entry"
  tar -xf "$entry"
  echo cache-hit=true >>"$GITHUB_OUTPUT"
fi
"""
_PACK = """\
find "$RUNNER_TOOL_CACHE" -maxdepth 1 -name 'cache-*.tar*' -mtime +7 -delete
if [ ! -f "$entry" ]; then
  tar -cf "$entry.new" {paths} && mv "$entry.new" "$entry" || echo "::warning::No cache saved."
fi
"""


def convert_cache(job: Job, step: Step) -> None:
    given = step.arguments
    paths = workspace_paths(job, step)
    if not paths or not given.get("key") or any(map(_OUTSIDE.match, paths)):
        job.mark_step(
            step,
            "A cache needs a `key` and paths inside the workspace. "
            "Point the tool at a folder there, or at `$RUNNER_TOOL_CACHE`.",
        )
    elif any(given.get(key) in (True, "true") for key in ("fail-on-cache-miss", "lookup-only")):
        job.mark_step(step, "A cache can only save time. Pass files on with `artifacts`.")
    elif step.action == _SAVE and _is_declared(job, paths):
        job.steps.remove(step)
    elif _is_known_at_the_start(job, step):
        _declare(job, step, paths)
    elif all(map(_SHELL_WORD.fullmatch, paths)):
        _script(job, step, " ".join(paths))
    else:
        job.mark_step(step, "`cache` is restored before the first step, with no condition.")
    if "restore-keys" in given:
        job.workflow.note(step.line, "`restore-keys` is left out: only the exact key is restored.")


def _is_declared(job: Job, paths: list[str]) -> bool:
    return any(cache["path"] == paths for cache in job.keys.get("cache", []))


def _is_known_at_the_start(job: Job, step: Step) -> bool:
    declared = {("env", name.lower()) for name in job.variables}
    read = names_in(step.arguments) - declared
    hashes_moved_files = "hashfiles" in str(step.arguments["key"]).lower() and any(
        other.keys.get("name") == MOVE_NAME for other in job.steps
    )
    depends_on_steps = any(path[0] in ("steps", "env") for path in read)
    return "if" not in step.keys and not depends_on_steps and not hashes_moved_files


def _declare(job: Job, step: Step, paths: list[str]) -> None:
    job.keys.setdefault("cache", []).append({"path": paths, "key": step.arguments["key"]})
    step_id = str(step.keys.get("id"))
    read = names_in([job.keys, *(other.keys for other in job.steps)])
    if any(path[:2] == ("steps", step_id.lower()) for path in read):
        report = job.script("Was the cache restored?", _REPORT_HIT, step.line, {"id": step_id})
        job.steps[job.steps.index(step)] = report
    else:
        job.steps.remove(step)


def _script(job: Job, step: Step, paths: str) -> None:
    def scripted(name: str, body: str, keys: Keys) -> Step:
        keys["env"] = {"CACHE_KEY": step.arguments["key"]}
        return job.script(name, (_ENTRY + body).format(paths=paths), step.line, keys)

    name, body = ("Save", _PACK) if step.action == _SAVE else ("Restore", _UNPACK)
    own = {key: step.keys[key] for key in _STEP_KEYS if key in step.keys}
    if step.action == _BOTH:
        # What is saved at the end goes under the key as it was when it was looked up.
        own.setdefault("id", f"cache-{step.line}")
        key = f"steps.{own['id']}.outputs.cache-primary-key"
        save = scripted("Save the cache", _PACK, {"if": key})
        save.keys["env"] = {"CACHE_KEY": f"${{{{ {key} }}}}"}
        job.steps.append(save)
    job.steps[job.steps.index(step)] = scripted(step.keys.get("name", f"{name} a cache"), body, own)
    job.workflow.note(
        step.line,
        "This cache depends on earlier steps, so a script keeps it in `$RUNNER_TOOL_CACHE`, "
        "on each machine by itself.",
    )
