"""Lays out a run's jobs in columns, each to the right of all that it needs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from bot.model import JobState, JobSummary


@dataclass(frozen=True)
class Node:
    """A job, with all the legs of its matrix."""

    name: str
    state: JobState
    """The worst of the legs'."""
    legs: list[JobSummary]
    """The worst first."""
    column: int
    row: int


@dataclass(frozen=True)
class JobGraph:
    nodes: list[Node]
    edges: list[tuple[Node, Node]]
    """From a need to its job. Those that others imply are left out."""


def job_graph(jobs: Sequence[JobSummary]) -> JobGraph:
    legs: dict[str, list[JobSummary]] = defaultdict(list)
    for job in sorted(jobs, key=lambda job: list(JobState).index(job.state)):
        if job.counted:
            legs[job.job_id].append(job)
    needs = {key: {n for leg in legs[key] for n in leg.needs if n in legs} for key in sorted(legs)}
    columns: dict[str, int] = {}
    ancestors: dict[str, set[str]] = {}
    for key in TopologicalSorter(needs).static_order():
        columns[key] = max((columns[need] + 1 for need in needs[key]), default=0)
        implied = set[str]().union(*(ancestors[need] for need in needs[key]))
        ancestors[key], needs[key] = needs[key] | implied, needs[key] - implied

    nodes: dict[str, Node] = {}

    def wanted_row(key: str) -> tuple[float, str]:
        """Beside its needs, so that few lines cross. The jobs that stand alone come last."""
        if rows := [nodes[need].row for need in needs[key]]:
            return sum(rows) / len(rows), key
        return all(key not in each for each in needs.values()), key

    for column in sorted(set(columns.values())):
        keys = sorted((key for key in needs if columns[key] == column), key=wanted_row)
        for row, key in enumerate(keys):
            worst = legs[key][0]
            name = key if legs[key][1:] else worst.name
            nodes[key] = Node(name, worst.state, legs[key], column, row)
    edges = [(nodes[need], nodes[key]) for key in needs for need in sorted(needs[key])]
    return JobGraph(list(nodes.values()), edges)
