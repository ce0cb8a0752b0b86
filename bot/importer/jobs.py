"""Converts the keys and steps of one job. What is left over, the checks find and mark."""

import re

from bot.importer import path_filters
from bot.importer.caches import CACHE_ACTIONS, convert_cache
from bot.importer.checkout import convert_checkout
from bot.importer.draft import ANY_RUNNER, Job, Step
from bot.importer.workflow import Keys, as_list
from bot.pipeline.wording import quoted

_HOSTED = re.compile(r"(ubuntu|windows|macos)-(latest|slim|[\d.]+)(-arm|-large|-xlarge)?", re.I)
_GPU_OPTION = re.compile(r"""\s*--gpus[= ]["']?(all|\d{1,3})["']?(?!\S)""")
_ADVICE = {
    path_filters.ACTION: "Give the job `paths`.",
    "actions/setup-python": "Use a `container` that has this Python, or install it in a script.",
}


def on_own_runner(job: Job) -> bool:
    """Rather than on one of GitHub's, which have no GPU."""
    labels = as_list(job.keys.get("runs-on"))
    return labels != [ANY_RUNNER] and not all(_HOSTED.fullmatch(str(each)) for each in labels)


def convert_job(job: Job) -> None:
    if "uses" in job.keys:
        _mark_call(job)
    job.keys.pop("permissions", None)
    if job.keys.pop("concurrency", None):
        job.note(
            "A job's `concurrency` is left out. "
            "For a job that must have its machine to itself, set `exclusive`.",
            "concurrency",
        )
    _runs_on(job)
    _container_gpus(job)
    for index, step in enumerate([s for s in job.steps if s.action == "actions/checkout"]):
        convert_checkout(job, step, is_first=index == 0)
    for step in [step for step in job.steps if step.action in CACHE_ACTIONS]:
        convert_cache(job, step)


def mark_actions(job: Job) -> None:
    """Those that are still there when all that can be converted has been."""
    for step in [step for step in job.steps if step.action]:
        advice = _ADVICE.get(step.action, "Write a script that does the same, or remove the step.")
        job.mark_step(step, f"The action {quoted(step.keys['uses'])} cannot run here. {advice}")
    if not job.steps:
        job.steps.append(Step({"name": "Check out", "run": "true"}, job.line()))


def _mark_call(job: Job) -> None:
    call: Keys = {key: job.keys.pop(key) for key in ("uses", "with", "secrets") if key in job.keys}
    job.keys["runs-on"] = ANY_RUNNER
    job.mark(
        f"The job calls the workflow {quoted(call['uses'])}. Import that file too, "
        "or start it on Actions runners with `workflow`.",
        job.line("uses"),
        call,
    )


def _runs_on(job: Job) -> None:
    written = job.keys.get("runs-on")
    if isinstance(written, dict):
        job.keys["runs-on"] = [*as_list(written.get("group")), *as_list(written.get("labels"))]
        if "group" in written:
            job.note("The runner group is now a label.", "runs-on")


def _container_gpus(job: Job) -> None:
    """The runner hands out GPUs itself, and takes no `--gpus`."""
    container = job.keys.get("container")
    if isinstance(container, dict) and (flag := _GPU_OPTION.search(str(container.get("options")))):
        job.keys["gpus"] = int(flag[1]) if flag[1].isdigit() else flag[1]
        options = _GPU_OPTION.sub("", flag.string).strip()
        kept = container | {"options": options}
        job.keys["container"] = {key: value for key, value in kept.items() if value}
