from contextlib import AsyncExitStack
from functools import partial

import pytest

from bot.devtools.sandbox.environment import allow_runners
from tests.support.served import PIPELINE, PlayedMachine


@pytest.fixture
async def site(idle_repo):
    """A repository whose App may register runners. A held job is refused at once."""
    allow_runners(idle_repo.github)
    await idle_repo.restart_server(actions_hold_seconds=0)
    return idle_repo


@pytest.fixture
def adopt(site):
    async def adopt(files, pipeline=PIPELINE):
        await site.configure(pipeline, files)
        await site.sweep()

    return adopt


@pytest.fixture
async def start_machine(site):
    async with AsyncExitStack() as stack:
        yield partial(PlayedMachine.start, site, stack)


@pytest.fixture
async def machine(start_machine):
    return await start_machine()
