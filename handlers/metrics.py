"""GET /metrics, for Prometheus. It names no repository, person or machine."""

from collections import Counter
from collections.abc import Mapping

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from bot.fleet.alerts import OVER_SECONDS
from bot.fleet.views import fleet_view
from handlers.common import SERVICES

WAIT_WINDOW_SECONDS = 3600
QUANTILES = (0.5, 0.95, 0.99)
RUNNER_STATES = ("online", "offline", "drained", "unhealthy")
GPU_STATES = ("idle", "busy", "occupied", "sick", "quarantined", "offline")

routes = web.RouteTableDef()


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    services, registry = request.app[SERVICES], CollectorRegistry()
    now = services.clock()
    async with services.store.transaction() as tx:
        queue, due = await tx.metrics.queue(), await tx.metrics.due_subjects(now)
        waits = await tx.metrics.waits(now - WAIT_WINDOW_SECONDS)
        rate_limits = await tx.metrics.rate_limits()
        failing = await tx.metrics.failing_subjects()
        full_at, outbox = await tx.metrics.store_full_at(), await tx.metrics.outbox()
    runners = (await fleet_view(services.store, now)).runners

    def one(name: str, meaning: str, value: float) -> None:
        Gauge(f"flopgate_{name}", meaning, registry=registry).set(value)

    def each(name: str, meaning: str, label: str, values: Mapping[str, float]) -> None:
        gauge = Gauge(f"flopgate_{name}", meaning, [label], registry=registry)
        for key, value in values.items():
            gauge.labels(key).set(value)

    one("queued_jobs", "Jobs that wait for a runner.", queue.size)
    one("queue_oldest_seconds", "The longest wait in the queue.", now - (queue.oldest_at or now))
    quantiles = {str(q): waits[int(q * len(waits))] if waits else 0 for q in QUANTILES}
    each("queue_wait_seconds", "Waits of the last hour's starts.", "quantile", quantiles)

    states = Counter[str](runner.state for runner in runners)
    each("runners", "Runners.", "state", {state: states[state] for state in RUNNER_STATES})
    states = Counter(
        "offline" if r.state == "offline" else g.state for r in runners for g in r.gpus
    )
    states["busy"] += sum(runner.busy_in_cluster for runner in runners)
    each("gpus", "GPUs.", "state", {state: states[state] for state in GPU_STATES})

    left = {str(key): rate.limit * rate.share_left(now) for key, rate in rate_limits.items()}
    each("github_requests_remaining", "What is left of this hour's limit.", "installation", left)
    limits = {str(key): rate.limit for key, rate in rate_limits.items()}
    each("github_requests_limit", "Requests allowed in an hour.", "installation", limits)

    one("reconciles_due", "Subjects that wait for a reconcile.", due.size)
    one("reconcile_lag_seconds", "The longest of those waits.", now - (due.oldest_at or now))
    one("reconciles_failing", "Subjects whose last reconcile failed.", failing)
    one("notifications_pending", "Messages that wait to be delivered.", outbox.size)
    one("notification_lag_seconds", "The longest of those waits.", now - (outbox.oldest_at or now))
    is_full = services.store.found_full.is_set() or now - full_at < OVER_SECONDS
    one("store_full", "1 if something did not fit in the last 15 minutes.", is_full)
    headers = {"Content-Type": CONTENT_TYPE_LATEST}
    return web.Response(body=generate_latest(registry), headers=headers)
