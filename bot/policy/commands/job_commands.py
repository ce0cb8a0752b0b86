"""The commands that rerun, cancel and override jobs."""

import re
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import partial

from bot.model import JobState, Override, PlannedJob
from bot.pipeline.globs import matches
from bot.pipeline.job import ChosenTests, JobKind
from bot.pipeline.shards import without_shard
from bot.policy.commands.effects import CommandEffect, CommandRequest, RefusalError
from bot.policy.commands.permissions import head_stood_before
from bot.policy.jobs.needs import UNSUCCESSFUL
from bot.protocol import Purpose

MAX_CHOSEN_TESTS = 50
MAX_CHOICES = 20
WEBHOOK_DELAY_SECONDS = 60
"""A head that was first seen this soon after a command may have been pushed before it."""

# No leading hyphen, so that a test's name can never be taken for an option.
_TEST = re.compile(r"\w[\w./+-]*(::[\w.:+=,\[\]-]+)?")
_DOTTED = re.compile(r"(?P<module>[\w.-]+?)(?P<classes>(\.[A-Z]\w*)*)(?P<test>::.+)?")


def rerun_failed(request: CommandRequest, arguments: list[str]) -> CommandEffect:
    named = request.jobs
    with suppress(RefusalError):  # Other words are what people add in passing.
        named = _named_jobs(arguments, request.jobs) or named
    failed = [job for job in named if job.counted and job.state in UNSUCCESSFUL]
    return CommandEffect(rerun=_with_dependents(failed, request.jobs))


def rerun(request: CommandRequest, arguments: list[str]) -> CommandEffect:
    if not arguments:
        raise RefusalError("usage", usage="/rerun <job or glob>...")
    chosen = _named_jobs(arguments, request.jobs)
    idle = [job for job in chosen if job.state.kept_out]
    if len(idle) == len(chosen):
        raise RefusalError("not_run", job=idle[0].name, reason=idle[0].status.reason)
    finished = [job for job in chosen if not (job.state.pending or job.state.kept_out)]
    return CommandEffect(rerun=_with_dependents(finished, request.jobs))


def rerun_all(request: CommandRequest, _: list[str]) -> CommandEffect:
    """Served jobs belong to their run in Actions, which a new run of Flopgate's would keep."""
    ended = [job for job in request.jobs if not (job.state.pending or job.state.kept_out)]
    return CommandEffect(new_run=True, rerun=[job for job in ended if job.served])


def rerun_clicked(request: CommandRequest, _: list[str]) -> CommandEffect:
    """GitHub's own Re-run: the failures if there are any, else everything that has finished."""
    effect = rerun_failed(request, [])
    if effect.rerun or any(job.state.pending for job in request.jobs):
        return effect
    return CommandEffect(rerun=[job for job in request.jobs if job.counted])


def cancel(request: CommandRequest, arguments: list[str]) -> CommandEffect:
    chosen = _named_jobs(arguments, request.jobs) or request.jobs
    require_same_head(request, -WEBHOOK_DELAY_SECONDS)
    is_all = not arguments and request.command_event.source == "comment"
    pending = [job for job in chosen if job.state.pending]
    return CommandEffect(cancel=pending, stops_bisections=is_all)


def override(request: CommandRequest, arguments: list[str]) -> CommandEffect:
    jobs, reason = take_jobs(arguments, request.jobs) if arguments else ([], [])
    if not reason:
        raise RefusalError("usage", usage="/override-ci <job> <reason>")
    failed = [job for job in jobs if job.state is JobState.FAILED or job.withdrawable]
    if not failed:
        raise RefusalError("not_failed", job=jobs[0].name)
    require_same_head(request, quiet_seconds=0)
    accept = partial(Override, by=request.actor.login, reason=" ".join(reason))
    return CommandEffect(overrides={job.key: accept(withdraws=job.withdrawable) for job in failed})


def require_same_head(request: CommandRequest, quiet_seconds: float) -> None:
    """A button and a review are on one commit; a plain comment is about the head of its time."""
    command_event, subject = request.command_event, request.state.snapshot.subject
    stood = command_event.source != "comment" or head_stood_before(
        command_event, subject, quiet_seconds
    )
    if not stood or command_event.sha not in (None, request.head_sha):
        raise RefusalError("head_moved", sha=request.head_sha)


def rerun_test(request: CommandRequest, arguments: list[str]) -> CommandEffect:
    declared = [job.rerun_test for job in request.state.pipeline.jobs.values() if job.rerun_test]
    tests = list(dict.fromkeys(_as_path(word.strip("`'\""), declared) for word in arguments))
    if not tests:
        raise RefusalError("usage", usage="/rerun-test <file[::test]>...")
    if len(tests) > MAX_CHOSEN_TESTS:
        raise RefusalError("too_many", what="tests", limit=MAX_CHOSEN_TESTS)
    if len(request.state.run.options.chosen_tests) >= MAX_CHOICES:
        raise RefusalError("too_many", what="choices", limit=MAX_CHOICES)
    for test in tests:
        if not _is_test_name(test):
            raise RefusalError("bad_test", test=test)
        if not _is_declared(test, declared):
            paths = [path for chosen in declared for path in chosen.paths]
            raise RefusalError("unknown_test", test=test, paths=paths)
    return CommandEffect(chosen_tests=tests)


def as_chosen_test(name: str, declared: ChosenTests) -> str | None:
    """The argument with which a job's `rerun-test` runs that test, if it may."""
    test = _as_path(name, [declared])
    return test if _is_test_name(test) and _is_declared(test, [declared]) else None


def _is_test_name(test: str) -> bool:
    return bool(_TEST.fullmatch(test)) and ".." not in test.split("::")[0].split("/")


def _is_declared(test: str, declared: list[ChosenTests]) -> bool:
    return any(matches(chosen.paths, test.split("::")[0]) for chosen in declared)


def _as_path(test: str, declared: list[ChosenTests]) -> str:
    """pytest's report, and so the check, has `a.b.Class::test` for `a/b.py::Class::test`."""
    dotted = _DOTTED.fullmatch(test)
    if dotted is None or _is_declared(test, declared):
        return test
    module, classes = dotted["module"].replace(".", "/"), dotted["classes"].replace(".", "::")
    path = f"{module}.py{classes}{dotted['test'] or ''}"
    return path if _is_declared(path, declared) else test


def rerun_group(request: CommandRequest, arguments: list[str]) -> CommandEffect:
    if not arguments:
        raise RefusalError("usage", usage="/rerun-group <group>...")
    groups: dict[str, list[str]] = {}
    for job in request.state.pipeline.jobs.values():
        for name, tests in job.rerun_test.groups.items() if job.rerun_test else []:
            groups.setdefault(name.casefold(), []).extend(tests)
    for name in arguments:
        if name.casefold() not in groups:
            raise RefusalError("unknown_group", group=name, groups=list(groups))
    return rerun_test(request, [test for name in arguments for test in groups[name.casefold()]])


def _named_jobs(words: list[str], jobs: list[PlannedJob]) -> list[PlannedJob]:
    named: dict[str, PlannedJob] = {}
    while words:
        found, words = take_jobs(words, jobs)
        named |= {job.key: job for job in found}
    return list(named.values())


def take_jobs(words: list[str], jobs: list[PlannedJob]) -> tuple[list[PlannedJob], list[str]]:
    """The jobs that the first words name, and the other words. A name may hold spaces."""
    for count in range(len(words), 0, -1):
        name = " ".join(words[:count]).strip("`'\"")
        for fold in (str, str.casefold):
            if found := [job for job in jobs if fold(name) in map(fold, _names_of(job))]:
                return found, words[count:]
    glob = words[0].strip("`'\"").casefold()
    found = [
        job
        for job in jobs
        if job.counted and any(fnmatchcase(n.casefold(), glob) for n in (job.name, job.job_id))
    ]
    if not found:
        nearest = get_close_matches(glob, [job.name for job in jobs], n=1)
        raise RefusalError("unknown_job", job=words[0], nearest=nearest)
    return found, words[1:]


def _names_of(job: PlannedJob) -> tuple[str, str]:
    """A leg's name stands for all of its shards."""
    name = " ".join(job.name.split())
    return name, without_shard(name) if job.counted else name


def _with_dependents(chosen: Iterable[PlannedJob], jobs: list[PlannedJob]) -> list[PlannedJob]:
    """What was built on a job's old result must not outlive it."""
    again = {job.key: job for job in chosen}
    built_on = {key for key, job in again.items() if job.kind is not JobKind.WAIT_FOR}
    for job in jobs:  # Needs come first, so one pass finds them all.
        # Nothing is built on a `wait-for` job, so what is sound need not follow it.
        sound = job.state is JobState.PASSED or job.state.pending
        if job.counted and not (built_on if sound else again.keys()).isdisjoint(job.needs):
            again[job.key] = job
            built_on |= set() if job.kind is JobKind.WAIT_FOR else {job.key}
    # A benchmark cannot start while a build of its baseline stays interrupted.
    interrupted = (JobState.CANCELLED, JobState.STUCK)
    builds = [job for job in jobs if job.purpose is Purpose.BASELINE_BUILD]
    return [*again.values(), *(job for job in builds if job.state in interrupted)]
