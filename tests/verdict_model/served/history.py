"""One pull request's history: moves of people, runners and GitHub, held to the reference."""

from contextlib import suppress

from bot.devtools.fake_github import runner_jobs
from bot.devtools.sandbox.client import SandboxError
from bot.protocol import Outcome
from tests.verdict_model.served.projects import LABELS
from tests.verdict_model.served.reference import Pull, Reference
from tests.verdict_model.served.server import SWEEP_SECONDS

MOVES = {
    "take": 8,
    "finish": 8,
    "work": 3,
    "take_elsewhere": 2,
    "label": 4,
    "open_gate": 3,
    "approve": 1,
    "draft": 1,
    "push": 1,
    "rerun_failed": 2,
    "rerun": 2,
    "rerun_all": 1,
    "cancel": 2,
    "rerun_in_actions": 2,
}
EVENTS = {"on time": 12, "just before the next move": 3, "late": 3, "lost": 2}
ENDINGS = ["pass"] * 5 + ["fail"] * 2 + ["fault", "restart"]
MOVE_SECONDS = 12
REPAIR_SECONDS = 6 * SWEEP_SECONDS
"""A run whose events are lost is read again within this time."""
RERUNS_TO_GREEN = 4


class History:
    def __init__(self, server, project, random):
        self.server, self.project, self.random = server, project, random
        self.world, self.github = server.world, server.world.github.state
        self.reference = Reference(project.jobs, project.fork, bool(project.wait_for))
        self.idle, self.running, self.late = [], {}, []
        """`running` has each job's played runner, or None if the runner is not Flopgate's."""
        self.pull, self.is_behind, self.story = None, False, []

    async def play(self, moves):
        by = "outsider" if self.project.fork else "writer"
        self.pull = await self.world.open_pull_request({"kernel.py": "0"}, by=by)
        await self.settle()
        if self.random.random() < 0.5:
            await self.make(self.open_gate, "on time")
        for _ in range(moves):
            await self.make(getattr(self, self._weighted(MOVES)), self._weighted(EVENTS))
            if self.is_behind and self.random.random() < 0.3:
                await self.settle()
        await self.bring_to_green()

    async def make(self, move, events):
        self.story.append(f"{move.__name__}, events {events}")
        self.server.delivers = events not in ("late", "lost")
        with suppress(SandboxError):  # GitHub refuses some, such as the rerun of a going run.
            await move()
        if events == "on time" and not self.is_behind:
            await self.settle()
            return
        await self.server.run_for(0 if events == "just before the next move" else MOVE_SECONDS)
        if not self.server.delivers:
            self.is_behind = True
            self.late += self.server.undelivered if events == "late" else []
            self.server.undelivered.clear()
            self.server.delivers = True

    async def settle(self):
        if self.is_behind:
            self.story.append("sweep")
            self.random.shuffle(self.late)
            self.server.undelivered += self.late
            self.late, self.is_behind = [], False
            await self.server.run_for(0)
            await self.world.sweep()
            await self.server.run_for(REPAIR_SECONDS)
        await self.server.run_for(MOVE_SECONDS)
        check = await self.check()
        self.story.append(f"  the check is {check.state}")
        if check.state == "success":
            tries = [(job.check.name, job.check.conclusion) for job in self._jobs_on_head()]
            against = self.reference.against_green(await self._facts(), tries)
            assert not against, f"The check is green without {against}."
        return check

    async def bring_to_green(self):
        """First with the required gate alone, where a wrong green is most likely."""
        await self.settle()
        if (await self._facts()).draft:
            await self.draft()
        await self._comment(f"/run-ci {self.pull.sha}", approves=True)
        await self._work_to_the_end()
        await self._comment(f"/run-ci-extra {self.pull.sha}", approves=True)
        for _ in range(RERUNS_TO_GREEN):
            if await self._work_to_the_end() == "success":
                return
            await self._rerun_unlisted_hosted_jobs()
            await self.rerun_failed()
        raise AssertionError("No command brings it to green.")

    async def check(self):
        return (await self.world.checks(self.pull.sha))["flopgate"]

    async def take(self):
        """Any of Flopgate's runners takes any job that fits it. False if none can."""
        for runner in [each for each in self.idle if await each.client.is_stopped()]:
            self.idle.remove(runner)
            await runner.report(Outcome.CANCELLED)
        self.idle += await self.server.claim()
        pairs = [
            (runner, job)
            for runner in self.idle
            if (registered := self.github.runners.named(runner.name))
            for job in runner_jobs.available_to(self.github, registered)
        ]
        if not pairs:
            return False
        runner, job = self.random.choice(pairs)
        self.idle.remove(runner)
        answer = await runner.take(job)
        self._tell(job, f"is {answer.state}")
        if answer.state == "admitted":
            may_run = self.reference.may_run(job.check.name, _sha_of(job), await self._facts())
            assert may_run, f"{job.check.name} was admitted."
            self._start(job, runner)
        return True

    async def take_elsewhere(self):
        if jobs := [job for job in runner_jobs.queued_jobs(self.github) if not job.leg.is_hosted]:
            job, name = self.random.choice(jobs), f"other-{len(self.story)}"
            labels = ["self-hosted", *LABELS.values()]
            runner_jobs.add_runner(self.github, "acme", name, labels, ephemeral=True)
            runner_jobs.take_job(self.github, name, job)
            self._tell(job, "is taken by another runner")
            self._start(job, None)

    async def finish(self, ending=None):
        """Any running or hosted job ends. False if there is none."""
        hosted = [job for job in runner_jobs.queued_jobs(self.github) if job.leg.is_hosted]
        if not (jobs := [*self.running, *hosted]):
            return False
        job, ending = self.random.choice(jobs), ending or self.random.choice(ENDINGS)
        runner = self.running.pop(job, None)
        is_stopped = runner and await runner.client.is_stopped()
        conclusion = "success" if ending == "pass" else "failure"
        if (job.cancelling or is_stopped) and self.random.random() < 0.8:  # Or it ends first.
            conclusion = "cancelled" if job.cancelling else "failure"
        self._tell(job, f"ends in {conclusion} ({ending}{', stopped' if is_stopped else ''})")
        if runner is None:
            runner_jobs.finish_job(self.github, job, conclusion)
        elif ending == "restart":
            runner_jobs.finish_job(self.github, job, conclusion)
            runner.machine.holding.remove(runner.assignment.attempt_id)
            self.idle += await self.server.claim()
        else:
            await runner.end(conclusion, Outcome.MACHINE_FAULT if ending == "fault" else None)
        if job.check.conclusion == "success":
            self.reference.passed.add((job.run.id, job.check.name))
        return True

    async def work(self):
        """Every job that can run now passes. False if there was none."""
        worked = False
        while await self.finish("pass") or await self.take():
            await self.server.run_for(0)
            worked = True
        return worked

    async def label(self):
        name = self.random.choice(["run-ci", "run-ci", "run-ci-extra"])
        by, is_on = self.random.choice(["writer", "triager"]), name in await self.pull.labels()
        self.story.append(f"  {by} {'removes' if is_on else 'adds'} {name}")
        if by == "writer" and not is_on:
            self.reference.approved.add(self.pull.sha)
        await (self.pull.unlabel if is_on else self.pull.label)(name, by=by)

    async def open_gate(self):
        command = self.random.choice(["/run-ci", "/run-ci", "/run-ci-extra"])
        await self._comment(f"{command} {self.pull.sha}", approves=True)

    async def approve(self):
        by = self.random.choice(["writer", "writer", "outsider"])
        await self._comment(f"/ok-to-test {self.pull.sha}", by=by, approves=by == "writer")

    async def draft(self):
        url = f"/_sandbox/repos/{self.world.access.repo}/pulls/{self.pull.number}/draft"
        await self.world.api("POST", url, {"draft": not (await self._facts()).draft}, by="writer")

    async def push(self):
        await self.pull.push({"kernel.py": str(len(self.story))})

    async def rerun_failed(self):
        await self._command_rerun("/rerun-failed-ci", [])

    async def rerun(self):
        name = self.random.choice(self.project.jobs).name
        await self._command_rerun(f"/rerun {name}", [name])

    async def rerun_all(self):
        await self._command_rerun("/rerun-all-ci", [job.name for job in self.project.jobs])

    async def cancel(self):
        await self._comment("/cancel-ci")

    async def rerun_in_actions(self):
        """Of any run, an older commit's too."""
        run = self.random.choice(list(self.github.actions.runs.values()))
        job = self.random.choice(list(run.jobs.values()))
        path, names = self.random.choice(
            [
                (f"runs/{run.id}/rerun", [each.name for each in self.project.jobs]),
                (f"runs/{run.id}/rerun-failed-jobs", []),
                (f"jobs/{job.id}/rerun", [job.check.name]),
            ]
        )
        await self.world.api("POST", f"actions/{path}")
        self.story.append(f"  run {run.number} is rerun: {names or 'its failed jobs'}")
        self.reference.ask_for(names, _sha_of(job))

    async def _work_to_the_end(self):
        """Returns the check's state once no more work comes, however long one waits."""
        await self.settle()
        while True:
            while await self.work():
                await self.settle()
            if (state := (await self.check()).state) == "success":
                return state
            await self.server.run_for(2 * SWEEP_SECONDS)
            if not await self.work():
                return (await self.settle()).state
            await self.settle()

    async def _rerun_unlisted_hosted_jobs(self):
        """Commands reach a hosted job only through `rerun-workflows`."""
        run = self._jobs_on_head()[-1].run
        hosted = {job.check.conclusion for job in run.jobs.values() if job.leg.is_hosted}
        is_listed = "rerun-workflows" in (self.project.wait_for or {})
        if self.project.wait_for and not is_listed and hosted & {"failure", "cancelled"}:
            await self.world.api("POST", f"actions/runs/{run.id}/rerun-failed-jobs")
            await self.settle()

    async def _command_rerun(self, text, names):
        self.reference.command_rerun(names, self.pull.sha, self._jobs_on_head()[-1].run_attempt)
        await self._comment(text)

    async def _comment(self, text, *, by="writer", approves=False):
        self.story.append(f"  {by}: {text[:24]}")
        if approves:
            self.reference.approved.add(self.pull.sha)
        await self.pull.comment(text, by=by)

    async def _facts(self):
        pull = await self.world.api("GET", f"pulls/{self.pull.number}")
        return Pull(pull["head"]["sha"], {each["name"] for each in pull["labels"]}, pull["draft"])

    def _start(self, job, runner):
        self.running[job] = runner
        is_wanted = self.reference.start(job.run.id, job.check.name, _sha_of(job))
        assert is_wanted, f"{job.check.name} had passed, and runs again unasked."

    def _jobs_on_head(self):
        jobs = (job for job in self.github.actions.jobs.values() if _sha_of(job) == self.pull.sha)
        return sorted(jobs, key=lambda job: (job.run.id, job.run_attempt))

    def _tell(self, job, what):
        self.story.append(f"  {job.check.name} of run {job.run.number}.{job.run_attempt} {what}")

    def _weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]


def _sha_of(job):
    return job.run.trigger.payload["pull_request"]["head"]["sha"]
