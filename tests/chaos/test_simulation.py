"""No mix of commands and webhook mishaps breaks an invariant. CHAOS_SEEDS=100 plays more seeds."""

import os
from uuid import uuid4

import pytest

from bot.engine import permissions
from bot.engine.background import sweep
from bot.model import JobState
from bot.policy.jobs import verdict
from bot.store.queries.commands import CommandEvents
from tests.chaos.invariants import InvariantError
from tests.chaos.simulation import open_simulation

STEPS = 32


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHAOS_SEEDS", 1))))
async def test_the_invariants_hold(idle_repo, seed, monkeypatch):
    async with open_simulation(idle_repo, seed, monkeypatch) as simulation:
        await simulation.play(STEPS)
    assert simulation.invariants.passes


def let_any_approval_last(patch):
    patch.setattr(
        permissions, "approver", lambda sha, approvals, _: next(iter(approvals.values()), None)
    )


def count_held_jobs_as_passed(patch):
    rows = {state: row for state, row in verdict._ROWS.items() if state is not JobState.HELD}
    patch.setattr(verdict, "_ROWS", rows)
    patch.setattr(JobState, "left_out", property(lambda state: state in ("off", "held")))


def apply_every_delivery(patch):
    record = CommandEvents.record

    def afresh(command_events, subject_id, command_event):
        return record(
            command_events, subject_id, command_event.model_copy(update={"key": uuid4().hex})
        )

    patch.setattr(CommandEvents, "record", afresh)


def sweep_no_pull_requests(patch):
    patch.setattr(sweep, "_pull_requests", sweep._refs)


@pytest.mark.parametrize(
    ("sabotage", "moves", "complaint"),
    [
        (let_any_approval_last, ["approve", "push"], "unapproved commit ran"),
        (count_held_jobs_as_passed, ["push"], "green without its passes"),
        (apply_every_delivery, ["rerun"], "ran twice unasked"),
        (sweep_no_pull_requests, ["push"], "stayed wrong after a sweep"),
    ],
)
async def test_each_invariant_can_be_seen_to_break(
    idle_repo, monkeypatch, sabotage, moves, complaint
):
    """Only the moves that bear on the rule are played, to be quick."""
    async with open_simulation(idle_repo, 0, monkeypatch) as simulation:
        sabotage(monkeypatch)
        with pytest.raises(InvariantError, match=complaint):
            await simulation.play(STEPS, moves, settle_every=1 if "sweep" in complaint else 8)
