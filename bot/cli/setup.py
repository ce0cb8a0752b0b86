"""`flopgate setup`."""

import asyncio
import json
import os
import socket
from dataclasses import dataclass, field
from pathlib import Path
from secrets import compare_digest, token_hex, token_urlsafe
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import Any
from urllib.parse import urlsplit

import click
from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from bot.cli.process import run_until_signalled
from bot.github.client import GitHubError
from bot.github.manifest import LONGEST_NAME, AppCredentials, api_url_of, form_url, manifest, redeem
from bot.github.runners import PERMISSIONS
from bot.render import render
from bot.settings import FILE_VARIABLE, LOGIN, Address, settings_file

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'",
    "Cache-Control": "no-store",
}


def _address(_context: object, _option: object, value: str) -> str:
    try:
        address: str = TypeAdapter(Address).validate_python(value)
    except ValidationError as error:
        raise click.BadParameter("write it in full, like https://example.com") from error
    if urlsplit(address).path or any(sign in address for sign in "@?#"):
        raise click.BadParameter("give only the scheme and the host, like https://example.com")
    return address


def _login(_context: object, _option: object, value: str | None) -> str | None:
    if value is not None and not LOGIN.fullmatch(value):
        raise click.BadParameter("write it as in the organisation's address, like acme")
    return value


@click.command()
@click.option(
    "--url",
    prompt="The address at which GitHub and the runners will reach this server",
    metavar="URL",
    callback=_address,
    help="Where GitHub and the runners will reach the server.",
)
@click.option("--org", callback=_login, help="The App's owner.  [default: your own account]")
@click.option(
    "--github",
    default="https://github.com",
    show_default=True,
    metavar="URL",
    callback=_address,
    help="The address of your Enterprise Server.",
)
@click.option("--public", is_flag=True, help="Let accounts other than its owner install the App.")
@click.option(
    "--actions-runners",
    type=click.Choice(sorted(PERMISSIONS)),
    help="Also ask to register runners for Actions jobs, at this level.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="For the page on 127.0.0.1.  [default: a free one]",
)
def setup(
    url: str, org: str | None, github: str, public: bool, actions_runners: str | None, port: int
) -> None:
    """Register the GitHub App, and write its settings to flopgate.env."""
    file = settings_file()
    _check_new_file(file)
    if actions_runners == "organisation" and not (org or public):
        raise click.UsageError(
            "An App of your own account cannot be installed in an organisation. Add --org, or "
            "choose --actions-runners repository."
        )
    app = manifest().with_runners(actions_runners) if actions_runners else manifest()
    # A name must be unique on all of GitHub, whose form lets the operator change it.
    name = f"{app.name} {org or urlsplit(url).hostname}"[:LONGEST_NAME]
    wanted = app.for_server(url) | {"name": name, "public": public or app.public}
    flow = ManifestFlow(wanted, form_url(github, org), api_url_of(github), file)
    run_until_signalled(flow.serve(port))
    if not flow.saved.is_set():
        raise click.ClickException(
            "Stopped with nothing stored. If GitHub has created the App, delete it in its settings."
        )
    click.echo(flow.describe("done.txt.j2"))


def _check_new_file(file: Path) -> None:
    if os.path.lexists(file):
        raise click.ClickException(
            f"{file} exists, and may hold another App's key. Move it away, or name a new file "
            f"in {FILE_VARIABLE}."
        )
    if os.environ.get("FLOPGATE_APP_ID"):
        raise click.ClickException("FLOPGATE_APP_ID is set, and would hide the new App. Unset it.")
    try:
        TemporaryFile(dir=file.parent).close()
    except OSError as error:
        raise click.ClickException(f"{file} cannot be written: {error.strerror}.") from error


@dataclass
class ManifestFlow:
    """The two pages of GitHub's manifest flow: one posts the manifest, one takes the answer."""

    manifest: dict[str, Any]
    form_url: str
    api_url: str
    file: Path
    state: str = field(default_factory=token_urlsafe)
    secret_key: str = field(default_factory=token_hex)
    app: AppCredentials | None = None
    saved: asyncio.Event = field(default_factory=asyncio.Event)
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def serve(self, port: int) -> None:
        application = web.Application()
        application.router.add_get("/", self._show_form)
        application.router.add_get("/registered", self._finish)
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        try:
            listener = socket.create_server(("127.0.0.1", port))
            await web.SockSite(runner, listener).start()
            where = {"port": listener.getsockname()[1], "host": socket.gethostname()}
            click.echo(self.describe("start.txt.j2", **where))
            await self.saved.wait()
        finally:
            await runner.cleanup()  # Waits for a page that is still fetching the credentials.

    def describe(self, template: str, **values: Any) -> str:
        return render(f"setup/{template}", **vars(self), **values)

    async def _show_form(self, request: web.Request) -> web.Response:
        self._check_state(request)
        # The browser's own address for this page, which a tunnel may have given another port.
        redirect = {"redirect_url": f"http://{request.host}/registered"}
        return self._page("offer", posted=json.dumps(self.manifest | redirect))

    async def _finish(self, request: web.Request) -> web.Response:
        """After a failure, reloading the page carries on from where it stopped."""
        self._check_state(request)
        async with self._lock:
            try:
                self.app = self.app or await redeem(self.api_url, request.query.get("code", ""))
            except GitHubError as error:
                return self._failure(f"GitHub did not hand over the credentials: {error}")
            text = self.describe("settings.txt.j2") + "\n"
            try:
                if not self.saved.is_set():
                    _write_new(self.file, text)
            except OSError as error:
                return self._failure(f"{self.file} cannot be written: {error.strerror}.", text)
            self.saved.set()
        return self._page("done")

    def _check_state(self, request: web.Request) -> None:
        """Keeps other users of this machine, and other web sites, from slipping in their App."""
        if not compare_digest(request.query.get("state", "").encode(), self.state.encode()):
            raise web.HTTPForbidden(text="Open the whole address that `flopgate setup` printed.")

    def _failure(self, problem: str, unsaved: str = "") -> web.Response:
        click.echo(f"{problem}\nLeave this running, and reload the page to try again.", err=True)
        return self._page("failure", status=500, problem=problem, unsaved=unsaved)

    def _page(self, step: str, status: int = 200, **values: Any) -> web.Response:
        text = self.describe("page.html.j2", step=step, **values)
        return web.Response(text=text, status=status, content_type="text/html", headers=HEADERS)


def _write_new(file: Path, text: str) -> None:
    """All or nothing, for its owner alone, and never over another file."""
    with NamedTemporaryFile("w", encoding="utf-8", dir=file.parent, prefix=file.name) as draft:
        draft.write(text)
        draft.flush()
        os.fsync(draft.fileno())
        file.hardlink_to(draft.name)
