"""The dependencies of the engine and the handlers."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from bot.asyncutil import Signal
from bot.fleet.leases import LeaseService
from bot.github.app import GitHubApp, RepositoryApi, connect
from bot.model import Subject
from bot.settings import Settings
from bot.store.database import Store, configured_store
from bot.store.errors import TryAgainError


@dataclass(frozen=True)
class Services:
    """A server process's settings, store, GitHub client and lease service."""

    settings: Settings
    store: Store
    github: GitHubApp
    fleet: LeaseService
    wakeup: Signal
    """Notified after a subject is marked as due in the database, to save waiting for a tick."""
    clock: Callable[[], float]


@dataclass(frozen=True)
class ReconcileContext(Services):
    """The services, with the subject that is being reconciled."""

    subject: Subject

    @property
    def api(self) -> RepositoryApi:
        return self.github.api(self.subject.repository)


@dataclass(frozen=True)
class StoredPauses:
    """Rate-limit pauses in the database. While that is away, each process goes by its own.

    Each call is a transaction, so GitHub must never be asked from inside one.
    """

    store: Store

    async def until(self, installation_id: int) -> float:
        with suppress(TryAgainError):
            async with self.store.transaction() as tx:
                return await tx.pauses.rate_limited_until(installation_id)
        return 0

    async def extend(self, installation_id: int, until: float) -> None:
        with suppress(TryAgainError):
            async with self.store.transaction() as tx:
                await tx.pauses.extend_rate_limit(installation_id, until)


@asynccontextmanager
async def open_services(
    settings: Settings, clock: Callable[[], float] = time.time
) -> AsyncIterator[Services]:
    api_url, key = settings.github_api_url, settings.private_key_pem
    async with (
        configured_store(settings) as store,
        connect(api_url, settings.app_id, key, clock, StoredPauses(store)) as github,
    ):
        if settings.accounts:  # Now, since a runner could claim a job before the first sweep.
            async with store.transaction() as tx:
                await tx.repositories.keep_only_accounts(settings.accounts)
        wakeup = Signal()
        yield Services(
            settings, store, github, LeaseService(store, settings, clock, wakeup), wakeup, clock
        )
