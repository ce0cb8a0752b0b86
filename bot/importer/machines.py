"""Converts `runs-on`, and gives GPUs to the jobs that seem to have used some."""

import re

from bot.importer.draft import ANY_RUNNER, Job
from bot.importer.trees import names_in
from bot.importer.workflow import Workflow, as_list
from bot.pipeline.expressions.analysis import leaves
from bot.pipeline.wording import listed

_HOSTED = re.compile(r"(ubuntu|windows|macos)-(latest|slim|[\d.]+)(-arm|-large|-xlarge)?", re.I)
_GPU_OPTION = re.compile(r"""\s*--gpus[= ]["']?(all|\d{1,3})["']?(?!\S)""")
_GPU_NAME = re.compile(
    r"gpu|cuda|nvidia|rocm|hopper|blackwell|rtx|gfx\d"
    r"|(?<![a-z])(g?[abhv][1238]00|a10g?|h20|l40?s?|t4|mi\d{3}x?|navi)(?![a-z\d])",
    re.I,
)
_GPU_COMMAND = re.compile(r"(nvidia|rocm|amd)-smi|--gpus\b|/dev/kfd")


def on_own_runner(job: Job) -> bool:
    """Rather than on one of GitHub's, which have no GPU."""
    labels = _possible_labels(job)
    return labels != [ANY_RUNNER] and not all(map(_HOSTED.fullmatch, labels))


def convert_machine(job: Job) -> None:
    written = job.keys.get("runs-on")
    if isinstance(written, dict):
        job.keys["runs-on"] = [*as_list(written.get("group")), *as_list(written.get("labels"))]
        if "group" in written:
            job.note("The runner group is now a label.", "runs-on")
    # The runner hands out GPUs itself, and takes no `--gpus`.
    container = job.keys.get("container")
    if isinstance(container, dict) and (flag := _GPU_OPTION.search(str(container.get("options")))):
        job.keys["gpus"] = int(flag[1]) if flag[1].isdigit() else flag[1]
        kept = container | {"options": _GPU_OPTION.sub("", flag.string).strip()}
        job.keys["container"] = {key: value for key, value in kept.items() if value}
    elif on_own_runner(job) and _seems_to_use_gpus(job):
        # With none, tests that skip themselves for want of a GPU would pass.
        job.keys["gpus"] = "all"
        job.note("The job seems to use GPUs, so it has `gpus: all`. Fewer may do.", "runs-on")


def note_machines(workflow: Workflow, jobs: list[Job]) -> None:
    line = workflow.line("jobs")
    if blind := [job.id for job in jobs if on_own_runner(job) and "gpus" not in job.keys]:
        workflow.note(line, f"Without `gpus`, a job sees no GPU. Check {listed(blind, 'and')}.")
    if hosted := [job.id for job in jobs if not on_own_runner(job)]:
        workflow.note(
            line,
            f"GitHub hosts no runner for Flopgate. Check `runs-on` of {listed(hosted, 'and')}.",
        )


def _seems_to_use_gpus(job: Job) -> bool:
    names = [job.id, job.keys.get("name"), job.keys.get("container"), *_possible_labels(job)]
    scripts = [job.keys.get("container"), *(step.keys.get("run") for step in job.steps)]
    return bool(_GPU_NAME.search(str(names)) or _GPU_COMMAND.search(str(scripts)))


def _possible_labels(job: Job) -> list[str]:
    """In place of a label that reads the matrix, the values that the matrix has for it."""
    labels = []
    for label in as_list(job.keys.get("runs-on")):
        keys = {path[-1] for path in names_in(label) if path[0] == "matrix"}
        values = [
            value
            for at, value in leaves(job.keys.get("strategy"))
            if keys.intersection(str(key).lower() for key in at)
        ]
        is_only_the_value = values and str(label).startswith("$") and str(label).endswith("}")
        labels += values if is_only_the_value else [label, *values]
    return list(map(str, labels))
