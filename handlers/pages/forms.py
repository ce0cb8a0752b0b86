"""The forms that cancel, rerun and start runs, for people with write access."""

from collections.abc import Iterator
from contextlib import contextmanager
from hmac import compare_digest
from urllib.parse import parse_qsl

from aiohttp import web
from pydantic import BaseModel, Field
from yarl import URL

from bot.github.client import GitHubError
from bot.model import Inputs, Repository
from bot.operations.base import ForbiddenError, InvalidArgumentError, OperationError, Operator
from bot.operations.runs import cancel_run, rerun_run
from bot.operations.start import pipeline_of_ref, start_run
from bot.pipeline.inputs import input_values
from bot.pipeline.schema import Input
from bot.store.queries.api_tokens import Role
from handlers.common import body_of
from handlers.pages.repository import REPOSITORY, repository_in_path
from handlers.pages.request import PageError, PageRequest, page, validated
from handlers.pages.runs import RUN, run_in_path
from handlers.pages.viewers import Session

MAX_FORM_BYTES = 64 * 1024
INPUT_PREFIX = "input."

_STATUSES: dict[type, int] = {InvalidArgumentError: 400, ForbiddenError: 403}

routes = web.RouteTableDef()


class Form(BaseModel):
    """The fields of all three forms."""

    ref: str | None = Field(None, max_length=1000)
    jobs: list[str] = []
    inputs: dict[str, str] = {}
    load: bool = False
    """Only show the form for this ref."""


class StartPage(BaseModel):
    repository: str
    ref: str
    sha: str | None = None
    jobs: list[str] = []
    inputs: dict[str, Input] = {}
    values: Inputs = {}
    chosen_jobs: list[str] = []
    error: str | None = None


@routes.post(f"{RUN}/{{action:cancel|rerun}}")
@page
async def cancel_or_rerun(request: PageRequest) -> web.Response:
    services, form = request.services, await _posted(request)
    async with services.store.transaction() as tx:
        run, repository = await run_in_path(request, tx)
    by = await writer_of(request, repository)
    with as_page_errors():
        if request.http.match_info["action"] == "cancel":
            await cancel_run(services, by, run.id)
        else:
            await rerun_run(services, by, run.id, form.jobs)
    services.wakeup.notify()
    return request.redirect(f"/runs/{run.id}")


@routes.get(f"{REPOSITORY}/start")
@page
async def start_form(request: PageRequest) -> web.Response:
    repository = repository_in_path(request)
    await writer_of(request, repository)
    return await _show_start_form(request, repository, request.query(Form))


@routes.post(f"{REPOSITORY}/start")
@page
async def start(request: PageRequest) -> web.Response:
    form, repository = await _posted(request), repository_in_path(request)
    services, by = request.services, await writer_of(request, repository)
    if form.load:
        return await _show_start_form(request, repository, form)
    try:
        with as_page_errors():
            name = repository.full_name
            run = await start_run(services, by, name, form.ref, form.jobs, form.inputs)
    except PageError as error:
        return await _show_start_form(request, repository, form, error)
    services.wakeup.notify()
    return request.redirect(f"/runs/{run.id}")


async def _show_start_form(
    request: PageRequest, repository: Repository, form: Form, error: PageError | None = None
) -> web.Response:
    """With what was typed into it, if that was refused."""
    ref = form.ref or repository.default_branch
    shown = StartPage(repository=repository.full_name, ref=ref, chosen_jobs=form.jobs)
    try:
        with as_page_errors():
            contents = request.services.github.api(repository).contents
            shown.sha, pipeline = await pipeline_of_ref(contents, ref, await contents.tip(ref))
        shown.jobs, shown.inputs = list(pipeline.jobs), pipeline.inputs
        defaults = input_values(pipeline.inputs, pipeline.on.workflow_dispatch.inputs)
        shown.values = defaults | form.inputs
    except PageError as unusable_ref:
        error = unusable_ref
    shown.error = str(error) if error else None
    response = request.show("start", shown, input_prefix=INPUT_PREFIX)
    response.set_status(error.status if error else 200)
    return response


async def _posted(request: PageRequest) -> Form:
    pairs = await posted_fields(request)
    fields = dict(pairs)  # The last counts, so that a ticked box overrides its hidden field.
    inputs = {k.removeprefix(INPUT_PREFIX): fields[k] for k in fields if k.startswith(INPUT_PREFIX)}
    jobs = [value for name, value in pairs if name == "job"]
    return validated(Form, {**fields, "jobs": jobs, "inputs": inputs})


async def posted_fields(request: PageRequest) -> list[tuple[str, str]]:
    """The fields of a form that one of these pages sent, for this very session."""
    headers, own = request.http.headers, URL(request.services.settings.public_url).origin()
    same_site = headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    if not same_site or headers.get("Origin", str(own)) != str(own):
        raise PageError(403, f"Nothing was done, because the form was not sent from {own}.")
    expected = _session(request).csrf_token
    try:
        body = await body_of(request.http, MAX_FORM_BYTES)
    except web.HTTPRequestEntityTooLarge as error:
        raise PageError(413, f"A form may have at most {MAX_FORM_BYTES:,} bytes.") from error
    pairs = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
    if not compare_digest(dict(pairs).get("csrf", "").encode(), expected.encode()):
        raise PageError(403, "The form is not of this sign-in. Reload its page, and try again.")
    return pairs


def _session(request: PageRequest) -> Session:
    if request.viewer.session is None:
        raise PageError(401, "Sign in to cancel, rerun or start runs.")
    return request.viewer.session


async def writer_of(request: PageRequest, repository: Repository) -> Operator:
    """Nothing of this is remembered, so a right or a sign-in that was revoked ends at once."""
    github, name = request.services.github, repository.full_name
    with as_page_errors():
        try:
            login = await github.users.login(_session(request).token)
        except GitHubError as error:
            if error.status != 401:
                raise
            raise PageError(401, "GitHub has ended your sign-in. Sign in again.") from error
        role = await github.api(repository).pulls.role(login)
    if role.permission not in ("write", "admin"):
        raise PageError(403, f"This needs write access to {name}, which {login} does not have.")
    return Operator(login, "page", Role.OPERATE, [name])


@contextmanager
def as_page_errors() -> Iterator[None]:
    try:
        yield
    except OperationError as error:
        raise PageError(_STATUSES.get(type(error), 409), str(error)) from error
    except GitHubError as error:
        raise PageError(502, f"Nothing was done, since GitHub did not answer: {error}") from error
