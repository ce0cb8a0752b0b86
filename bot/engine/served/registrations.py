"""Registers an attempt's just-in-time runner with GitHub, and removes it again."""

from collections import deque
from weakref import WeakKeyDictionary

import structlog

from bot.engine.actions.dispatch import LOST_SECONDS
from bot.engine.served.queue import could_take_another
from bot.engine.services import ReconcileContext, Services
from bot.github.client import GitHubClient, GitHubError
from bot.github.runners import DEFAULT_GROUP_ID, PERMISSIONS, SelfHostedRunners
from bot.model import RUNNER_PREFIX, Attempt, Phase, ServedRun
from bot.protocol import ActionsRelease, JitConfig, Outcome, Platform, Result
from bot.render import wording

IDLE_SECONDS = 60
"""GitHub hands a queued job to a runner within seconds."""
REGISTRATIONS_PER_MINUTE = 170
"""GitHub allows 180 writes a minute to a route. One more would hold up every hook and check."""

_registered_at = WeakKeyDictionary[GitHubClient, deque[float]]()

log = structlog.get_logger()


class RegistrationError(Exception):
    """A request that would only fail again. The message is for the job's row in the check."""


async def release_for(services: Services, attempt: Attempt, platform: Platform) -> ActionsRelease:
    if release := await (await _runners(services, attempt)).release(platform):
        return release
    reason = wording("no_actions_release", platform=platform)
    raise RegistrationError(reason)


async def register(services: Services, attempt: Attempt) -> JitConfig:
    """The intent is stored first, so that a registration whose answer is lost is still removed."""
    assert attempt.task and attempt.task.actions and attempt.jit_runner
    if attempt.task.actions.to_refuse:
        await _withdraw_if_risky(services, attempt)
    runners, name = await _runners(services, attempt), RUNNER_PREFIX + attempt.id
    _take_turn(runners.client, services.clock())
    group_id = await _group_id(runners, attempt.task.actions.group)
    await _note(services, attempt, scope=runners.scope, id=None)
    if attempt.jit_runner.scope:  # The runner asks again. Nothing has used those credentials.
        await runners.remove(name, None)
    registration = await runners.register(name, attempt.task.actions.labels, group_id)
    await _note(services, attempt, id=registration.id, registered_at=services.clock())
    return JitConfig(encoded=registration.encoded_jit_config)


async def _withdraw_if_risky(services: Services, attempt: Attempt) -> None:
    """A job that may run has been queued while this refusal waited for a machine."""
    assert attempt.task
    async with services.store.transaction() as tx:
        if is_risky := await could_take_another(tx, attempt.task):
            await tx.subjects.wake_run(
                (await tx.attempts.locked(attempt.id)).run_id, services.clock()
            )
            await tx.attempts.withdraw([attempt.id], wording("unwanted"), services.clock())
    if is_risky:
        services.fleet.changed.notify()
        raise RegistrationError(wording("unwanted"))


async def sync_registrations(
    context: ReconcileContext, served: ServedRun, queued: dict[int, bool]
) -> list[float]:
    """Ends idle runners, and removes what ended ones left. Returns when to look again.

    `queued` says of each job that wants a runner whether it may run.
    """
    moments = []
    for attempt in served.attempts:
        if not (jit := attempt.jit_runner):
            continue
        if attempt.phase is Phase.RUNNING and not jit.taken:
            assert attempt.task and attempt.task.actions
            wanted = jit.job_id in queued and not (
                attempt.task.actions.to_refuse and queued[jit.job_id]
            )
            moments.append(await _end_if_idle(context, attempt, wanted=wanted))
        elif attempt.phase is Phase.DONE and attempt.in_actions:
            # GitHub itself drops a runner that has reported the end of its job.
            has_reported = attempt.outcome is not Outcome.MACHINE_FAULT and not attempt.is_reset
            if (jit.taken and has_reported) or await _remove(context, attempt):
                async with context.store.transaction() as tx:
                    await tx.dispatches.close(attempt.id)
            else:
                moments.append(context.clock() + LOST_SECONDS)
    return [moment for moment in moments if moment]


def _take_turn(installation: GitHubClient, now: float) -> None:
    """Raises GitHubError while it is too soon, and the runner asks again."""
    recent = _registered_at.setdefault(installation, deque(maxlen=REGISTRATIONS_PER_MINUTE))
    if len(recent) == recent.maxlen and (wait := recent[0] + 60 - now) > 0:
        raise GitHubError("registrations are being paced", retry_after=wait)
    recent.append(now)


async def _end_if_idle(
    context: ReconcileContext, attempt: Attempt, *, wanted: bool
) -> float | None:
    """It may be taking a job this moment, so it is stopped only once GitHub has let it go."""
    jit, now = attempt.jit_runner, context.clock()
    assert jit
    deadline = (jit.registered_at or now) + IDLE_SECONDS
    if wanted and now < deadline:
        return deadline
    if not await _remove(context, attempt):
        return now + context.settings.settle_seconds
    async with context.store.transaction() as tx:
        if (await tx.attempts.locked(attempt.id)).jit_runner != jit:
            return now
        idle = Result(
            outcome=Outcome.CANCELLED, reason=wording("runner_idle" if wanted else "unwanted")
        )
        await tx.attempts.finish(attempt.id, idle, now, is_reset=not wanted, in_actions=False)
    context.fleet.changed.notify()
    return now


async def _remove(context: ReconcileContext, attempt: Attempt) -> bool:
    """False while GitHub says that it has a job."""
    jit = attempt.jit_runner
    assert jit and attempt.task
    if jit.scope is None:
        return True
    async with context.store.transaction() as tx:
        repository = await tx.repositories.get(attempt.task.repository_id)
    try:
        runners = context.github.runners(repository, jit.scope)
        return await runners.remove(RUNNER_PREFIX + attempt.id, jit.id)
    except GitHubError as error:
        if not error.is_final:
            raise
        log.warning("cannot remove a runner", attempt=attempt.id, error=str(error))
        return True  # GitHub drops it after a day.


async def _runners(services: Services, attempt: Attempt) -> SelfHostedRunners:
    assert attempt.task and attempt.task.actions
    group = attempt.task.actions.group
    async with services.store.transaction() as tx:
        repository = await tx.repositories.get(attempt.task.repository_id)
    if scope := await services.github.runner_scope(repository, group):
        return services.github.runners(repository, scope)
    reason = wording("may_not_register", permissions=PERMISSIONS, group=group)
    raise RegistrationError(reason)


async def _group_id(runners: SelfHostedRunners, name: str | None) -> int:
    if name is None:
        return DEFAULT_GROUP_ID
    for group in await runners.groups():
        if group.name.casefold() == name.casefold():
            return group.id
    reason = wording("no_runner_group", group=name)
    raise RegistrationError(reason)


async def _note(services: Services, attempt: Attempt, **changes: object) -> None:
    async with services.store.transaction() as tx:
        attempt = await tx.attempts.locked(attempt.id)
        assert attempt.jit_runner
        runner = attempt.jit_runner.model_copy(update=changes)
        await tx.attempts.set_jit_runner(attempt.id, runner, in_actions=True)
        await tx.subjects.wake_run(attempt.run_id, services.clock())
    if attempt.phase is not Phase.RUNNING:
        raise RegistrationError(wording("unwanted"))
