"""Flopgate's commands, decisions and reuse on lists in memory, a thousand times a second.

Storage and GitHub are stood in for. `OnServer` plays the same histories with neither left out.
"""

from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace

from bot.engine.apply import reuse_matches
from bot.engine.commands import with_effect
from bot.model import Attempt, Enqueue, EventKind, Phase, Run, RunSpec, Stop
from bot.policy.jobs.decide import decide
from bot.policy.jobs.dry_run import initial_state
from bot.policy.pipeline_source import pipeline_of
from bot.protocol import Outcome, Result
from bot.store.queries.attempts import EarlierAttempt
from tests.policy.builders import effect_of

CONCLUSIONS = {"passed": "success", "failed": "failure", "held": "action_required"}
CANCELLED = Result(outcome=Outcome.CANCELLED)


class InMemory:
    def open(self, base_file, head_file, files):
        self.base_file, self.head_file = base_file.encode(), head_file.encode()
        self.labels, self.trees, self.attempts, self.kept = [], {}, {}, {}
        self.run, self.clock = None, 0
        return self.push(files)

    def push(self, files):
        sha = f"{len(self.trees):040}"
        self.trees[sha] = files
        self._begin(sha)
        return sha

    def change_base(self, base_file):
        self.base_file = base_file.encode()

    def label(self, name, on):
        self.labels = [each for each in self.labels if each != name] + [name] * on
        self._read()

    def command(self, text):
        effect = effect_of(text.removeprefix("/"), self.state)
        for attempt in (attempt for job in effect.rerun for attempt in job.history):
            self._end(attempt.id, CANCELLED)
            self._change(attempt.id, is_reset=True)
        for job in effect.cancel:
            attempt = job.status.attempt or self._add(job, phase=Phase.QUEUED)
            self._end(attempt.id, CANCELLED)
        self.run = self.run.model_copy(update={"options": with_effect(self.run.options, effect)})
        self.labels += [label for label in effect.labels if label not in self.labels]
        self._begin(self.run.spec.head_sha) if effect.new_run else self._read()

    def claim(self):
        queued = [each for each in self.attempts.values() if each.phase is Phase.QUEUED]
        for attempt in queued:
            self._change(attempt.id, phase=Phase.RUNNING)
        return [(attempt.id, attempt.task) for attempt in queued]

    def finish(self, attempt_id, passed, **reported):
        outcome = Outcome.PASSED if passed else Outcome.FAILED
        if counts := self._end(attempt_id, Result(outcome=outcome, **reported)):
            self._settle()
        return counts

    def check(self):
        return CONCLUSIONS.get(self.verdict, self.verdict)

    def summary(self):
        return "\n".join(f"{job.name}: {job.state}. {job.status.reason}" for job in self.jobs)

    def _begin(self, sha):
        for attempt in list(self.attempts.values()):
            self._end(attempt.id, CANCELLED, is_reset=True)
        files = {"base_file": self.base_file, "head_file": self.head_file}
        base = {"base_branch": "main", "base_tip": "", "merge_base": ""}
        spec = RunSpec(head_sha=sha, changed=list(self.trees[sha]), **base, **files)
        run = Run(id=self.run.id + 1 if self.run else 0, subject_id=0, spec=spec)
        if self.run and self.run.spec.has_jobs_of(spec):
            run = run.model_copy(update={"options": self.run.options})
        self.run = run
        self._read()

    def _read(self):
        spec = self.run.spec
        self.state = replace(
            initial_state(pipeline_of(spec), spec, labels=self.labels), run=self.run
        )
        self._settle()

    def _settle(self):
        for _ in range(100):
            self.clock += 1
            sha, every = self.run.spec.head_sha, self.attempts.values()
            mine = [each for each in every if self.kept[each.id]["sha"] == sha]
            self.state = replace(
                self.state,
                attempts=[each for each in mine if each.run_id == self.run.id],
                earlier=[each for each in mine if each.run_id != self.run.id],
            )
            decision = decide(self.state)
            self.jobs, self.verdict = decision.jobs, decision.verdict
            if not self._carry_out(decision):
                return
        raise AssertionError("the decision keeps changing")

    def _carry_out(self, decision):
        for attempt in decision.to_cancel:
            self._end(attempt.id, CANCELLED, is_reset=True)
        found = _result_of(reuse_matches(self._work, self.state, decision))
        for job in decision.jobs:
            action, precedent = job.status.action, found.get(job.key)
            if isinstance(action, Stop):
                self._end(job.status.attempt.id, action.result, fail_fast=action.fail_fast)
            elif isinstance(action, Enqueue) and (source := precedent.source):
                reused = {"result": source.result, "reused_from": source.id}
                self._add(job, phase=Phase.DONE, dependencies=action.dependencies, **reused)
            elif isinstance(action, Enqueue):
                queued = {"task": action.task, "dependencies": action.dependencies}
                self._add(job, precedent.fingerprint, phase=Phase.QUEUED, **queued)
        return decision.to_cancel or any(job.status.action for job in decision.jobs)

    def _add(self, job, fingerprint=None, **values):
        attempt = Attempt(
            id=str(len(self.attempts)),
            run_id=self.run.id,
            job=job.name,
            job_key=job.key,
            number=len(job.history) + 1,
            created_at=self.clock,
            **values,
        )
        self.attempts[attempt.id] = attempt
        self.kept[attempt.id] = {"sha": self.run.spec.head_sha, "fingerprint": fingerprint}
        return attempt

    def _end(self, attempt_id, result, **values):
        if going := self.attempts[attempt_id].phase is not Phase.DONE:
            self._change(
                attempt_id, phase=Phase.DONE, result=result, finished_at=self.clock, **values
            )
        return going

    def _change(self, attempt_id, **values):
        self.attempts[attempt_id] = self.attempts[attempt_id].model_copy(update=values)

    @cached_property
    def _work(self):
        """As much of the store and of GitHub as reuse asks for."""

        async def on_subject(_subject, job):
            return [
                EarlierAttempt(**dict(each), **self.kept[each.id], artifact_expires_at=None)
                for each in reversed(self.attempts.values())
                if each.job_key == job.key
            ]

        async def no_secrets(_repository):
            return []

        async def diff(old, new):
            paths = {path for path, _ in self.trees[old].items() ^ self.trees[new].items()}
            return SimpleNamespace(paths=paths, merge_base=old)

        tx = SimpleNamespace(
            attempts=SimpleNamespace(on_subject=on_subject), secrets=SimpleNamespace(all=no_secrets)
        )
        return SimpleNamespace(
            store=SimpleNamespace(transaction=lambda: nullcontext(tx)),
            api=SimpleNamespace(contents=SimpleNamespace(diff=diff)),
            subject=SimpleNamespace(id=0, event=EventKind.PULL_REQUEST),
            clock=lambda: self.clock,
        )


def _result_of(coroutine):
    """Of one that never has to wait."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("it waits")
