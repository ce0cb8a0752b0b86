"""The commands that start and cancel bisections, and what approves a fork's range."""

import re
from collections.abc import Mapping

from bot.model.bisections import BisectionPlan, CommitRange, Target
from bot.policy.bisection.targets import CannotBisectError, target_among
from bot.policy.commands.effects import CommandEffect, CommandRequest, RefusalError
from bot.policy.commands.job_commands import require_same_head, take_jobs
from bot.policy.commands.permissions import Permission, approver

_RANGE = re.compile(r"`?([0-9a-f]{7,64})\.\.\.?([0-9a-f]{7,64})`?", re.IGNORECASE)


def bisect(request: CommandRequest, arguments: list[str]) -> CommandEffect:
    """The engine then lists the commits, and `plan_of` may still refuse them."""
    if not (words := _without_range(arguments)):
        raise RefusalError("usage", usage="/bisect <job> [test or case]")
    if not _range_named(request):
        require_same_head(request, quiet_seconds=0)
    legs, rest = take_jobs(words, [job for job in request.jobs if job.counted])
    try:
        return CommandEffect(bisect=target_among(legs, " ".join(rest).strip("`'\""), request.state))
    except CannotBisectError as error:
        raise RefusalError("cannot_bisect", problem=error) from error


def cancel_bisect(_request: CommandRequest, _arguments: list[str]) -> CommandEffect:
    return CommandEffect(stops_bisections=True)


def plan_of(
    request: CommandRequest, target: Target, commits: CommitRange, approvals: Mapping[str, str]
) -> BisectionPlan:
    """A fork's commits that have no approval of their own need a command that names the range.

    That approves them for this bisection alone. A full SHA fixes every commit below it.
    """
    snapshot, named = request.state.snapshot, _range_named(request)
    command = f"/{' '.join(_without_range(request.command_event.words))} {commits}"
    if named not in (None, str(commits)):
        raise RefusalError("not_the_range", command=command)
    rests_on_approval = not snapshot.trusted or snapshot.approved_by is not None
    if rests_on_approval:
        if request.permissions.forks == "never":
            raise RefusalError("no_forks")
        own = commits.shas[1:]  # The start is the base branch's.
        unapproved = [sha for sha in own if not approver(sha, approvals, request.permissions)]
        if unapproved and not (named and request.actor.may(Permission.OPEN_GATES)):
            raise RefusalError("range_unapproved", count=len(unapproved), command=command)
    return BisectionPlan(
        target=target,
        commits=commits,
        spec=request.state.run.spec,
        run_id=request.state.run.id,
        origin=snapshot.subject,
        pull=snapshot.pull,
        started_by=request.actor.login,
        rests_on_approval=rests_on_approval,
    )


def _range_named(request: CommandRequest) -> str | None:
    """Anywhere in the command, so that it binds every command of an alias."""
    found = next(filter(None, map(_RANGE.fullmatch, request.command_event.words)), None)
    return f"{found[1]}..{found[2]}".lower() if found else None


def _without_range(words: list[str]) -> list[str]:
    return [word for word in words if not _RANGE.fullmatch(word)]
