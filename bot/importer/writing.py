"""Writes the draft as YAML, laid out as a person would."""

import io
import re
import sys
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from bot.importer.draft import DraftJob
from bot.importer.workflow import Keys

_JOB_KEYS = (
    *("name", "gate", "needs", "if", "paths", "paths-ignore", "strategy", "runs-on", "gpus"),
    *("container", "checkout", "timeout-minutes", "continue-on-error", "env", "defaults"),
    *("cache", "steps", "outputs", "artifacts"),
)
_MAX_INLINE_CHARACTERS = 70
_STEP_INDENT = 6


def pipeline_keys(settings: Keys, jobs: list[DraftJob]) -> Keys:
    return settings | {"jobs": {job.id: _job_keys(job) for job in jobs}}


def _job_keys(job: DraftJob) -> Keys:
    keys = job.keys | {"steps": [step.keys for step in job.steps]}
    if job.needs:
        keys["needs"] = job.needs
    return {key: keys[key] for key in _JOB_KEYS if key in keys} | keys


def pipeline_text(settings: Keys, jobs: list[DraftJob]) -> str:
    sections = [yaml_text({key: value}) for key, value in settings.items()]
    return "\n".join([*sections, "jobs:\n" + "\n".join(map(_job_text, jobs))])


def _job_text(job: DraftJob) -> str:
    keys = _styled(_job_keys(job))
    for index, step in enumerate(job.steps):
        if step.replaces:
            original = yaml_text(step.replaces)
            keys["steps"].yaml_set_comment_before_after_key(index, original, _STEP_INDENT)
    return _yaml({"jobs": {job.id: keys}}).removeprefix("jobs:\n")


def yaml_text(keys: Keys) -> str:
    return _yaml(_styled(keys))


def _styled(value: Any) -> Any:
    if isinstance(value, dict):
        return CommentedMap((key, _styled(item)) for key, item in value.items())
    if isinstance(value, list):
        items = CommentedSeq(map(_styled, value))
        is_flat = not any(isinstance(item, dict | list) for item in value)
        if is_flat and len(str(value)) <= _MAX_INLINE_CHARACTERS:
            items.fa.set_flow_style()
        return items
    if isinstance(value, str) and not re.sub(r"[\n\t]", "", value).isprintable():
        return DoubleQuotedScalarString(value)
    if isinstance(value, str) and "\n" in value:
        # A block that ends in blank lines would take in those between the jobs.
        is_block = value.strip() and not value.endswith("\n\n")
        return LiteralScalarString(value) if is_block else DoubleQuotedScalarString(value)
    if isinstance(value, str) and value.startswith("!") and "'" in value:
        return DoubleQuotedScalarString(value)
    return value


def _yaml(value: Any) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = sys.maxsize
    yaml.dump(value, text)
    return text.getvalue()
