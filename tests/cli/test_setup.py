"""`flopgate setup`, with the test as the operator's browser, and then the Procfile."""

import asyncio
import html
import json
import os
import re
import stat
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT

import aiohttp
import pytest
from click.testing import CliRunner
from yarl import URL

from bot.cli.setup import setup
from bot.devtools.fake_github.model import FakeApp
from bot.devtools.sandbox.client import SandboxInfo, open_project
from bot.github.manifest import api_url_of, manifest
from bot.github.users import CALLBACK_PATH
from bot.pipeline.schema import PIPELINE_PATH
from bot.runner.agent import claim_loop
from bot.runner.config import RunnerConfig
from bot.runner.gpus.discovery import discover
from bot.service import in_background
from bot.settings import Settings, from_environment
from tests.support.backends import backends
from tests.support.fake_github.server import InstrumentedGitHub
from tests.support.needs import ROOT
from tests.support.openapi import violations
from tests.support.processes import (
    FLOPGATE,
    environment,
    flopgate_in_thread,
    free_port,
    listening,
    redis_server,
    running,
)

REPO = "acme/kernels"
IN_THIS_FOLDER = {"FLOPGATE_ENV_FILE": ""}


@pytest.fixture
async def github(tmp_path, monkeypatch):
    """An Enterprise Server on which the App is yet to be registered."""
    (tmp_path / "server").mkdir()
    monkeypatch.chdir(tmp_path / "server")
    monkeypatch.delenv("FLOPGATE_ENV_FILE")
    async with InstrumentedGitHub.serve(
        tmp_path / "github", FakeApp(7, "unregistered"), "/api/v3"
    ) as github:
        yield github
    assert violations([e for e in github.exchanges if e.by_app or "manifests" in e.path]) == []


@dataclass
class Operator:
    process: asyncio.subprocess.Process
    page: URL
    github: InstrumentedGitHub

    async def open(self, url):
        async with aiohttp.request("GET", url) as response:
            return response.status, html.unescape(await response.text())

    async def submit_form(self):
        """Returns the address that GitHub sends the browser back to."""
        async with aiohttp.request("GET", self.page) as response:
            form = re.search(r'action="(.*?)".*?value="(.*?)"', await response.text(), re.DOTALL)
        self.action, posted = map(html.unescape, form.groups())
        self.manifest = json.loads(posted)
        async with aiohttp.request(
            "POST",
            self.action,
            data={"manifest": posted},
            headers={"Authorization": f"Bearer {self.github.add_user('admin')}"},
            allow_redirects=False,
        ) as response:
            assert response.status == 302, await response.text()
            return URL(response.headers["Location"])

    async def outcome(self):
        output, _ = await self.process.communicate()
        return self.process.returncode, output.decode()


@asynccontextmanager
async def setting_up(github, *options):
    process = await asyncio.create_subprocess_exec(
        *(FLOPGATE, "setup", "--github", github.web_url, *options),
        env=environment(IN_THIS_FOLDER),
        stdout=PIPE,
        stderr=STDOUT,
    )
    try:
        said = (await process.stdout.readuntil(b"Waiting")).decode()
        page = URL(re.search(r"http://\S+", said)[0])
        assert f"ssh -N -L {page.port}:127.0.0.1:{page.port} " in said
        yield Operator(process, page, github)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


@asynccontextmanager
async def procfile_processes(port):
    """Runs the Procfile's own lines as a hosting platform would, and gives their environment."""
    lines = dict(line.split(": ", 1) for line in (ROOT / "Procfile").read_text().splitlines())
    redis_port = free_port()
    async with backends.database() as database_url, redis_server(redis_port):
        env = IN_THIS_FOLDER | {
            "PATH": f"{Path(FLOPGATE).parent}:{os.environ['PATH']}",
            "PORT": str(port),
            "DATABASE_URL": database_url,
            "REDIS_URL": f"redis://127.0.0.1:{redis_port}",
        }
        async with (
            running("sh", "-c", f"exec {lines['web']}", env=env),
            running("sh", "-c", f"exec {lines['worker']}", env=env) as worker,
        ):
            await listening(port)
            yield env
            assert worker.returncode is None
    assert not Path("flopgate-data/flopgate.db").exists()


def first_pipeline():
    manual = (ROOT / "docs/quickstart.md").read_text()
    return re.search(r"```yaml\n(version:.*?)```", manual, re.S)[1]


@pytest.mark.slow
async def test_from_setup_to_a_green_check(github, tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    files = {PIPELINE_PATH: first_pipeline(), "run-tests.sh": 'test "$FLOPGATE_GPUS" = sim-0\n'}
    await github.create_repository(REPO, roles={"admin": "admin", "writer": "write"}, files=files)

    async with setting_up(github, "--url", url, "--org", "acme") as operator:
        status, page = await operator.open(await operator.submit_form())
        code, output = await operator.outcome()

    assert (status, code) == (200, 0), output
    assert URL(operator.action).path == "/organizations/acme/settings/apps/new"
    assert operator.manifest["default_permissions"] == manifest().default_permissions
    assert operator.manifest["callback_urls"] == [url + CALLBACK_PATH]
    install = f"{github.web_url}/apps/flopgate-acme/installations/new"
    assert install in page and install in output and "flopgate serve" in output
    [file] = Path.cwd().iterdir()
    assert (file.name, stat.S_IMODE(file.stat().st_mode)) == ("flopgate.env", 0o600)
    settings = from_environment(Settings)
    for secret in (settings.secret_key, settings.webhook_secret, settings.client_secret):
        assert secret.get_secret_value() not in output + page

    async with procfile_processes(port) as env:
        token = (await flopgate_in_thread("token", "create", "gpu-1", env=env)).stdout
        config = RunnerConfig("first-run", tmp_path / "runner", labels=["gpu"], host_jobs=True)
        access = SandboxInfo(
            api_url=github.api_url,
            bot_url=url,
            repo=REPO,
            fork="",
            git_urls={"repo": github.git_url(REPO, "admin")},
            tokens={login: github.add_user(login) for login in ("admin", "writer")},
        )
        async with (
            in_background(claim_loop.serve(config, url, token.strip(), discover(1))),
            open_project(access, tmp_path / "clone") as project,
        ):
            pr = await project.open_pull_request({"a.py": "1"})
            await pr.check("action_required")
            await pr.comment("/run-ci")
            await pr.check("success", says="1 of 1")


async def test_a_strangers_answer_is_refused_and_no_failure_loses_the_credentials(github):
    file = Path("flopgate.env")
    async with setting_up(github, "--url", "https://ci.example.com/", "--public") as operator:
        assert (await operator.open(operator.page.with_query(None)))[0] == 403
        answer = await operator.submit_form()
        assert (await operator.open(answer.update_query(state="guéssed")))[0] == 403
        assert github.exchanges == []

        status, page = await operator.open(answer.update_query(code="mistyped"))
        assert (status, "gave 404" in page, "mistyped" in page) == (500, True, False)

        file.write_text("Another App's key.")
        status, page = await operator.open(answer)
        assert (status, file.read_text()) == (500, "Another App's key.")

        file.unlink()
        assert (await operator.open(answer))[0] == 200
        code, output = await operator.outcome()

    assert (code, "File exists" in output, "PRIVATE KEY" in output) == (0, True, False)
    assert file.read_text() in page
    assert URL(operator.action).path == "/settings/apps/new"
    settings = from_environment(Settings)
    assert (operator.manifest["public"], settings.accounts) == (True, {"admin"})
    assert (settings.app_id, settings.public_url) == (7, "https://ci.example.com")


@pytest.mark.parametrize(
    ("level", "permission"),
    [("organisation", "organization_self_hosted_runners"), ("repository", "administration")],
)
async def test_serving_actions_jobs_asks_for_one_more_permission(github, level, permission):
    await github.create_repository(REPO, roles={"admin": "admin"}, files={"README.md": ""})
    options = "--url", "https://ci.example.com", "--org", "acme", "--actions-runners", level
    async with setting_up(github, *options) as operator:
        _, page = await operator.open(operator.page)
        await operator.submit_form()

    usual = manifest().default_permissions
    assert permission not in usual
    assert operator.manifest["default_permissions"] == usual | {permission: "write"}
    assert f"<li>write {permission.replace('_', ' ')}</li>" in page


async def test_what_would_go_wrong_later_stops_it_before_github_is_asked(github):
    Path("old.env").write_text("FLOPGATE_APP_ID=1")
    arguments = "--github", github.web_url, "--url", "https://ci.example.com"
    for options, env, complaint in [
        ([], {"FLOPGATE_ENV_FILE": "old.env"}, "old.env exists"),
        ([], {"FLOPGATE_ENV_FILE": "absent/new.env"}, "cannot be written"),
        ([], {"FLOPGATE_APP_ID": "1"}, "would hide the new App"),
        (["--url", "ci.example.com"], {}, "write it in full"),
        (["--url", "https://ci.example.com/webhook"], {}, "only the scheme and the host"),
        (["--org", "acme/kernels"], {}, "like acme"),
        (["--actions-runners", "organisation"], {}, "Add --org"),
    ]:
        result = CliRunner().invoke(setup, [*arguments, *options], env=env)
        assert result.exit_code and complaint in result.output, result.output
    assert [file.read_text() for file in Path.cwd().iterdir()] == ["FLOPGATE_APP_ID=1"]


def test_each_kind_of_github_has_its_api_in_its_own_place():
    assert api_url_of("https://github.com") == Settings.model_fields["github_api_url"].default
    assert api_url_of("https://acme.ghe.com") == "https://api.acme.ghe.com"
    assert api_url_of("https://git.example.com:8443") == "https://git.example.com:8443/api/v3"
