"""No history with served jobs runs what it may not, or turns green without evidence.

To play more, set SERVED_SEEDS=100-399 and give pytest `-k many`.
"""

import os
from random import Random

import pytest

from tests.verdict_model.served.history import History
from tests.verdict_model.served.projects import draw_project
from tests.verdict_model.served.server import open_server

MOVES = 14


@pytest.fixture
def play(folder, errors, monkeypatch):
    async def play(seed):
        random = Random(seed)
        project = draw_project(random)
        async with open_server(folder, project, monkeypatch) as server:
            history = History(server, project, random)
            try:
                await history.play(MOVES)
            except AssertionError as error:
                told = [str(project), *history.story, (await history.check()).summary]
                error.add_note("\n".join(told))
                raise

    return play


@pytest.mark.parametrize("seed", [1, 2])
async def test_a_history_agrees_with_the_reference(play, seed):
    await play(seed)


def more_seeds():
    first, _, last = os.environ.get("SERVED_SEEDS", "3-5").partition("-")
    return range(int(first), int(last or first) + 1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", more_seeds())
@pytest.mark.long
async def test_many_histories_agree_with_the_reference(play, seed):
    await play(seed)
