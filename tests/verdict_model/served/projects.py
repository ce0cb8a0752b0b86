"""Draws a project: one workflow, and the pipeline file that serves it."""

import json
from dataclasses import dataclass

from tests.support import served
from tests.verdict_model.served.reference import Job

LABELS = {"required": "h100-1", "optional": "h100-2", "ungated": "whole"}
KINDS = ["required"] * 4 + ["optional"] * 2 + ["ungated", "hosted", "hosted"]
WAITS = [
    None,
    None,
    {"gate": "ci", "wait-for": ["test*"], "rerun-workflows": ["gpu.yml"]},
    {"gate": "ci", "wait-for": ["test*"], "rerun-workflows": ["gpu.yml"]},
    {"wait-for": ["test*"]},
]


@dataclass(frozen=True)
class Project:
    jobs: tuple[Job, ...]
    wait_for: dict | None = None
    fork: bool = False
    starts_on_labels: bool = False
    hold_seconds: int = 0

    @property
    def pipeline(self):
        runners = served.PIPELINE.partition("jobs:\n")[0]
        return runners + (f"jobs: {json.dumps({'gpu': self.wait_for})}\n" if self.wait_for else "")

    @property
    def workflow(self):
        types = ["opened", "synchronize", *(["labeled"] if self.starts_on_labels else [])]
        jobs = {job.name: _written(job) for job in self.jobs}
        return served.workflow(jobs, on={"pull_request": {"types": types}})


def draw_project(random):
    kinds = random.choices(KINDS, k=random.randint(2, 4))
    if set(kinds) == {"hosted"}:
        kinds[-1] = "required"
    jobs = []
    for number, kind in enumerate(kinds):
        needs = tuple(job.name for job in jobs if random.random() < 0.35)
        jobs.append(Job(f"{'build' if kind == 'hosted' else 'test'}-{number}", kind, needs))
    return Project(
        tuple(jobs),
        wait_for=random.choice(WAITS),
        fork=random.random() < 0.4,
        starts_on_labels=random.random() < 0.15,
        hold_seconds=random.choice([0, 0, 60]),
    )


def _written(job):
    where = {"runs-on": "ubuntu-latest"} if job.kind == "hosted" else served.job(LABELS[job.kind])
    return where | ({"needs": list(job.needs)} if job.needs else {})
