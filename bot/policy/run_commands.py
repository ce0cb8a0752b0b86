"""Rerunning, cancelling and overriding jobs."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase

from bot.model import JobState, JobStatus, Override, Phase
from bot.pipeline.globs import matches
from bot.policy.effects import Effect, RefusalError, Request
from bot.policy.trust import head_stood_before

MAX_CHOSEN_TESTS = 50
MAX_CHOICES = 20
WEBHOOK_DELAY_SECONDS = 60
"""A head that was first seen this soon after a command may have been pushed before it."""

_UNSUCCESSFUL = (JobState.FAILED, JobState.CANCELLED, JobState.STUCK, JobState.BLOCKED)
# No leading hyphen, so that a test's name can never be taken for an option.
_TEST = re.compile(r"\w[\w./+-]*(::[\w.:+=,\[\]-]+)?")


def rerun_failed(request: Request, _: list[str]) -> Effect:
    failed = [job for job in request.jobs if job.counted and job.state in _UNSUCCESSFUL]
    return Effect(rerun=_with_dependents(failed, request.jobs))


def rerun(request: Request, arguments: list[str]) -> Effect:
    if not arguments:
        raise RefusalError("usage", usage="/rerun <job or glob>...")
    chosen: list[JobStatus] = []
    while arguments:
        jobs, arguments = _take_jobs(arguments, request.jobs)
        chosen += jobs
    idle = [job for job in chosen if job.state.left_out or job.state is JobState.HELD]
    if len(idle) == len(chosen):
        raise RefusalError("not_run", job=idle[0].name, reason=idle[0].standing.reason)
    finished = [job for job in chosen if not job.state.pending and job not in idle]
    return Effect(rerun=_with_dependents(finished, request.jobs))


def rerun_all(_request: Request, _: list[str]) -> Effect:
    return Effect(new_run=True)


def rerun_clicked(request: Request, _: list[str]) -> Effect:
    """GitHub's own Re-run: the failures if there are any, else everything that has finished."""
    effect = rerun_failed(request, [])
    if effect.rerun or any(job.state.pending for job in request.jobs):
        return effect
    return Effect(rerun=[job.name for job in request.jobs if job.counted])


def cancel(request: Request, _: list[str]) -> Effect:
    if not head_stood_before(request.act, request.facts.snapshot.subject, -WEBHOOK_DELAY_SECONDS):
        raise RefusalError("head_moved", sha=request.head_sha)
    return Effect(cancel=[job.name for job in request.jobs if job.state.pending])


def override(request: Request, arguments: list[str]) -> Effect:
    jobs, reason = _take_jobs(arguments, request.jobs) if arguments else ([], [])
    if not reason:
        raise RefusalError("usage", usage="/override-ci <job> <reason>")
    failed = [job for job in jobs if job.state is JobState.FAILED]
    if not failed:
        raise RefusalError("not_failed", job=jobs[0].name)
    if not head_stood_before(request.act, request.facts.snapshot.subject, quiet_seconds=0):
        raise RefusalError("head_moved", sha=request.head_sha)
    accepted = Override(by=request.person.login, reason=" ".join(reason))
    return Effect(overrides={job.name: accepted for job in failed})


def rerun_test(request: Request, arguments: list[str]) -> Effect:
    tests = list(dict.fromkeys(word.strip("`'\"") for word in arguments))
    if not tests:
        raise RefusalError("usage", usage="/rerun-test <file[::test]>...")
    if len(tests) > MAX_CHOSEN_TESTS:
        raise RefusalError("too_many", what="tests", limit=MAX_CHOSEN_TESTS)
    if len(request.facts.run.wishes.chosen_tests) >= MAX_CHOICES:
        raise RefusalError("too_many", what="runs of chosen tests", limit=MAX_CHOICES)
    declared = [job.rerun_test for job in request.facts.pipeline.jobs.values() if job.rerun_test]
    for test in tests:
        file = test.split("::")[0]
        if not _TEST.fullmatch(test) or ".." in file.split("/"):
            raise RefusalError("bad_test", test=test)
        if not any(matches(chosen.paths, file) for chosen in declared):
            paths = [path for chosen in declared for path in chosen.paths]
            raise RefusalError("unknown_test", test=test, paths=paths)
    return Effect(chosen_tests=tests)


def rerun_group(request: Request, arguments: list[str]) -> Effect:
    if not arguments:
        raise RefusalError("usage", usage="/rerun-group <group>...")
    groups: dict[str, list[str]] = {}
    for job in request.facts.pipeline.jobs.values():
        for name, tests in job.rerun_test.groups.items() if job.rerun_test else []:
            groups.setdefault(name.casefold(), []).extend(tests)
    for name in arguments:
        if name.casefold() not in groups:
            raise RefusalError("unknown_group", group=name, groups=list(groups))
    return rerun_test(request, [test for name in arguments for test in groups[name.casefold()]])


def _take_jobs(words: list[str], jobs: list[JobStatus]) -> tuple[list[JobStatus], list[str]]:
    """The jobs that the first words name, and the other words. A name may hold spaces."""
    for count in range(len(words), 0, -1):
        name = " ".join(words[:count]).strip("`'\"").casefold()
        if found := [job for job in jobs if " ".join(job.name.casefold().split()) == name]:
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


def _with_dependents(chosen: Iterable[JobStatus], jobs: list[JobStatus]) -> list[str]:
    """What was built on a job's old result must not outlive it."""
    names = dict.fromkeys(job.name for job in chosen)
    watchers = {job.name for job in jobs if _only_watches(job)}
    for job in jobs:  # Needs come first, so one pass finds them all.
        # Nothing is built on a `wait-for` job, so what is sound need not follow it.
        sound = job.state is JobState.PASSED or job.state.pending
        sources = set(job.needs) - watchers if sound else set(job.needs)
        if job.counted and not sources.isdisjoint(names):
            names[job.name] = None
    # A benchmark cannot start while a build of its baseline stays interrupted.
    interrupted = (JobState.CANCELLED, JobState.STUCK)
    return [*names, *(job.name for job in jobs if job.builds_baseline and job.state in interrupted)]


def _only_watches(job: JobStatus) -> bool:
    return job.standing.attempt is not None and job.standing.attempt.phase is Phase.WATCHING
