"""The order in which jobs can run."""

import heapq
from collections.abc import Iterator

from bot.pipeline.schema import Pipeline


def job_order(pipeline: Pipeline) -> list[str]:
    """Each job after those that it needs, and otherwise in the file's order."""
    ids = list(pipeline.jobs)
    waiting = {id_: set(job.needs) & pipeline.jobs.keys() for id_, job in pipeline.jobs.items()}
    needed_by: dict[str, list[int]] = {id_: [] for id_ in ids}
    for position, id_ in enumerate(ids):
        for need in waiting[id_]:
            needed_by[need].append(position)
    ready = [position for position, id_ in enumerate(ids) if not waiting[id_]]
    order = []
    while ready:
        done = ids[heapq.heappop(ready)]
        order.append(done)
        for position in needed_by[done]:
            waiting[ids[position]].remove(done)
            if not waiting[ids[position]]:
                heapq.heappush(ready, position)
    return order


def cycles(pipeline: Pipeline) -> Iterator[list[str]]:
    """Jobs of which each needs the next, and the last needs the first."""
    stuck = pipeline.jobs.keys() - set(job_order(pipeline))
    visited: set[str] = set()
    for id_ in pipeline.jobs:
        trail = []
        while id_ in stuck and id_ not in visited:
            visited.add(id_)
            trail.append(id_)
            id_ = next(need for need in pipeline.jobs[id_].needs if need in stuck)
        if id_ in trail:
            yield trail[trail.index(id_) :]
