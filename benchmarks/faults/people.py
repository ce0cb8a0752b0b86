"""What people do with pull requests, and what they then expect to see."""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.faults.cluster import Cluster
from benchmarks.faults.oracle import LOST, REPEATED, STUCK, Oracle
from bot.devtools.sandbox.client import Check, Pull

POLL_SECONDS = 0.4
STORIES = {"sound": 4, "broken": 2, "flaky": 1, "mended": 1, "spoiled": 1, "fork": 1}
NOT_YET_STARTED = ("run-ci", "Waiting for approval")


class GaveUpError(Exception):
    pass


@dataclass
class Story:
    pull: Pull
    jobs: list[str]
    replies: int
    commits: list[str]
    verdict: str = "action_required"
    behind_us: set[int] = field(default_factory=set)
    """Red checks that have been answered with a rerun."""


@dataclass
class People:
    cluster: Cluster
    oracle: Oracle
    ledger: Path
    patience: float
    stories: list[Story] = field(default_factory=list)
    commands: int = 0
    reruns: Counter[str] = field(default_factory=Counter)
    """By the title of a check that the faults had turned against a sound commit."""
    _clone: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def play(self, number: int, random: Random) -> None:
        [kind] = random.choices(list(STORIES), list(STORIES.values()))
        plan = {"mended": "broken", "spoiled": "sound", "fork": "sound"}.get(kind, kind)
        jobs = [job for job, wanted in self._extras(number, kind).items() if wanted]
        files = {"plan": plan, "beats": str(random.randint(1, 8)), "number": str(number)}
        story = await self._open(files, jobs, by="outsider" if kind == "fork" else "writer")
        if number % 3 == 0:
            story.replies += 1
            await self._command(story, "/run-cii", expected="confused")
        await self._start(story)
        if kind in ("mended", "spoiled"):
            await asyncio.sleep(random.uniform(0, 4))
            plan = "sound" if kind == "mended" else "broken"
            async with self._clone:
                story.commits.append(await story.pull.push({"plan": plan}))
                self.oracle.required[story.pull.sha] = story.jobs
        check = await self._expect(story, "success" if plan == "sound" else "failure")
        if kind == "flaky":
            story.behind_us.add(check.id)
            self._release(story)
            await self._command(story, "/rerun-failed-ci")
            await self._expect(story, "success")

    async def sit_out(self, seconds: float) -> None:
        """Every server is away. One job ends meanwhile, and one goes on until they are back."""
        held = [await self._open({"plan": "held", "number": name}, []) for name in ("one", "two")]
        for story in held:
            await self._start(story)
        for story in held:
            await self._until(story, STUCK, "its job to start", self._has_started)
        await asyncio.gather(*(server.kill() for server in self.cluster.servers))
        await asyncio.sleep(seconds / 2)
        self._release(held[0])
        await asyncio.sleep(seconds / 2)
        await asyncio.gather(*(server.start() for server in self.cluster.servers))
        await asyncio.sleep(2 * self.cluster.settings.lease_seconds)
        self._release(held[1])
        for story in held:
            await self._expect(story, "success")
            if (starts := self.oracle.said(story.pull.sha, "test", "started")) > 1:
                self.oracle.broken[REPEATED].add(f"#{story.pull.number} started {starts} times")

    async def look_back(self, story: Story) -> None:
        """Once all is quiet: the verdict still stands, and no check on any commit is left open."""
        await self._until(story, STUCK, f"{story.verdict} to stand", self._is_over)
        comments = await story.pull.bot_comments()
        self.oracle.see_comments(story.pull.number, comments, story.replies)

    def _extras(self, number: int, kind: str) -> dict[str, bool]:
        """By number, so that even a short run has these jobs."""
        return {
            "boxed": self.cluster.has_docker and number % 8 == 0,
            "bench": number % 25 == 5 and kind not in ("mended", "spoiled"),
        }

    async def _open(self, files: dict[str, str], jobs: list[str], by: str = "writer") -> Story:
        async with self._clone:
            pull = await self.cluster.project.open_pull_request(
                files | dict.fromkeys(jobs, ""), by=by
            )
        replies = ("bench" in jobs) + (by == "outsider")  # The table, and word of the approval.
        self.stories.append(Story(pull, ["build", "test", *jobs], replies, [pull.sha]))
        return self.stories[-1]

    async def _start(self, story: Story) -> None:
        self.oracle.required[story.pull.sha] = story.jobs
        await self._command(story, f"/run-ci {story.pull.sha}")

    def _release(self, story: Story) -> None:
        (self.ledger / story.pull.sha).touch()

    async def _command(self, story: Story, text: str, expected: str = "+1") -> None:
        """Even a command whose webhook was dropped must be answered."""
        self.commands += 1
        url = f"issues/comments/{await story.pull.comment(text)}/reactions"
        [reaction, *_] = await self._until(
            story, LOST, f"an answer to {text}", lambda _: self.cluster.project.api("GET", url)
        )
        if reaction["content"] != expected:
            self.oracle.broken[LOST].add(f"#{story.pull.number}: {text} got {reaction['content']}")

    async def _expect(self, story: Story, verdict: str) -> Check:
        story.verdict = verdict
        check: Check = await self._until(story, STUCK, verdict, self._verdict_or_rerun)
        return check

    async def _verdict_or_rerun(self, story: Story) -> Check | None:
        sha = story.pull.sha
        check = (await self.cluster.project.checks(sha)).get("flopgate")
        if check is None or any(words in (check.title or "") for words in NOT_YET_STARTED):
            return None
        # A red check turns green in place if GitHub was away for the whole of the rerun.
        if check.id in story.behind_us and check.state != "success":
            return None
        earned = check.state == "success" or self.oracle.said(sha, "test", "failed")
        if check.state == story.verdict and earned:
            return check
        if check.state in ("failure", "action_required"):
            story.behind_us.add(check.id)
            self._note_rerun(story, check)
            await self._command(story, "/rerun-failed-ci")
        return None

    def _note_rerun(self, story: Story, check: Check) -> None:
        self.reruns[f"{check.state}: {check.title}"] += 1
        print(f"#{story.pull.number} needs a rerun: {check.summary}", file=sys.stderr)

    async def _has_started(self, story: Story) -> int:
        return self.oracle.said(story.pull.sha, "test", "started")

    async def _is_over(self, story: Story) -> bool:
        project = self.cluster.project
        for sha in story.commits:
            listed = await project.api("GET", f"commits/{sha}/check-runs?filter=all&per_page=100")
            if any(check["status"] != "completed" for check in listed["check_runs"]):
                return False
        checks = await project.checks(story.pull.sha)
        has_replies = len(await story.pull.bot_comments()) >= story.replies
        return has_replies and "flopgate" in checks and checks["flopgate"].state == story.verdict

    async def _evidence(self, story: Story) -> list[str]:
        checks = await self.cluster.project.checks(story.pull.sha)
        return [f"{each.name} is {each.state}: {each.summary or ''}" for each in checks.values()]

    async def _until(
        self, story: Story, promise: str, what: str, look: Callable[[Story], Awaitable[Any]]
    ) -> Any:
        deadline = time.monotonic() + self.patience
        while not (seen := await look(story)):
            if time.monotonic() > deadline:
                shown = "\n  ".join(await self._evidence(story))
                self.oracle.broken[promise].add(f"#{story.pull.number} waited for {what}: {shown}")
                self.stories.remove(story)
                raise GaveUpError
            await asyncio.sleep(POLL_SECONDS)
        return seen
