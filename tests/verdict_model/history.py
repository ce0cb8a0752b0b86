"""The moves of one pull request's history, made on a product and held against the model."""

import json
from random import Random

from bot.protocol import ShardReport
from tests.verdict_model import reference
from tests.verdict_model.pipelines import LABELS, LEG_LISTS, draw_base, file_of
from tests.verdict_model.reference import Commit, Result, Situation

CHECKS = {"passed": "success", "failed": "failure", "held": "action_required"}
MOST_ROUNDS = 40


class History:
    """`product` is an `InMemory` or an `OnServer`."""

    def __init__(self, product, jobs, base, src=1):
        self.product, self.base_tip, self.in_hand = product, base, []
        self.was_cancelled, self.asked_again_at = False, 0
        sha = product.open(file_of(jobs, base), file_of(jobs), _files(src, 0))
        self.situation = Situation(jobs, base, Commit(sha, src, 0))

    def make(self, move):
        getattr(self, move[0])(*move[1:])

    def label(self, name):
        """Puts it on, or takes it off."""
        self.situation.labels ^= {name}
        self.product.label(name, on=name in self.situation.labels)

    def ask_for_big(self):
        self.situation.labels.add("run-ci")
        self.situation.big = True
        self.product.command("/run-ci big=true")

    def push(self, src, docs):
        now = self.situation
        src, docs = now.commit.src + src, now.commit.docs + docs
        now.commit = Commit(self.product.push(_files(src, docs)), src, docs)
        now.base, now.big, now.overridden = self.base_tip, False, set()

    def change_base(self, base):
        self.base_tip = base
        self.product.change_base(file_of(self.situation.jobs, base))

    def rerun(self, job_number):
        self._ask_again(f"/rerun j[{job_number}]", lambda leg: leg.id[0] == f"j{job_number}")

    def rerun_failed(self):
        self._ask_again("/rerun-failed-ci", lambda leg: leg.state == "failed")

    def rerun_all(self):
        self.situation.base = self.base_tip
        self._ask_again("/rerun-all-ci", lambda leg: True)

    def cancel(self, job_number):
        self.was_cancelled = True
        self.product.command(f"/cancel-ci j[{job_number}]" if job_number else "/cancel-ci")

    def finish_one(self, which, passed, legs):
        self.in_hand += self.product.claim()
        if self.in_hand:
            self._finish(self.in_hand.pop(which % len(self.in_hand)), passed, legs)

    def finish_all(self, seed, failure_rate=0.2):
        """Lets the run end, after which nothing but the situation may decide the check."""
        random = Random(seed)
        self._work(random, failure_rate)
        if self.was_cancelled:
            self.green_has_evidence()
            self.rerun_failed()
            self._work(random, failure_rate)
        shown, right = self.product.check(), reference.verdict(self.situation)
        assert shown == CHECKS.get(right), f"the run ended in {shown}, not {right}{self._story()}"

    def override(self, seed, job_number):
        self.finish_all(seed)
        job_id, legs = f"j{job_number}", reference.legs_of(self.situation)
        if job_number is None or any(leg.id[0] == job_id for leg in legs):
            self.situation.overridden |= {
                leg.id
                for leg in legs
                if leg.state == "failed" and (job_number is None or leg.id[0] == job_id)
            } - {leg.id for leg in legs if leg.state == "blocked"}
            glob = "*" if job_number is None else f"j[{job_number}]"
            self.product.command(f"/override-ci {glob} it is known")

    def green_has_evidence(self):
        if self.product.check() == "success":
            right = reference.verdict(self.situation)
            assert right == "passed", f"the check is green, not {right}{self._story()}"

    def bring_to_an_end(self):
        """With its labels, passing jobs and overrides for what cannot run, any run turns green."""
        self.finish_all(0)
        for name in sorted({"run-ci", "run-ci-extra"} - self.situation.labels):
            self.label(name)
        self.rerun_failed()
        for _ in range(len(self.situation.jobs) + 1):
            self.finish_all(0, failure_rate=0)
            if self.product.check() == "success":
                return
            self.override(0, None)
        raise AssertionError(f"the run cannot be brought to an end{self._story()}")

    def _ask_again(self, command, is_meant):
        meant = filter(is_meant, reference.legs_of(self.situation))
        self.situation.rerun |= {leg.result.serial for leg in meant if leg.result}
        self.asked_again_at = len(self.situation.results)
        self.product.command(command)

    def _work(self, random, failure_rate):
        for _ in range(MOST_ROUNDS):
            batch, self.in_hand = self.in_hand + self.product.claim(), []
            if not batch:
                return
            for claimed in batch:
                self._finish(claimed, random.random() >= failure_rate, random.choice(LEG_LISTS))
        raise AssertionError(f"jobs keep starting{self._story()}")

    def _finish(self, claimed, passed, legs):
        now, (attempt, task) = self.situation, claimed
        serial, contexts = len(now.results), task.contexts
        outputs = {"legs": json.dumps(legs), f"serial-{serial}": "yes"}
        listed = "other" if legs == LEG_LISTS[-1] else "usual"
        shard = task.shard and ShardReport(split=listed, listed=9)
        if not self.product.finish(attempt, passed, outputs=outputs, shard=shard):
            return
        assert task.side.sha == now.commit.sha, "a result for an older commit was taken"
        job, needs = now.job(contexts["github"]["job"]), contexts["needs"]
        labels = contexts["github"]["event"]["pull_request"]["labels"]
        names = [name for need in needs.values() for name in need["outputs"] if name != "legs"]
        told = (
            {job_id: need["result"] for job_id, need in needs.items()},
            {int(name.removeprefix("serial-")) for name in names},
            job.reads_slow and {"name": "slow"} in labels,
        )
        leg = (
            job.id,
            contexts["matrix"].get("leg"),
            contexts["inputs"]["big"] and now.reads_big(job),
            task.shard and task.shard.number,
        )
        result = Result(serial, now.commit, leg, told, passed, legs, listed)
        self._was_needed(result)
        now.results.append(result)

    def _was_needed(self, result):
        last = self.situation.last(result.leg)
        if last and last.passed and last.serial >= self.asked_again_at and not self.was_cancelled:
            # A need that is blocked and one that is skipped look the same from here.
            same = last.told == result.told and "skipped" not in result.told[0].values()
            assert not same, f"{result.leg} ran twice unasked{self._story()}"

    def _story(self):
        legs = "\n".join(map(str, reference.legs_of(self.situation)))
        return f"\n{self.situation}\n{legs}\n{self.product.summary()}"


def draw_move(random):
    """The name of a method of `History`, and its arguments."""
    job, seed = random.randrange(4), random.randrange(1000)
    moves = [
        *[("label", random.choice(LABELS))] * 6,
        *[("finish_one", job, random.randrange(4) < 3, random.choice(LEG_LISTS))] * 4,
        *[("finish_all", seed)] * 4,
        *[("rerun", job)] * 2,
        ("rerun_failed",),
        ("rerun_all",),
        ("cancel", job),
        ("override", seed, random.choice([job, None])),
        ("ask_for_big",),
        ("push", random.randrange(2), random.randrange(2)),
        ("change_base", draw_base(random)),
    ]
    return random.choice(moves)


def play(history, moves):
    for move in moves:
        history.make(move)
        history.green_has_evidence()
    history.bring_to_an_end()


def _files(src, docs):
    return {"docs/page": str(docs)} | ({"src/code": str(src)} if src else {})
