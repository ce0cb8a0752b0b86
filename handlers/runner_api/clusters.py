"""The routes of a cluster's provisioner, and of the one-shot runners that it submits."""

from aiohttp import web

from bot import protocol
from bot.asyncutil import wait_at_most
from bot.fleet.clusters import ClusterService
from bot.fleet.placements import FRESH_SECONDS
from bot.protocol import PREFIX
from handlers.common import SERVICES, answer, body_of, parsed, problem
from handlers.runner_api.attempts import (
    ATTEMPT,
    MAX_MESSAGE_BYTES,
    attempt_ended,
    bearer,
    can_wait,
    signed_in_runner,
)

MAX_REPORT_BYTES = 8 * 2**20

routes = web.RouteTableDef()


@routes.post(f"{PREFIX}/cluster")
async def poll(request: web.Request) -> web.Response:
    fleet, runner = request.app[SERVICES].fleet, await signed_in_runner(request)
    report = parsed(protocol.ClusterReport, await body_of(request, MAX_REPORT_BYTES))
    if not report.offer.cluster:
        raise problem(web.HTTPBadRequest, "offer.cluster is missing")
    clusters, submit = ClusterService(fleet), list[protocol.Submission]()
    until = await clusters.begin_poll(runner, report)
    try:
        while not submit and fleet.clock() < until and can_wait(request):
            changed = fleet.changed.next_event()
            if report.jobs is not None and await fleet.has_assignment(runner):
                submit = await clusters.submissions(await signed_in_runner(request))
            if not submit:
                await wait_at_most(changed, min(FRESH_SECONDS, until - fleet.clock()))
        return answer(await clusters.orders(runner, submit))
    finally:
        await fleet.end_poll(runner, until, hung_up=not can_wait(request))


@routes.post(f"{ATTEMPT}/start")
async def start(request: web.Request) -> web.Response:
    """With the submission's token. From then on only the token in the message counts."""
    services, attempt_id = request.app[SERVICES], request.match_info["attempt"]
    message = parsed(protocol.Start, await body_of(request, MAX_MESSAGE_BYTES))
    clusters = ClusterService(services.fleet)
    async with services.store.transaction() as tx:
        submitted = await tx.leases.holder(attempt_id, bearer(request))
    if submitted and (assignment := await clusters.start(submitted, message)):
        return answer(assignment)
    async with services.store.transaction() as tx:
        started = await tx.leases.holder(attempt_id, message.token)
    if started and (assignment := await clusters.repeat_start(started, message)):
        return answer(assignment)
    if submitted or started:
        raise attempt_ended()
    raise problem(web.HTTPUnauthorized, "this token is not that attempt's, or has been used")
