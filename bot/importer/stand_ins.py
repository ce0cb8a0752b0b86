"""Adds the jobs that fail in place of a trigger or a condition that was not imported."""

from bot.importer.draft import ANY_RUNNER, Job, Loss, unused_name
from bot.importer.on import Part
from bot.importer.repair import Draft
from bot.importer.triggers import Triggers
from bot.importer.workflow import Workflow, as_list


def for_lost_triggers(parts: list[Part]) -> list[Part]:
    """Each is like a workflow of its own, which fails on every pull request."""
    added: list[Part] = []
    for part in parts:
        if losses := part.triggers.losses(part.workflow):
            others = [job for each in (*parts, *added) for job in each.jobs]
            job = _stand_in(part.workflow.stem, part.workflow, losses, others)
            added.append(Part(part.workflow, Triggers({"pull_request": {}}), [job]))
    return added


def add_for_lost_conditions(draft: Draft) -> None:
    """Each stands before its job, and has that job's triggers."""
    triggers = [each for event in draft.settings.get("on", {}).values() for each in as_list(event)]
    for job in [job for job in draft.jobs if job.lost_conditions]:
        added = _stand_in(job.id, job.workflow, job.lost_conditions, draft.jobs)
        draft.jobs.insert(draft.jobs.index(job), added)
        for trigger in triggers:
            if job.id in trigger.get("jobs", []):
                trigger["jobs"].append(added.id)


def _stand_in(name: str, workflow: Workflow, losses: list[Loss], others: list[Job]) -> Job:
    job_id = unused_name(f"{name[:80]}-not-imported", {other.id.lower() for other in others})
    job = Job(job_id, workflow, job_id, keys={"runs-on": ANY_RUNNER}, needs=[], steps=[])
    for loss in reversed(losses):
        job.mark(*loss)
    return job
