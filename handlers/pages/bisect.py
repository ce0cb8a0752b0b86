"""The form that starts a bisection. The Bisect buttons of other pages fill it in."""

from aiohttp import web
from pydantic import BaseModel

from bot.model import Repository
from bot.operations.bisections import bisect_branch
from handlers.pages.forms import as_page_errors, posted_fields, writer_of
from handlers.pages.repository import REPOSITORY, repository_in_path
from handlers.pages.request import PageError, PageRequest, page, validated

routes = web.RouteTableDef()


class BisectForm(BaseModel):
    job: str = ""
    only: str | None = None
    good: str | None = None
    bad: str | None = None
    run: int | None = None


class BisectPage(BisectForm):
    repository: str
    branch: str
    error: str | None


@routes.get(f"{REPOSITORY}/bisect")
@page
async def bisect_form(request: PageRequest) -> web.Response:
    repository = repository_in_path(request)
    await writer_of(request, repository)
    return _show(request, repository, request.query(BisectForm))


@routes.post(f"{REPOSITORY}/bisect")
@page
async def bisect(request: PageRequest) -> web.Response:
    fields = {name: value.strip() for name, value in await posted_fields(request) if value.strip()}
    form, repository = validated(BisectForm, fields), repository_in_path(request)
    services, by = request.services, await writer_of(request, repository)
    try:
        with as_page_errors():
            first = await bisect_branch(services, by, repository.full_name, **dict(form))
    except PageError as error:
        return _show(request, repository, form, error)
    services.wakeup.notify()
    return request.redirect(f"/runs/{first.id}")


def _show(
    request: PageRequest, repository: Repository, form: BisectForm, error: PageError | None = None
) -> web.Response:
    shown = BisectPage(
        **dict(form),
        repository=repository.full_name,
        branch=repository.default_branch,
        error=str(error) if error else None,
    )
    response = request.show("bisect", shown)
    response.set_status(error.status if error else 200)
    return response
