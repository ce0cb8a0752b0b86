"""POST /webhook: verify, record, answer. The work is left to the engine."""

import hmac
from urllib.parse import parse_qs

from aiohttp import web
from pydantic import SecretStr

from bot.engine.self_report import REQUEST, self_report
from handlers.common import SERVICES, body_of, parsed, problem
from handlers.event_batcher import EventBatcher
from handlers.events import EVENTS
from handlers.events.base import Delivery, Payload

MAX_BODY_BYTES = 25 * 2**20
BATCHER = web.AppKey("batcher", EventBatcher)

routes = web.RouteTableDef()


@routes.post("/webhook")
async def receive(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    body = await body_of(request, MAX_BODY_BYTES)
    if not any(_is_signed(request, body, secret) for secret in services.settings.webhook_secrets):
        raise problem(web.HTTPUnauthorized, "the signature does not match FLOPGATE_WEBHOOK_SECRET")
    if body == REQUEST:
        return web.json_response((await self_report(services)).model_dump(), status=202)
    name = request.headers.get("X-GitHub-Event")
    if name is None:
        raise problem(web.HTTPBadRequest, "the header X-GitHub-Event is missing")
    if request.content_type == "application/x-www-form-urlencoded" and body.startswith(b"payload="):
        body = parse_qs(body.decode(errors="replace")).get("payload", [""])[0].encode()

    payload = parsed(EVENTS.get(name, Payload), body)
    guid = request.headers.get("X-GitHub-Delivery", "")
    delivery = Delivery(guid, services.clock(), services.settings.app_id)
    if reason := payload.ignored_because(delivery):
        return web.Response(status=202, text=f"ignored: {reason}")
    if not services.settings.serves(payload.account):
        return web.Response(status=202, text="ignored: the account is not in FLOPGATE_ACCOUNTS")
    await request.app[BATCHER].record(payload, delivery)
    return web.Response(status=202, text="recorded")


def _is_signed(request: web.Request, body: bytes, secret: SecretStr) -> bool:
    signature = hmac.digest(secret.get_secret_value().encode(), body, "sha256")
    given = request.headers.get("X-Hub-Signature-256", "")
    return given.isascii() and hmac.compare_digest(given, f"sha256={signature.hex()}")
