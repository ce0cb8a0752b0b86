"""The steps of an import, in order."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from bot.importer.artifacts import convert_artifacts
from bot.importer.conditions import convert_conditions
from bot.importer.deciders import fold_deciders
from bot.importer.draft import Job, jobs_of, unused_name
from bot.importer.fan_in import drop_fan_ins
from bot.importer.gates import declare_gates
from bot.importer.inputs import Inputs
from bot.importer.jobs import convert_job, mark_actions, on_own_runner
from bot.importer.on import Part, join_triggers
from bot.importer.repair import Draft, repair
from bot.importer.trees import rewritten
from bot.importer.triggers import read_triggers
from bot.importer.workflow import Keys, Note, Workflow, WorkflowError
from bot.importer.writing import pipeline_text
from bot.pipeline.expressions.tree import Access, Constant, Context, Node
from bot.pipeline.load import PipelineError, parse
from bot.pipeline.wording import listed, quoted


@dataclass(frozen=True)
class Imported:
    text: str
    """A pipeline file that `parse` accepts."""
    notes: list[Note]
    marks: int
    """How many steps stand for something that was not imported."""


def convert(workflows: list[Workflow]) -> Imported:
    inputs = Inputs()
    for workflow in workflows:
        inputs.adopt(workflow)
    parts = [_convert_one(workflow) for workflow in workflows]
    _rename_clashing_jobs(parts)
    jobs = [job for part in parts for job in part.jobs]
    shared = _shared_settings(parts)
    gates = declare_gates(jobs)
    on = join_triggers(parts, blank_inputs=inputs.settle(jobs, shared))
    settings = {"version": 1, "on": on, "inputs": inputs.declared, "gates": gates, **shared}
    draft = Draft({key: value for key, value in settings.items() if value}, jobs, workflows)
    repair(draft)
    for part in parts:
        _note_what_is_left_to_do(part)
    notes = [note for workflow in workflows for note in sorted(set(workflow.notes))]
    return Imported(_text(draft), notes, sum(step.marked for job in jobs for step in job.steps))


def _convert_one(workflow: Workflow) -> Part:
    triggers = read_triggers(workflow)
    workflow.keys = rewritten(workflow.keys, _one_event_for_pull_requests)
    jobs = jobs_of(workflow)
    drop_fan_ins(jobs)
    convert_conditions(jobs, triggers, fold_deciders(jobs))
    for job in jobs:
        convert_job(job)
    convert_artifacts(jobs)
    for job in jobs:
        mark_actions(job)
        if not triggers.settings:
            reason = "No trigger of this workflow was imported. Say under `on` when its jobs run."
            job.mark(reason, workflow.line("on"), {})
    return Part(workflow, triggers, jobs)


def _one_event_for_pull_requests(node: Node) -> Node | None:
    return Constant("pull_request") if node == Constant("pull_request_target") else None


def _rename_clashing_jobs(parts: list[Part]) -> None:
    uses = Counter(job.id.lower() for part in parts for job in part.jobs)
    taken = set(uses)
    for part in parts:
        names = {}
        for job in (job for job in part.jobs if uses[job.id.lower()] > 1):
            name = names[job.id.lower()] = unused_name(f"{part.workflow.stem}-{job.id}", taken)
            job.note(f"The job {quoted(job.id)} is now {quoted(name)}: another has that id.")
            taken.add(name.lower())
            job.id = name
        for job in part.jobs:
            job.needs = [names.get(need.lower(), need) for need in job.needs]
            job.keys = rewritten(job.keys, partial(_renamed_need, names))
            for step in job.steps:
                step.keys = rewritten(step.keys, partial(_renamed_need, names))


def _renamed_need(names: dict[str, str], node: Node) -> Node | None:
    match node:
        case Access(Context("needs") as needs, (Constant(str(job_id)), *rest)):
            return Access(needs, (Constant(names.get(job_id.lower(), job_id)), *rest))
    return None


def _shared_settings(parts: list[Part]) -> Keys:
    """`env` and `defaults` stay at the top where all workflows agree, and else go to the jobs."""
    shared: Keys = {}
    for key in ("env", "defaults"):
        first, *others = (part.workflow.keys.get(key) or {} for part in parts)
        if all(other == first for other in others):
            shared[key] = first
            continue
        for job in (job for part in parts for job in part.jobs if part.workflow.keys.get(key)):
            job.keys[key] = _layered(job, key)
    return shared


def _layered(job: Job, key: str) -> Keys:
    outer, own = job.workflow.keys[key], job.keys.get(key) or {}
    if key == "defaults":
        return {"run": outer.get("run", {}) | own.get("run", {})}
    return dict(outer | own)


def _note_what_is_left_to_do(part: Part) -> None:
    workflow, line = part.workflow, part.workflow.line("jobs")
    hosted = [job.id for job in part.jobs if not on_own_runner(job)]
    own = [job.id for job in part.jobs if on_own_runner(job) and "gpus" not in job.keys]
    among = f" On your own runners: {listed(own, 'and')}." if own else ""
    workflow.note(
        line, f"Set `gpus` on each job that needs a GPU: without it, it sees none.{among}"
    )
    if hosted:
        workflow.note(
            line,
            f"GitHub hosts no runner for Flopgate. Check `runs-on` of {listed(hosted, 'and')}.",
        )
    if "permissions" in workflow.keys:
        workflow.note(
            workflow.line("permissions"), "`permissions` is left out: jobs get no GitHub token."
        )


def _text(draft: Draft) -> str:
    text = pipeline_text(draft.settings, draft.jobs)
    try:
        parse(text.encode())
    except PipelineError as error:
        cause = f"The pipeline file would not be valid. {error.problems[0].message}"
        raise WorkflowError(draft.workflows[0].file, 1, cause) from None
    return text
