"""What operations leave in the audit log."""

import json
import time
from unittest.mock import patch

import pytest
from pydantic import SecretStr

from bot.operations import credentials, fleet
from bot.operations.base import LocalServer, NotFoundError, Operator
from bot.settings import StorageSettings
from bot.store.database import open_store
from bot.store.errors import TryAgainError
from bot.store.queries.audit import AuditLog
from tests.support.fleet import REPOSITORY, offer_of
from tests.support.processes import flopgate_in_thread

ADA, KEY, REPO = Operator("ada", "api"), SecretStr("k" * 32), REPOSITORY.full_name
OTHER = REPOSITORY.model_copy(update={"id": 2, "full_name": "acme/other"})


@pytest.fixture
async def store(tmp_path):
    async with open_store(tmp_path) as store:
        async with store.transaction() as tx:
            for repository in (REPOSITORY, OTHER):
                await tx.repositories.note(repository, 0)
            await tx.runners.register("box", ["*"])
            await tx.runners.change("box", offer=offer_of(2))
        yield store


async def perform(store, operation, *arguments, **options):
    server = LocalServer(StorageSettings(secret_key=KEY), store)
    return await operation(server, ADA, *arguments, **options)


async def logged(store, limit=100):
    async with store.transaction() as tx:
        entries = await tx.audit_log.latest(REPOSITORY.id, limit)
    assert {(entry.who, entry.how) for entry in entries} <= {("ada", "api")}
    return [(entry.what, entry.where, entry.detail) for entry in entries]


async def test_every_change_is_logged_for_its_repository_and_no_value_is(store, tmp_path):
    await perform(store, fleet.drain_runner, "box", "A new driver.")
    await perform(store, fleet.quarantine_gpus, "box", ["1"], "")
    await perform(store, fleet.restore_runner, "box", ["1"])
    await perform(store, fleet.restore_runner, "box", [])
    await perform(store, fleet.pause_repository, REPO, "A release.")
    await perform(store, fleet.pause_repository, OTHER.full_name, "")
    for _ in range(2):
        await perform(store, fleet.resume_repository, REPO)
    await perform(store, credentials.set_secret, REPO, "hf", "dummy-value", forks=True)
    await perform(store, credentials.remove_secret, REPO, "hf")
    token = await perform(store, credentials.create_token, "new", ["acme/*"])
    await perform(store, credentials.revoke_token, "new")

    assert await logged(store) == [
        ("drain", "runner box", "A new driver."),
        ("quarantine 1", "runner box", ""),
        ("restore 1", "runner box", ""),
        ("restore", "runner box", ""),
        ("pause", "repository acme/kernels", "A release."),
        ("resume", "repository acme/kernels", ""),
        ("set-secret", "secret HF", "open to forks"),
        ("remove-secret", "secret HF", ""),
        ("create-token", "runner new", "acme/*"),
        ("revoke-token", "runner new", ""),
    ]
    assert await logged(store, limit=2) == (await logged(store))[-2:]
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("flopgate.db*"))
    assert b"A new driver." in stored
    assert b"dummy-value" not in stored and token.encode() not in stored


async def test_a_change_and_its_entry_are_stored_together_or_not_at_all(store):
    with pytest.raises(NotFoundError, match="box has no GPU 7"):
        await perform(store, fleet.quarantine_gpus, "box", ["7"], "")
    with patch.object(AuditLog, "add", side_effect=TryAgainError), pytest.raises(TryAgainError):
        await perform(store, fleet.drain_runner, "box", "")

    async with store.transaction() as tx:
        assert (await tx.runners.lock("box")).drained is None
    assert await logged(store) == []


async def test_retention_deletes_only_old_entries(store):
    await perform(store, fleet.drain_runner, "box", "")
    cutoff = time.time()
    await perform(store, fleet.pause_repository, REPO, "")

    async with store.transaction() as tx:
        await tx.retention.delete_the_rest(cutoff)

    assert [what for what, _, _ in await logged(store)] == ["pause"]


async def test_the_command_line_acts_as_the_user_who_ran_it(store, tmp_path):
    env = {"FLOPGATE_DATA_DIR": str(tmp_path), "SUDO_USER": "grace"}
    await flopgate_in_thread("fleet", "drain", "box", env=env)

    entry = json.loads((await flopgate_in_thread("audit", REPO, env=env)).stdout)

    assert entry.pop("at").endswith("+00:00")
    assert entry == {
        "who": "grace",
        "how": "cli",
        "what": "drain",
        "where": "runner box",
        "commit": None,
        "outcome": "accepted",
        "detail": "",
    }
