"""Drops jobs that only sum up the results of others, which the one check does already."""

import re

from bot.importer.draft import Job, Step, needs_first
from bot.importer.trees import names_in
from bot.pipeline.wording import quoted

_ACTIONS = ("re-actors/alls-green",)
_PLAIN_KEYS = {
    *("name", "if", "runs-on", "strategy", "env"),
    *("timeout-minutes", "permissions", "continue-on-error"),
}

_EXPRESSION = re.compile(r"\$\{\{.{0,1000}?\}\}", re.DOTALL)
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)")
_TEXT = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*""", re.DOTALL)
_HARMLESS = re.compile(r"\[\[[^\n]*?\]\]|(?<==)\([^()]*\)|>&2|<<<")
_INERT_COMMAND = re.compile(
    r"\s*((if|then|else|elif|do|!|\{)(\s+|$))*"
    r"((echo|printf|exit|test|\[|jq|true|false|set|for|fi|done|\})(\s[^<>()]*)?|\w+=\S*)?\s*"
)
_MAX_SCRIPT_CHARACTERS = 10_000


def drop_fan_ins(jobs: list[Job]) -> None:
    for job in reversed(needs_first(jobs)):
        if _only_aggregates(job) and not any(job.id in other.needs for other in jobs):
            jobs.remove(job)
            job.note(
                f"The job {quoted(job.id)} only reports on other jobs, so it is dropped. "
                "In branch protection, require the check `flopgate`."
            )


def _only_aggregates(job: Job) -> bool:
    if not job.needs or not job.keys.keys() <= _PLAIN_KEYS or not all(map(_is_inert, job.steps)):
        return False
    in_steps = names_in([job.keys.get("env"), *(step.keys for step in job.steps)])
    if any(path[0] not in ("needs", "matrix") or "outputs" in path for path in in_steps):
        return False
    looks_at_results = any(path[0] == "needs" for path in in_steps)
    fails_with_them = re.search(r"failure\(\)|\.result", str(job.keys.get("if"))) and all(
        re.search(r"\bexit\b", str(step.keys.get("run"))) for step in job.steps
    )
    return looks_at_results or bool(fails_with_them)


def _is_inert(step: Step) -> bool:
    if step.action:
        return step.action in _ACTIONS
    script = str(step.keys.get("run"))
    if step.keys.get("shell", "sh") not in ("sh", "bash") or len(script) > _MAX_SCRIPT_CHARACTERS:
        return False
    script = _EXPRESSION.sub("_", script)
    substitutions = _SUBSTITUTION.findall(script)
    script = _SUBSTITUTION.sub("_", script)
    return all(map(_only_prints_and_exits, [script, *substitutions]))


def _only_prints_and_exits(script: str) -> bool:
    """Errs towards no: a job that is kept by mistake costs little."""
    if "`" in script or "$(" in script:
        return False
    # Quoted text becomes `-`, which is no inert command.
    bare = _TEXT.sub(lambda text: "" if text[0].startswith("#") else "-", script)
    bare = _HARMLESS.sub(lambda part: "true" if part[0].startswith("[[") else "", bare)
    return all(_INERT_COMMAND.fullmatch(command) for command in re.split(r"[;|&\n]", bare))
