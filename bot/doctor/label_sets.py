"""Checks the entries of `actions-runners` against each other, and against the machines."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations

from bot.doctor.finding import Finding
from bot.fleet.hosts import Host, suits, why_none_suits
from bot.model import LabelSet
from bot.model.resources import ResourceRequest
from bot.pipeline.schema import Pipeline
from bot.pipeline.spec import SERVES_ACTIONS

TOPIC = "Actions"


def name_of(entry: LabelSet) -> str:
    labels = [f"[{', '.join(entry.labels)}]"] if entry.labels else []
    return " in ".join([*labels, f"the group {entry.group}"] if entry.group else labels)


def file_problems(pipeline: Pipeline, entries: Sequence[LabelSet]) -> Iterator[Finding]:
    for fewer, more in permutations(entries, 2):
        if fewer.offered <= more.offered and fewer.gpus != more.gpus:
            text = (
                f"A job for {name_of(fewer)}, with `gpus: {fewer.gpus}`, can take a runner that "
                f"was started for {name_of(more)}, with `gpus: {more.gpus}`. Then it wastes GPUs, "
                "or has too few and must run again."
            )
            fix = "Give the first a label that the second lacks, here and in the workflows."
            yield Finding("warning", TOPIC, text, fix)
    if len(groups := [each.group or "" for each in entries if not each.labels]) > 1:
        text = (
            f"The entries for {', '.join(groups)} have only a group. GitHub's event does not say "
            "which group a job asks for, so each is tried in turn, and jobs start late."
        )
        fix = "Give each a label of its own, here and in the workflows."
        yield Finding("warning", TOPIC, text, fix)
    gated = [name_of(each) for each in entries if each.gate]
    if gated and not any(job.wait_for for job in pipeline.jobs.values()):
        text = (
            f"There is a gate on {', '.join(gated)}, but no job has `wait-for`. So the check can "
            "be green before Actions has created the jobs, or if it skips them after a failure."
        )
        fix = "Add a job whose `wait-for` names them. `flopgate adopt` prints one."
        yield Finding("warning", TOPIC, text, fix)


def machine_problems(
    repository: str, pipeline: Pipeline, entries: Sequence[LabelSet], hosts: Sequence[Host]
) -> Iterator[Finding]:
    without_forks = []
    for entry in entries:
        labels = tuple(map(str.casefold, entry.runs_on))
        request = ResourceRequest(repository, labels, entry.gpus, capabilities=(SERVES_ACTIONS,))
        if not any(suits(host, request) for host in hosts):
            text = f"No machine can serve {name_of(entry)}. {why_none_suits(hosts, request)}"
            fix = "Start `flopgate runner --actions` on a machine that fits `runs-on` and `gpus`."
            yield Finding("fault", TOPIC, text, fix)
        elif not any(suits(host, replace(request, fork=True)) for host in hosts):
            without_forks.append(name_of(entry))
    if without_forks and pipeline.permissions.forks != "never":
        text = f"No machine takes forks' jobs for {', '.join(without_forks)}, so they stay queued."
        fix = (
            "Start a runner with --fork-host-jobs, which trusts an approved commit with its "
            "machine. Or set `permissions: {forks: never}`."
        )
        yield Finding("warning", TOPIC, text, fix)
