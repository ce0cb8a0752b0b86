"""The secret key, the webhook secret and a runner's token are replaced while a job runs."""

import pytest
from pydantic import SecretStr

from bot.doctor.server import examine_server
from bot.runner.agent import claim_loop
from bot.runner.agent.token import RunnerToken
from bot.runner.config import RunnerConfig
from bot.runner.errors import RunnerError
from bot.service import in_background
from bot.settings import Settings
from bot.store.queries.secrets import EncryptedSecret, encrypt
from tests.handlers.pages.test_access import person
from tests.service.pipelines import CHANGE, job, pipeline
from tests.service.test_webhook import post
from tests.support.processes import flopgate_in_thread

NEW_KEY = "the next key, of 32 or more signs"
PIPELINE = pipeline(
    job("long", "hold"), job("later", 'note "[${{ secrets.HF_TOKEN }}]"', gate="multi-gpu")
)


async def cli(repo, *arguments, **settings):
    env = {f"FLOPGATE_{name.upper()}": value for name, value in settings.items()}
    return await flopgate_in_thread(*arguments, env=repo.environment | env)


async def doctor(repo, **settings):
    found = examine_server(Settings.of(repo.values | settings))
    return "\n".join([f"{each.level}: {each.text}" async for each in found])


async def audited(repo):
    repository = await repo.stored_repository()
    async with repo.services.store.transaction() as tx:
        entries = await tx.audit_log.latest(repository.id, 100)
    return [entry.what for entry in entries if entry.how == "cli"]


async def pull_request_with_a_running_job(repo):
    await repo.configure(PIPELINE)
    await repo.set_secret("HF_TOKEN", "dummy")
    pr = await repo.open_pull_request(CHANGE)
    await repo.noted("long")
    return pr


@pytest.mark.core
async def test_the_secret_key_is_rotated_with_no_lost_job_secret_or_sign_in(repo):
    pr, old_key = await pull_request_with_a_running_job(repo), repo.values["secret_key"]
    repository, url = await repo.stored_repository(), "json://127.0.0.1:1"
    async with repo.services.store.transaction() as tx:
        await tx.destinations.add(repository.id, encrypt(url, [SecretStr(old_key)]), url, [])
    both = {"secret_key": NEW_KEY, "previous_secret_key": old_key}
    too_early = await cli(repo, "secret", "reencrypt", **both)
    assert (too_early.exit_code, "Restart it" in too_early.stderr) == (1, True)

    async with person(repo) as early, person(repo) as late:
        await early.sign_in("writer")
        await repo.restart_server(**both)
        await late.sign_in("admin")
        assert "Sign out" in (await early.get("/"))[1]
        await pr.label("multi-gpu")
        await repo.noted("[dummy]")

        stray = EncryptedSecret(
            name="X", sealed=encrypt("x", [SecretStr("?")]), open_to_forks=False
        )
        async with repo.services.store.transaction() as tx:
            await tx.secrets.put(repository.id, stray)
        found = await doctor(repo)
        assert "warning: FLOPGATE_PREVIOUS_SECRET_KEY is still needed, for 2 of 3" in found
        assert "fault: No key of these settings opens acme/kernels X (secrets)." in found
        done = await cli(repo, "secret", "reencrypt")
        assert (done.exit_code, done.stdout) == (1, "Encrypted again: 2.\n")
        assert "unchanged: acme/kernels X (secrets)." in done.stderr
        assert (await cli(repo, "secret", "remove", repo.access.repo, "X")).exit_code == 0
        assert "warning: No stored value needs FLOPGATE_PREVIOUS_SECRET_KEY" in await doctor(repo)

        del repo.values["previous_secret_key"]
        await repo.restart_server()
        pages = [await each.get("/") for each in (early, late)]
        assert [(status, "Sign out" in text) for status, text in pages] == [
            (200, False),
            (200, True),
        ]

    assert await pr.command("/rerun later") == "+1"
    await repo.noted("[dummy]", times=2)
    repo.release()
    await pr.check("success")
    assert repo.notes() == {"long": 1, "[dummy]": 2}
    assert "ok: FLOPGATE_SECRET_KEY opens each of 2." in await doctor(repo)
    assert await audited(repo) == ["reencrypt-secrets", "remove-secret"]


async def test_the_webhook_secret_is_rotated_with_no_lost_job_or_webhook(repo):
    pr, old = await pull_request_with_a_running_job(repo), repo.values["webhook_secret"]

    await repo.restart_server(webhook_secret="next", previous_webhook_secret=old)
    await repo.settled()
    sent = len(repo.github.webhooks.attempts)
    assert await pr.command("/ci-help") == "+1"
    await repo.settled()
    repo.github.state.app.webhook_secret = "next"
    assert await pr.command("/multi-gpu") == "+1"
    await repo.settled()

    assert {each.status for each in repo.github.webhooks.attempts[sent:]} == {202}
    assert (await post(repo, "ping", b"{}", secret="a third"))[0] == 401
    found = await doctor(repo, webhook_secret=old)
    assert "FLOPGATE_PREVIOUS_WEBHOOK_SECRET are still accepted" in found
    assert "other values for FLOPGATE_WEBHOOK_SECRET." in found

    del repo.values["previous_webhook_secret"]
    await repo.restart_server()
    assert (await post(repo, "ping", b"{}", secret=old))[0] == 401
    repo.release()
    await pr.check("success", says="2 of 2")
    assert repo.notes() == {"long": 1, "[dummy]": 1}


async def works(repo, *tokens):
    async with repo.services.store.transaction() as tx:
        return [bool(await tx.runners.with_token(token.strip())) for token in tokens]


@pytest.mark.core
async def test_a_runner_takes_a_rotated_token_from_its_file_with_no_lost_job(idle_repo):
    repo, file = idle_repo, idle_repo.folder / "token"
    file.write_text(first := await repo.runner_token("box"))
    config = RunnerConfig("rotated", repo.folder / "box", ["box"], slots=2, host_jobs=True)

    async with in_background(claim_loop.serve(config, repo.access.bot_url, file, [])):
        pr = await pull_request_with_a_running_job(repo)
        second = (await cli(repo, "token", "rotate", "box")).stdout
        assert "revoke --previous box" in (await cli(repo, "token", "rotate", "box")).stderr
        assert "box\t*\tprevious token until" in (await cli(repo, "token", "list")).stdout
        await pr.label("multi-gpu")
        await pr.check(says="1 passed")

        file.write_text(second)
        await cli(repo, "token", "revoke", "--previous", "box")
        assert await works(repo, first, second) == [False, True]
        assert await pr.command("/rerun later") == "+1"
        await repo.noted("[dummy]", times=2)
        repo.release()
        await pr.check("success")
    assert repo.notes() == {"long": 1, "[dummy]": 2}

    third = (await cli(repo, "token", "rotate", "box", "--hours", "1e-12")).stdout
    assert await works(repo, second, third) == [False, True]
    for verb in ("create", "revoke"):
        kept = (await cli(repo, "token", "create", "box")).stdout
        rotated = (await cli(repo, "token", "rotate", "box")).stdout
        assert await works(repo, kept, rotated) == [True, True]
        await cli(repo, "token", verb, "box")
        assert await works(repo, kept, rotated) == [False, False]
    assert "No runner called box" in (await cli(repo, "token", "rotate", "box")).stderr
    assert "--hours" in (await cli(repo, "token", "rotate", "box", "--hours", "-1")).stderr
    assert (await audited(repo))[:2] == ["rotate-token", "revoke-previous-token"]


async def test_a_runner_keeps_its_token_until_the_server_takes_the_one_in_its_file(tmp_path):
    file, valid, sent = tmp_path / "token", {"old", "new"}, []

    async def request(token):
        sent.append(token)
        if token not in valid:
            raise RunnerError

    with pytest.raises(RunnerError, match="cannot be read"):
        RunnerToken(file)
    file.write_text("\ufeffold\r\n")
    token = RunnerToken(file)
    for text in ("", "two\nlines", "wrong", "wrong", "new", "old"):
        file.write_text(text)
        await token.use(request)
        if text == "new":
            valid.remove("old")
    assert sent == ["old", "old", "wrong", "old", "old", "new", "old", "new"]

    valid.clear()
    with pytest.raises(RunnerError):
        await token.use(request)
