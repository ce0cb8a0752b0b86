"""What the engine and the handlers work with."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from bot.fleet.bell import Bell
from bot.fleet.dispatch import Fleet
from bot.github.app import GitHubApp, RepositoryApi, connect
from bot.model import Subject
from bot.settings import Settings
from bot.store.database import Store, configured_store


@dataclass(frozen=True)
class Parts:
    settings: Settings
    store: Store
    github: GitHubApp
    fleet: Fleet
    doorbell: Bell
    """Rung after a subject is woken. It only hurries things along: the wake is in the database."""
    clock: Callable[[], float]


@dataclass(frozen=True)
class Work(Parts):
    """The parts, turned to one subject."""

    subject: Subject

    @property
    def api(self) -> RepositoryApi:
        return self.github.api(self.subject.repository)


@asynccontextmanager
async def assemble(
    settings: Settings, clock: Callable[[], float] = time.time
) -> AsyncIterator[Parts]:
    async with (
        configured_store(settings) as store,
        connect(
            settings.github_api_url, settings.app_id, settings.private_key_pem, clock
        ) as github,
    ):
        if settings.accounts:  # Now, since a runner could claim a job before the first sweep.
            async with store.transaction() as tx:
                await tx.repositories.keep_only_accounts(settings.accounts)
        doorbell = Bell()
        yield Parts(
            settings, store, github, Fleet(store, settings, clock, doorbell), doorbell, clock
        )
