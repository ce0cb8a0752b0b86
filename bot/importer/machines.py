"""Converts `runs-on`, and gives GPUs to the jobs that seem to have used some."""

import re
from functools import partial

from bot.importer.draft import DraftJob
from bot.importer.expr import names_in
from bot.importer.workflow import Keys, Workflow, as_list
from bot.pipeline.expressions.analysis import leaves
from bot.pipeline.messages import listed, quoted

HOSTED = re.compile(
    r"(ubuntu|windows|macos)-(latest|slim|[\d.]+)(-arm|-intel|-x?large|-vs\d+)?", re.I
)
_GPU_OPTION = re.compile(
    r"""\s*--gpus(?:=|\s+)["']*(?:(all|\d{1,3})|device=([\w,-]+))["']*(?!\S)"""
)
_DEVICE_LIST = r"(?:CUDA|NVIDIA|ROCR|HIP)_VISIBLE_DEVICES"
_DEVICE_OPTION = re.compile(
    rf"""(?<!\S)(?:-e|--env)[=\s]*["']?({_DEVICE_LIST})="""
    r"""["']?((?:\$\{\{.*?\}\}|[^\s"'])*)["']?\s*"""
)
_PICKS_ITS_GPUS = re.compile(rf"{_DEVICE_LIST}=|env\.{_DEVICE_LIST}|--gpus\b|/dev/kfd")
_GPU_NAME = re.compile(
    r"gpu|cuda|nvidia|roc[mr]|hopper|blackwell|rtx|gfx\d"
    r"|(?<![a-z])(g?[abhv][1238]00|a10g?|h20|l40?s?|t4|mi\d{3}x?|navi)(?![a-z\d])",
    re.I,
)
_GPU_COMMAND = re.compile(r"(nvidia|rocm|amd)-smi|--gpus\b|/dev/kfd|" + _DEVICE_LIST)


def on_own_runner(job: DraftJob) -> bool:
    """Rather than on one of GitHub's, which have no GPU."""
    return not _is_a_call(job) and not all(map(HOSTED.fullmatch, _possible_labels(job)))


def _is_a_call(job: DraftJob) -> bool:
    """The machines of a called workflow are unknown."""
    return "uses" in job.workflow.keys["jobs"][job.original_id]


def convert_machine(job: DraftJob) -> None:
    written = job.keys.get("runs-on")
    if isinstance(written, dict):
        job.keys["runs-on"] = [*as_list(written.get("group")), *as_list(written.get("labels"))]
        if "group" in written:
            job.note("The runner group is now a label.", "runs-on")
    if on_own_runner(job) and any(each.lower() == "windows" for each in _possible_labels(job)):
        job.note("There is no runner for Windows.", "runs-on")
    _convert_gpus(job)


def _convert_gpus(job: DraftJob) -> None:
    from_option, visible = _take_gpu_option(job), _take_device_lists(job)
    if visible is not None and (from_option or on_own_runner(job)):
        job.keys["gpus"] = min(visible, from_option) if isinstance(from_option, int) else visible
    elif from_option is not None:
        job.keys["gpus"] = from_option
    elif on_own_runner(job) and _seems_to_use_gpus(job):
        # With none, tests that skip themselves for want of a GPU would pass.
        job.keys["gpus"] = "all"
        job.note("The job seems to use GPUs, so it has `gpus: all`. Fewer may do.", "runs-on")


def _take_gpu_option(job: DraftJob) -> int | str | None:
    """The runner hands out GPUs itself, and takes no `--gpus`."""
    container = job.keys.get("container")
    if not isinstance(container, dict):
        return None
    if not (flag := _GPU_OPTION.search(str(container.get("options")))):
        return None
    _remove_option(job, _GPU_OPTION)
    if flag[2]:
        job.note("The runner now picks the GPUs: `gpus` says only how many.", "container")
        return _count(flag[2]) or "all"
    return int(flag[1]) if flag[1].isdigit() else flag[1]


def _take_device_lists(job: DraftJob) -> int | None:
    """How many GPUs the job's variables let it see. None if they do not say."""
    written = job.keys.get("container")
    container = written if isinstance(written, dict) else {}
    env = container["env"] if isinstance(container.get("env"), dict) else {}
    from_options = dict(_DEVICE_OPTION.findall(str(container.get("options"))))
    if from_options:
        _remove_option(job, _DEVICE_OPTION)
    of_the_job = _device_lists(from_options | env | job.variables)
    for name in of_the_job:
        job.note(f"The runner now sets {quoted(name)}, to as many GPUs as `gpus` says.")
    known = [count for count in of_the_job.values() if count is not None]
    # An empty list may only hide another vendor's GPUs.
    counts = [min(filter(None, known), default=0 if set(of_the_job.values()) == {0} else None)]
    for step in job.steps:
        for name, count in _device_lists(step.variables).items():
            counts.append(count)
            step.note(
                f"A step's `env` cannot change {quoted(name)}, so this step sees all of the "
                "job's GPUs. To see fewer, export it in the script."
            )
    # A script that names GPUs itself would take those of other jobs.
    scripts = str([step.keys.get("run") for step in job.steps])
    if None in counts or _PICKS_ITS_GPUS.search(scripts):
        return None
    return max(count or 0 for count in counts)


def _remove_option(job: DraftJob, option: re.Pattern[str]) -> None:
    container = job.keys["container"]
    kept = container | {"options": option.sub("", str(container["options"])).strip()}
    job.keys["container"] = {key: value for key, value in kept.items() if value}


def _device_lists(env: Keys) -> dict[str, int | None]:
    return {name: _count(v) for name, v in env.items() if re.fullmatch(_DEVICE_LIST, name)}


def _count(devices: object) -> int | None:
    text = "" if devices is None else str(devices).replace(" ", "")
    if text in ("", "-1", "none", "void"):
        return 0
    names = set(text.split(","))
    return len(names) if all(re.fullmatch(r"\d+|GPU-[\w-]+", name) for name in names) else None


def note_machines(workflow: Workflow, jobs: list[DraftJob]) -> None:
    note = partial(workflow.note, workflow.line("jobs"))
    if without := [job.id for job in jobs if on_own_runner(job) and "gpus" not in job.keys]:
        note(f"Without `gpus`, a job sees no GPU. Check {listed(without, 'and')}.")
    if hosted := [job.id for job in jobs if not on_own_runner(job) and not _is_a_call(job)]:
        note(f"GitHub hosts no runner for Flopgate. Check `runs-on` of {listed(hosted, 'and')}.")


def _seems_to_use_gpus(job: DraftJob) -> bool:
    names = [job.id, job.keys.get("name"), job.keys.get("container"), *_possible_labels(job)]
    scripts = [job.keys.get("container"), list(job.variables)]
    scripts += [[step.keys.get("run"), *step.variables] for step in job.steps]
    return bool(_GPU_NAME.search(str(names)) or _GPU_COMMAND.search(str(scripts)))


def _possible_labels(job: DraftJob) -> list[str]:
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
