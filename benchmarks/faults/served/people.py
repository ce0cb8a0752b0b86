"""The same people, who now often open the gate only after a job has been refused."""

import time
from random import Random

from benchmarks.faults.oracle import STUCK
from benchmarks.faults.people import People, Story
from benchmarks.faults.served.oracle import UNRUN
from bot.devtools.fake_github.workflows import FakeRun
from bot.devtools.sandbox.client import Check


class ServedPeople(People):
    async def play(self, number: int, random: Random) -> None:
        await (self._play_fork(number) if number % 4 == 1 else super().play(number, random))

    async def _play_fork(self, number: int) -> None:
        """Its second commit finds the gate open, and is approved late or never."""
        story = await self._open({"number": str(number)}, [], by="outsider")
        await self._start(story)
        await self._expect(story, "success")
        async with self._clone:
            story.commits.append(await story.pull.push({"beats": "2"}))
        story.verdict = "action_required"
        await self._until(story, STUCK, "a refusal", self._has_refusal)
        if number % 8 == 1:
            story.replies += 1
            await self._start(story)
            await self._expect(story, "success")

    async def look_back(self, story: Story) -> None:
        """Under a green check, every job has passed in Actions too."""
        await super().look_back(story)
        jobs = [job for run in self._runs(story) for job in run.jobs.values()]
        passed = {job.check.name for job in jobs if job.check.conclusion == "success"}
        if story.verdict == "success" and (missing := set(story.jobs) - passed):
            self.oracle.broken[UNRUN].add(f"#{story.pull.number}: {', '.join(sorted(missing))}")

    def _extras(self, number: int, kind: str) -> dict[str, bool]:
        return {"boxed": self.cluster.has_docker and number % 4 == 0}

    async def _start(self, story: Story) -> None:
        if story.pull.number % 2:
            await self._until(story, STUCK, "a refusal", self._has_refusal)
        self.oracle.catch_up()  # What has run until now was not allowed to.
        await super()._start(story)

    def _note_rerun(self, story: Story, check: Check) -> None:
        """Only a job that has met too many faults may ask for one, and it does not fail."""
        super()._note_rerun(story, check)
        if check.state == "failure":
            self.oracle.broken[UNRUN].add(f"#{story.pull.number} failed, and not by its own fault")

    async def _has_refusal(self, story: Story) -> bool:
        """Any ended job counts, since a kill can take its log. The oracle sees if it ran."""
        jobs = [job for run in self._runs(story) for job in run.attempts[0].values()]
        return any(job.check.conclusion for job in jobs)

    async def _evidence(self, story: Story) -> list[str]:
        tries = [
            f"{job!r}, attempt {job.run_attempt} of run {run.id}, from {job.check.started_at:%X}, "
            f"on {job.runner and job.runner.name}"
            for run in self._runs(story)
            for attempt in run.attempts
            for job in attempt.values()
        ]
        return [*await super()._evidence(story), *tries, f"given up at {time.strftime('%X')}"]

    def _runs(self, story: Story) -> list[FakeRun]:
        runs = self.cluster.github.state.actions.runs.values()
        return [run for run in runs if run.trigger.commit.sha == story.pull.sha]
