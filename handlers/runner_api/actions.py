"""The routes by which an attempt gets GitHub's runner program going, and its job admitted."""

from collections.abc import Awaitable

from aiohttp import web
from pydantic import BaseModel

from bot import protocol
from bot.engine.live_state import StaleReadError
from bot.engine.served.admission import JobUnknownError, admit
from bot.engine.served.registrations import RegistrationError, register, release_for
from bot.github.client import GitHubError
from bot.model import Attempt
from handlers.common import SERVICES, answer, body_of, parsed, problem
from handlers.runner_api.attempts import ATTEMPT, MAX_MESSAGE_BYTES, leased_attempt

routes = web.RouteTableDef()


@routes.post(f"{ATTEMPT}/actions-release")
async def actions_release(request: web.Request) -> web.Response:
    attempt = await _actions_attempt(request)
    platform = parsed(protocol.Platform, await body_of(request, MAX_MESSAGE_BYTES))
    return await _answer(release_for(request.app[SERVICES], attempt, platform))


@routes.post(f"{ATTEMPT}/jit-config")
async def jit_config(request: web.Request) -> web.Response:
    attempt = await _actions_attempt(request)
    if attempt.jit_runner and attempt.jit_runner.taken:
        raise problem(web.HTTPBadRequest, "this attempt's runner has had its job")
    return await _answer(register(request.app[SERVICES], attempt))


@routes.post(f"{ATTEMPT}/admission")
async def admission(request: web.Request) -> web.Response:
    attempt = await _actions_attempt(request)
    origin = parsed(protocol.JobOrigin, await body_of(request, MAX_MESSAGE_BYTES))
    return await _answer(admit(request.app[SERVICES], attempt, origin))


async def _actions_attempt(request: web.Request) -> Attempt:
    attempt = await leased_attempt(request)
    if attempt.jit_runner is None:
        raise problem(web.HTTPBadRequest, "this attempt is not for an Actions job")
    return attempt


async def _answer(reply: Awaitable[BaseModel]) -> web.Response:
    """The runner asks again after a 5xx."""
    try:
        return answer(await reply)
    except RegistrationError as error:
        raise problem(web.HTTPFailedDependency, str(error)) from error
    except (JobUnknownError, StaleReadError) as error:
        raise problem(web.HTTPServiceUnavailable, "GitHub's answer is not up to date") from error
    except GitHubError as error:
        if error.is_final and error.status not in (404, 409):  # Those two can be lag.
            raise problem(web.HTTPFailedDependency, f"GitHub refused: {error.detail}.") from error
        raise problem(web.HTTPBadGateway, f"GitHub does not answer: {error}") from error
