"""The routes by which runners take work and report on it."""

from contextlib import suppress

import structlog
from aiohttp import web

from bot import protocol
from bot.asyncutil import wait_at_most
from bot.fleet.alerts import record_full_store
from bot.fleet.leases import CLAIM_SECONDS
from bot.fleet.placements import FRESH_SECONDS
from bot.github.client import GitHubError
from bot.model import Attempt, Phase
from bot.protocol import PREFIX
from bot.store.errors import FullError, TryAgainError
from bot.store.queries.leases import LeasedAttempt
from bot.store.queries.runners import RunnerRecord, digest
from handlers.common import SERVICES, answer, body_of, parsed, problem, too_large

ATTEMPT = f"{PREFIX}/attempts/{{attempt}}"
QUEUED = f"{PREFIX}/queued/{{queued}}"
"""The routes that only read are here too, for a runner that prepares an attempt."""
RENEW_SECONDS = 15
MAX_MESSAGE_BYTES = 2**18

log = structlog.get_logger()
routes = web.RouteTableDef()


@routes.post(f"{PREFIX}/claim")
async def claim(request: web.Request) -> web.Response:
    fleet, runner = request.app[SERVICES].fleet, await signed_in_runner(request)
    offer = parsed(protocol.Offer, await body_of(request, MAX_MESSAGE_BYTES))
    if offer.cluster:
        raise problem(web.HTTPBadRequest, f"a provisioner polls {PREFIX}/cluster")
    until = await fleet.begin_poll(runner, offer)
    try:
        while fleet.clock() < until and can_wait(request):
            changed = fleet.changed.next_event()
            is_assigned = await fleet.has_assignment(runner)
            if is_assigned and (assignment := await fleet.claim(await signed_in_runner(request))):
                return answer(assignment)
            await wait_at_most(changed, FRESH_SECONDS)
        return web.Response(status=204)
    finally:
        await fleet.end_poll(runner, until, hung_up=not can_wait(request))


@routes.post(f"{PREFIX}/prepare")
async def prepare(request: web.Request) -> web.Response:
    """Answers when the runner should prepare other jobs than it does."""
    fleet, runner = request.app[SERVICES].fleet, await signed_in_runner(request)
    has = parsed(protocol.Preparing, await body_of(request, MAX_MESSAGE_BYTES)).attempts
    until = fleet.clock() + CLAIM_SECONDS
    while fleet.clock() < until and can_wait(request):
        changed = fleet.changed.next_event()
        if preparations := await fleet.preparations(runner, has):
            await signed_in_runner(request)  # Its token may have been replaced meanwhile.
            return answer(preparations)
        await wait_at_most(changed, FRESH_SECONDS)
    return web.Response(status=204)


@routes.post(f"{PREFIX}/health")
async def report_health(request: web.Request) -> web.Response:
    runner = await signed_in_runner(request)
    health = parsed(protocol.Health, await body_of(request, MAX_MESSAGE_BYTES))
    await request.app[SERVICES].fleet.report_health(runner, health)
    return web.Response(status=204)


@routes.post(f"{ATTEMPT}/renew")
async def renew(request: web.Request) -> web.Response:
    """Answers late, so that a cancellation reaches the runner at once."""
    services, attempt = request.app[SERVICES], await leased_attempt(request)
    fleet, seconds = services.fleet, min(RENEW_SECONDS, services.settings.lease_seconds / 6)
    renewed = await fleet.renew(attempt.id)
    if not renewed or await fleet.cancellations.wait_for_end(attempt.id, seconds):
        raise attempt_ended()
    return web.Response(status=204)


@routes.put(f"{ATTEMPT}/log")
async def append_log(request: web.Request) -> web.Response:
    attempt = await leased_attempt(request, running=False)
    if not attempt.occupying:  # A cancelled job still gets to say how it stopped.
        raise attempt_ended()
    offset = request.query.get("offset", "")
    if not (offset.isdecimal() and len(offset) < 20):
        raise problem(web.HTTPBadRequest, "offset must be a whole number")
    chunk = await body_of(request, protocol.MAX_LOG_CHUNK_BYTES)
    if int(offset) + len(chunk) > protocol.MAX_LOG_BYTES:
        raise too_large(protocol.MAX_LOG_BYTES)
    blobs = request.app[SERVICES].store.blobs
    try:
        size, full = await blobs.append_log(attempt.id, int(offset), chunk), False
    except FullError as error:  # Not 503, or the result would wait behind the log.
        await note_full_store(request, error)
        size, full = await blobs.log_size(attempt.id), True
    return answer(protocol.LogOffset(size=size, store_is_full=full))


@routes.post(f"{ATTEMPT}/git-token")
@routes.post(f"{QUEUED}/git-token")
async def git_token(request: web.Request) -> web.Response:
    services, attempt = request.app[SERVICES], await leased_or_prepared(request)
    assert attempt.task
    async with services.store.transaction() as tx:
        repository = await tx.repositories.get(attempt.task.repository_id)
    asker = f"{attempt.id} {digest(bearer(request))}"  # Several runners may prepare one attempt.
    try:
        token = await services.github.clone_tokens.of(repository, asker)
    except GitHubError as error:
        raise problem(web.HTTPBadGateway, f"GitHub gave no token: {error}") from error
    return answer(protocol.GitToken(token=token))


@routes.post(f"{ATTEMPT}/image")
@routes.post(f"{QUEUED}/image")
async def pin_image(request: web.Request) -> web.Response:
    attempt = await leased_or_prepared(request)
    pin = parsed(protocol.ImagePin, await body_of(request, MAX_MESSAGE_BYTES))
    offered = pin.digest if isinstance(attempt, LeasedAttempt) else None
    async with request.app[SERVICES].store.transaction() as tx:
        digest = await tx.runs.pin_image(attempt.run_id, pin.image, offered)
    return answer(protocol.ImagePin(image=pin.image, digest=digest))


@routes.post(f"{ATTEMPT}/release")
async def release(request: web.Request) -> web.Response:
    attempt = await leased_attempt(request, running=False)
    health = parsed(protocol.Health, await body_of(request, MAX_MESSAGE_BYTES))
    await request.app[SERVICES].fleet.release(attempt, health)
    return web.Response(status=204)


@routes.post(f"{ATTEMPT}/result")
async def finish(request: web.Request) -> web.Response:
    attempt = await leased_attempt(request, running=False)
    result = parsed(protocol.Result, await body_of(request, protocol.MAX_RESULT_BYTES))
    if attempt.task:  # The first release's runners drop an output, and pass.
        result = result.requiring(attempt.task.job.outputs)
    if not await request.app[SERVICES].fleet.finish(attempt, result):
        raise attempt_ended()
    return web.Response(status=204)


async def signed_in_runner(request: web.Request) -> RunnerRecord:
    async with request.app[SERVICES].store.transaction() as tx:
        runner = await tx.runners.with_token(bearer(request))
    if runner is None:
        raise problem(web.HTTPUnauthorized, "the runner's token is wrong, or was revoked")
    return runner


def can_wait(request: web.Request) -> bool:
    connected = request.transport is not None and not request.transport.is_closing()
    return connected and not request.app[SERVICES].fleet.closed


async def note_full_store(request: web.Request, error: FullError) -> None:
    services = request.app[SERVICES]
    log.warning("the store is full", error=str(error))
    services.store.found_full.set()
    with suppress(TryAgainError):
        await record_full_store(services.store, services.clock)


def bearer(request: web.Request) -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


async def leased_attempt(request: web.Request, *, running: bool = True) -> LeasedAttempt:
    """The attempt in the path, for the runner that holds its token."""
    async with request.app[SERVICES].store.transaction() as tx:
        attempt = await tx.leases.holder(request.match_info["attempt"], bearer(request))
    if attempt is None or attempt.started_at is None:  # A submission's token can only start it.
        raise problem(web.HTTPUnauthorized, "this token is not that attempt's")
    if running and attempt.phase is not Phase.RUNNING:
        raise attempt_ended()
    return attempt


async def leased_or_prepared(request: web.Request) -> Attempt:
    """The attempt in the path. Under QUEUED, the token is that of a runner which prepares it."""
    if "queued" not in request.match_info:
        return await leased_attempt(request)
    fleet, runner = request.app[SERVICES].fleet, await signed_in_runner(request)
    if attempt := await fleet.prepared_by(runner, request.match_info["queued"]):
        return attempt
    raise problem(web.HTTPConflict, "this runner is not to prepare that attempt")


def attempt_ended() -> web.HTTPError:
    return problem(web.HTTPConflict, "the attempt was cancelled, or its lease ran out")
