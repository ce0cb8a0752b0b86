"""No history of a pull request makes the check differ from the reference model.

benchmarks/verdict_histories.py plays many more.
"""

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from bot.policy import run_state
from bot.policy.jobs import instances, keys, planner, shards
from bot.policy.triggers import EffectiveTrigger
from tests.verdict_model.history import History, draw_move, play
from tests.verdict_model.in_memory import InMemory
from tests.verdict_model.on_server import on_server
from tests.verdict_model.pipelines import LEG_LISTS, Base, Job, draw_base, draw_jobs

RANDOMS = st.randoms(use_true_random=True)


def hold_to_the_model(product, histories, moves):
    class PullRequest(RuleBasedStateMachine):
        history = None

        @initialize(random=RANDOMS, src=st.sampled_from([1, 1, 0]))
        def open(self, random, src):
            self.history = History(product, draw_jobs(random), draw_base(random), src)

        @rule(move=RANDOMS.map(draw_move))
        def make_a_move(self, move):
            self.history.make(move)

        @invariant()
        def green_has_evidence(self):
            self.history.green_has_evidence()

        def teardown(self):
            if self.history:
                self.history.bring_to_an_end()

    budget = settings(
        max_examples=histories, stateful_step_count=moves, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(PullRequest, settings=budget)


def test_the_decisions_agree_with_the_model():
    hold_to_the_model(InMemory(), histories=150, moves=16)


PLAN, LEGS = Job("j0"), Job("j1", needs=("j0",), legs_from="j0")
GATED_LEGS = Job("j1", gate="extra", needs=("j0",), legs_from="j0")
EXTRA = ("label", "run-ci-extra")
PASS, FAIL = (("finish_one", 0, passed, ["n2"]) for passed in (True, False))
AFTER_EXTRA = Job("j1", needs=("j0",), condition="always", only_src=True, reuse=True)

RENAMED_JOB = (PLAN,), Base(("old",)), []
LATE_NEED = (Job("j0", gate="extra"), AFTER_EXTRA), Base(), [PASS, EXTRA, PASS]
REUSE_THEN_LATE_NEED = *LATE_NEED[:2], [PASS, ("push", 0, 1), EXTRA, PASS]
LEG_WITH_A_JOBS_NAME = (PLAN, LEGS, Job("j2")), Base(), [("finish_one", 1, True, ["n2"]), PASS]
FORMER_LEG = (
    (PLAN, GATED_LEGS),
    Base(),
    [EXTRA, PASS, FAIL, EXTRA, ("rerun", 0), ("finish_one", 0, True, ["n3"])],
)
NEW_RUN = (PLAN, Job("j1", gate="extra")), Base(), [PASS, EXTRA, FAIL, EXTRA, ("rerun_all",), PASS]
OTHER_LIST = ("finish_one", 0, True, LEG_LISTS[-1])
SHARDED = (Job("j0", shards=2, only_src=True, reuse=True, retries=1),)
RETRIED_SHARD_LISTS_OTHER_TESTS = SHARDED, Base(), [PASS, FAIL, OTHER_LIST]
REUSED_SHARD_LISTED_OTHER_TESTS = SHARDED, Base(), [OTHER_LIST, ("push", 0, 1), PASS, PASS]
KNOWN_HISTORIES = [
    RENAMED_JOB,
    LATE_NEED,
    REUSE_THEN_LATE_NEED,
    LEG_WITH_A_JOBS_NAME,
    FORMER_LEG,
    NEW_RUN,
    RETRIED_SHARD_LISTS_OTHER_TESTS,
    REUSED_SHARD_LISTED_OTHER_TESTS,
]

SLOW = ("label", "slow")
CANCELLED_LEG_IS_NOW_SKIPPED = (
    (
        Job("j0", condition="slow", legs=("a", "b"), fail_fast=True),
        Job("j1", gate="extra", needs=("j0",), condition="always", may_fail=True, reuse=True),
        Job("j2", needs=("j1",), legs_from="j1", fail_fast=True),
    ),
    [SLOW, EXTRA, ("finish_all", 183), SLOW],
)
CANCELLED_AFTER_AN_OVERRIDE = (
    (Job("j0", condition="big", reads_slow=True), Job("j1", needs=("j0",))),
    [("ask_for_big",), FAIL, ("override", 0, None), SLOW, ("cancel", 0)],
)


@pytest.mark.parametrize("history", [CANCELLED_LEG_IS_NOW_SKIPPED, CANCELLED_AFTER_AN_OVERRIDE])
def test_a_rare_history_agrees_with_the_model(history):
    jobs, moves = history
    play(History(InMemory(), jobs, Base(), src=0), moves)


@pytest.mark.core
@pytest.mark.timeout(300)
@pytest.mark.slow
def test_the_server_agrees_with_the_model(folder, errors):
    with on_server(folder) as server:
        for jobs, base, moves in KNOWN_HISTORIES:
            play(History(server, jobs, base), moves)
        hold_to_the_model(server, histories=4, moves=10)


def take_the_base_trigger_as_it_is(patch):
    patch.setattr(run_state, "effective_trigger", lambda base, *_: EffectiveTrigger(base))


def ignore_what_an_attempt_ran_with(patch):
    patch.setattr(instances.JobInstance, "_ran_as_now", lambda *_: True)


def forget_former_legs(patch):
    patch.setattr(planner, "former_legs", lambda *_: [])


def find_attempts_by_name(patch):
    def by_name(instance):
        return [each for each in instance.state.attempts if each.job == instance.leg]

    patch.setattr(instances.JobInstance, "history", property(by_name))
    ignore_what_an_attempt_ran_with(patch)


def forget_earlier_runs(patch):
    patch.setattr(run_state.RunState, "earlier_history", keys.AttemptHistory([]))


def take_each_shard_by_itself(patch):
    patch.setattr(shards.ShardAgreement, "checked", lambda _self, _instance, status: status)


@pytest.mark.parametrize(
    ("fault", "history"),
    [
        (take_the_base_trigger_as_it_is, RENAMED_JOB),
        (ignore_what_an_attempt_ran_with, LATE_NEED),
        (find_attempts_by_name, LEG_WITH_A_JOBS_NAME),
        (forget_former_legs, FORMER_LEG),
        (forget_earlier_runs, NEW_RUN),
        (take_each_shard_by_itself, RETRIED_SHARD_LISTS_OTHER_TESTS),
        (take_each_shard_by_itself, REUSED_SHARD_LISTED_OTHER_TESTS),
    ],
)
def test_the_model_sees_a_wrong_green(monkeypatch, fault, history):
    jobs, base, moves = history
    play(History(InMemory(), jobs, base), moves)

    fault(monkeypatch)

    with pytest.raises(AssertionError, match=r"is green, not|ended in success, not"):
        play(History(InMemory(), jobs, base), moves)
