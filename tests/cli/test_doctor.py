"""`flopgate doctor`."""

import os
import re
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from bot.cli import doctor
from bot.devtools.fake_github.runner_jobs import add_runner
from bot.devtools.sandbox.environment import allow_runners
from bot.doctor.app import installation_problem
from bot.engine.background import redis_wakeup
from bot.github.manifest import manifest
from bot.github.registration import RegisteredInstallation
from bot.github.runners import PERMISSIONS
from bot.model import RUNNER_PREFIX
from bot.pipeline.schema import PIPELINE_PATH
from bot.protocol import Offer
from bot.runner.actions.program import link_into
from bot.service import working
from tests.runner.drivers import GIB, Nvml
from tests.support.actions import runner_program
from tests.support.docker import require_docker
from tests.support.processes import flopgate, free_port, redis_server
from tests.support.served import PIPELINE, PlayedMachine


@pytest.fixture
def examine(monkeypatch, capsys):
    """Runs it in this process, which saves a second each time. Returns each topic's report."""

    async def run(env, *, host_jobs=False, program=None):
        with monkeypatch.context() as patch:
            for name in [name for name in os.environ if name.startswith("AWS_")]:
                patch.delenv(name)  # The developer's own must not lead anywhere else.
            for name, value in env.items():
                patch.setenv(name, value)
            await doctor.show(doctor.examine(host_jobs, program))
        return report(capsys.readouterr().out)

    return run


def report(output):
    found = {}
    for level, topic, text in re.findall(
        r"^(\w+) +(\w+(?: \d)?) +(.*(?:\n +Fix: .*)?)", output, re.M
    ):
        found[topic] = found.get(topic, "") + f"{level}: {' '.join(text.split())}\n"
    return found


def faults(found):
    return {topic for topic, text in found.items() if "fault:" in text}


async def test_a_sound_server_passes_and_each_fault_is_named_with_its_fix(idle_repo, examine):
    repo, github, redis_port = idle_repo, idle_repo.github, free_port()
    # Its faults are those of a data folder, whatever the server under test keeps its data in.
    env = repo.environment | {"FLOPGATE_DATABASE_URL": "", "FLOPGATE_STORAGE_URL": ""}
    await repo.push({"a.py": "1"})
    await repo.settled()
    async with redis_server(redis_port):
        found = await examine(
            env | {"REDIS_URL": f"redis://127.0.0.1:{redis_port}"}, host_jobs=True
        )
    passed = {topic for topic, text in found.items() if text.startswith("ok")}
    topics = "key permissions webhook delivery installation address database storage Redis"
    assert (faults(found), set(topics.split()) - passed) == (set(), set()), found

    closed, file = f"127.0.0.1:{free_port()}", env["FLOPGATE_PRIVATE_KEY_FILE"]
    (damaged := repo.folder / "damaged").mkdir()
    (damaged / "flopgate.db").write_text("Not a database.")
    for name, value, topics, fix in [
        ("APP_ID", "2", {"key"}, "Check FLOPGATE_APP_ID"),
        ("APP_ID", "", {"settings"}, "FLOPGATE_APP_ID is not set"),
        ("GITHUB_API_URL", f"http://{closed}", {"GitHub"}, "FLOPGATE_GITHUB_API_URL"),
        ("PUBLIC_URL", f"http://{closed}", {"webhook", "address"}, "Start `flopgate serve`"),
        ("WEBHOOK_SECRET", "hunter2", {"address"}, "this FLOPGATE_WEBHOOK_SECRET"),
        ("ACCOUNTS", "acne", {"installation"}, "/apps/flopgate/installations/new"),
        ("DATA_DIR", f"{file}/data", {"database"}, "FLOPGATE_DATA_DIR"),
        ("DATA_DIR", str(damaged), {"database"}, "file is not a database"),
        ("DATABASE_URL", f"postgresql://me:hunter2@{closed}/x", {"database"}, "Start PostgreSQL"),
        ("STORAGE_URL", "s3://me:hunter2@logs", {"settings"}, "FLOPGATE_STORAGE_URL"),
        ("REDIS_URL", f"redis://:hunter2@{closed}", {"Redis"}, "Start Redis"),
        ("REDIS_URL", f"redis://:hunter2@{closed}?family=0", {"Redis"}, "family"),
    ]:
        found = await examine(env | {f"FLOPGATE_{name}": value}, host_jobs=True)
        assert (faults(found), fix in str(found), "hunter2" in str(found)) == (
            topics,
            True,
            False,
        ), found

    app = github.state.app
    app.permissions = app.permissions | {"contents": "read", "checks": "read"}
    app.events = [event for event in app.events if event != "issue_comment"]
    app.webhook_secret = "another"
    await github.webhooks.send(github.webhooks.log[-1])
    bucket = {"FLOPGATE_STORAGE_URL": "s3://logs", "AWS_ENDPOINT_URL": github.web_url}
    bucket |= dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "unknown")
    found = await examine(env | bucket | {"FLOPGATE_ACCOUNTS": "acme,acne"}, host_jobs=True)
    assert faults(found) == {"permissions", "events", "delivery", "storage"}
    assert "Create the bucket" in found["storage"]
    assert "fault: `checks` is read" in found["permissions"]
    assert "warning: `contents` is read, but autofixes" in found["permissions"]
    assert "does not hear issue_comment." in found["events"]
    assert "the same secret" in found["delivery"]
    assert "without the App: acne" in found["installation"]

    wanted = manifest()
    current = RegisteredInstallation(
        id=1, html_url="URL", permissions=wanted.default_permissions, events=wanted.default_events
    )
    for change, text in [
        ({"permissions": {}}, "not accepted"),
        ({"suspended_at": "x"}, "suspended"),
    ]:
        each = current.model_copy(update=change)
        assert text in installation_problem(each, current, repo.services.settings).text


async def test_a_server_that_leaves_the_work_to_workers_needs_one(idle_repo, examine, monkeypatch):
    repo, port = idle_repo, free_port()
    monkeypatch.setattr(redis_wakeup, "HEARTBEAT_SECONDS", 0.1)
    async with redis_server(port):
        await repo.restart_server(redis_url=(url := f"redis://127.0.0.1:{port}"))
        async with working(repo.services, url):
            assert faults(await examine(repo.environment, host_jobs=True)) == set()

        monkeypatch.setattr(redis_wakeup, "HEARTBEAT_LIFE_SECONDS", 0.3)
        found = await examine(repo.environment, host_jobs=True)
        await repo.stop_server()

    assert faults(found) == {"worker"}


async def test_a_server_that_started_with_another_key_is_a_fault(idle_repo, examine):
    repo, file = idle_repo, Path(idle_repo.values["private_key_file"])
    assert (await examine(repo.environment, host_jobs=True))["running"].startswith("ok")
    right, wrong = file.read_bytes(), rsa.generate_private_key(65537, 2048)
    file.write_bytes(wrong.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    await repo.restart_server()
    file.write_bytes(right)

    found = await examine(repo.environment, host_jobs=True)

    assert faults(found) == {"running"}
    assert "other values for FLOPGATE_PRIVATE_KEY." in found["running"]


async def test_a_users_installation_needs_no_permission_for_members(idle_repo, examine):
    await idle_repo.github.create_repository("writer/own", files={"README.md": ""})

    found = await examine(idle_repo.environment, host_jobs=True)

    assert "ok: writer, with 1 repository" in found["installation"]


async def test_a_gpu_machine_needs_no_server_settings(examine, tmp_path, monkeypatch):
    require_docker()
    nvml = Nvml(tmp_path / "nvml", monkeypatch)
    code, output, _ = await flopgate("doctor", env={"DATABASE_URL": "mysql://another-program"})
    found = report(output)
    assert (code, faults(found)) == (0, set()), output
    assert found["settings"].startswith("skipped") and found["git"].startswith("ok")
    assert "3 found. Labels: nvidia, h100" in found["GPUs"]
    assert "It answers" in found["Docker"]

    no_docker = {"DOCKER_HOST": f"unix://{tmp_path}/absent"}
    nvml.change(1, used=40 * GIB, pids=[4242])
    nvml.change(2, errors=2)
    server = {"FLOPGATE_SERVER": f"http://127.0.0.1:{free_port()}"}
    code, output, _ = await flopgate("doctor", env=no_docker | server)
    found = report(output)
    assert (code, faults(found)) == (1, {"GPU 2", "Docker", "server"}), output
    assert "warning: 50% of its memory is held by process 4242" in found["GPU 1"]
    assert "--exclude-gpu 2" in found["GPU 2"]

    nvml.change_driver(init="!Unknown")
    assert faults(await examine(no_docker | {"PATH": str(tmp_path)}, host_jobs=True)) == {
        "GPUs",
        "git",
    }


@pytest.fixture
def actions(idle_repo, examine):
    """Returns the findings about `actions-runners`, after putting that pipeline file on main."""

    async def run(pipeline=None):
        if pipeline:
            await idle_repo.configure(pipeline)
        found = await examine(idle_repo.environment, host_jobs=True)
        assert faults(found) <= {"Actions"}, found
        return found.get("Actions", "").splitlines()

    return run


@pytest.fixture
async def connect(idle_repo):
    async with AsyncExitStack() as stack:

        async def connect(name="box", **offer):
            machine = await PlayedMachine.start(idle_repo, stack, name, **offer)
            async with idle_repo.services.store.transaction() as tx:
                seen = {"offer": Offer(**machine.offered), "seen_at": idle_repo.services.clock()}
                await tx.runners.change(name, **seen)

        yield connect


def serving(*entries, more=""):
    return f"version: 1\nactions-runners: [{', '.join(entries)}]\n{more}"


def assert_lines(lines, *expected):
    """Each is a line's level, and then some of its words."""
    assert len(lines) == len(expected), lines
    for line, (level, *words) in zip(lines, expected, strict=True):
        assert line.startswith(level) and all(each in line for each in words), line


async def test_the_permission_for_runners_matters_only_with_actions_runners(
    idle_repo, actions, connect
):
    github = idle_repo.github
    await connect()
    assert await actions() == []
    [line] = await actions(PIPELINE)
    assert_lines([line], ("fault: acme/", "or `administration: write`", "> Self-hosted runners"))

    usual = dict(github.state.app.permissions)
    github.state.app.permissions = usual | {"administration": "write"}
    github.state.set_permissions("acme", usual)
    assert_lines(await actions(), ("fault", "Fix: An owner accepts the new permission at http"))

    allow_runners(github, "repository")
    assert_lines(await actions(), ("ok",))
    assert_lines(
        await actions(serving("{labels: a}", "{labels: b, group: gpus}")),
        ("fault", "for [b] in the group gpus. It needs `organization_self_hosted_runners: write`."),
    )
    assert await actions("version: 1\njobs: {a: {steps: [{run: 'true'}]}}") == []

    own = {PIPELINE_PATH: serving("{labels: a}", "{labels: b, group: gpus}")}
    github.state.app.permissions = usual
    await github.create_repository("writer/own", files=own)
    assert_lines(
        await actions(),
        ("fault: writer/own", "Remove `group`"),
        ("fault: writer/own", "for [a]. It needs `administration: write`.", "> Administration"),
    )


async def test_a_runner_group_must_exist_and_take_the_repository(idle_repo, actions, connect):
    state = idle_repo.github.state
    allow_runners(idle_repo.github)
    await connect()
    repository = state.repository(idle_repo.access.repo)
    repository.private = False
    pipeline = serving("{labels: a}", "{labels: b, group: gpus}")
    assert_lines(await actions(pipeline), ("fault", "no runner group gpus.", "create it"))

    state.runners.add_group(state.account("acme"), "GPUs")
    state.runners.groups(state.account("acme"))[0].allows_public_repositories = False
    assert_lines(
        await actions(),
        ("fault", "group Default takes only private", "Allow public repositories"),
        ("fault", "group GPUs takes only private"),
    )

    repository.private = True
    assert_lines(await actions(), ("ok",))


async def test_each_entry_needs_a_machine_and_forks_one_that_takes_them(
    idle_repo, actions, connect
):
    allow_runners(idle_repo.github)
    entries = "{labels: one, gpus: 1}", "{labels: eight, gpus: 8}"
    assert_lines(await actions(serving(entries[0])), ("fault", "[one]", "none has connected yet"))

    await connect(fork_host_jobs=False)
    assert_lines(
        await actions(serving(*entries)),
        ("fault", "No machine can serve [eight]", "box has 4 of the 8 GPUs"),
        ("warning", "forks' jobs for [one],", "--fork-host-jobs"),
    )
    assert_lines(await actions(serving(entries[0], more="permissions: {forks: never}")), ("ok",))


async def test_other_runners_with_an_entrys_labels_are_named(idle_repo, actions, connect):
    state, both = idle_repo.github.state, dict.fromkeys(PERMISSIONS.values(), "write")
    state.set_permissions("acme", manifest().default_permissions | both)
    await connect()
    add_runner(state, "acme", "old-1", ["Self-Hosted", "H100-1", "linux"])
    add_runner(state, idle_repo.access.repo, "old-2", ["self-hosted", "h100-1"])
    add_runner(state, "acme", "stopped", ["self-hosted", "whole"]).online = False
    add_runner(state, "acme", "cpu", ["self-hosted"])
    add_runner(state, "acme", f"{RUNNER_PREFIX}1", ["self-hosted", "h100-2"])

    assert_lines(
        await actions(PIPELINE),
        ("warning", "[self-hosted, h100-1]: old-2, old-1. Gates and approval do not hold"),
    )


async def test_entries_that_github_or_the_check_cannot_tell_apart(idle_repo, actions, connect):
    state = idle_repo.github.state
    allow_runners(idle_repo.github)
    await connect()
    for name in ("east", "west"):
        state.runners.add_group(state.account("acme"), name, allows_public_repositories=True)
    pipeline = serving(
        "{labels: [gpu], gpus: 1, gate: ci}",
        "{labels: [gpu, large], gpus: 2}",
        "{labels: [gpu, small], gpus: 1}",
        "{group: east}",
        "{group: west}",
        more="gates: {ci: {labels: [run-ci], required: true}}",
    )

    assert_lines(
        await actions(pipeline),
        ("warning", "A job for [gpu], with `gpus: 1`", "for [gpu, large], with `gpus: 2`"),
        ("warning", "east, west have only a group"),
        ("warning", "a gate on [gpu], but no job has `wait-for`"),
    )


async def test_githubs_runner_program_is_started_outside_its_installation(tmp_path):
    real, folder = runner_program(), tmp_path / "program"
    link_into(folder, real)
    before = set(folder.rglob("*"))

    _, output, _ = await flopgate("doctor", "--host-jobs", "--actions-runner", str(folder))

    found = report(output)
    assert re.match(r"ok: GitHub's runner program 2\.\d+\.\d+ starts", found["program"]), output
    assert re.match(r"ok: .*node20 \(v\d+", found["Node"]) and found["bash"].startswith("ok")
    assert set(folder.rglob("*")) == before


async def test_what_a_runner_program_lacks_is_named(examine, tmp_path):
    def install(name, script):
        (path := tmp_path / name).parent.mkdir(parents=True)
        path.write_text(f"#!/bin/sh\n{script}")
        path.chmod(0o755)

    env = {"PATH": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/absent"}
    found = await examine(env, program=tmp_path)
    assert faults(found) >= {"program", "bash"} and "has no bin/Runner.Listener" in found["program"]
    assert found["docker"].startswith("warning")

    install("bin/Runner.Listener", "echo No ICU package. >&2; exit 134")
    found = await examine(env, program=tmp_path)
    assert "fault: It does not start: No ICU package Fix: Run" in found["program"]
    assert "Node" in faults(found)

    install("externals/node20/bin/node", "echo v20.1.0")
    install("externals/node20_alpine/bin/node", "exit 1")
    install("externals/node24/bin/node", "echo GLIBC_2.28 not found >&2; exit 1")
    assert_lines(
        (await examine(env, program=tmp_path))["Node"].splitlines(),
        ("ok", "node20 (v20.1.0)."),
        ("warning", "node24 fail: GLIBC_2.28 not found"),
    )
