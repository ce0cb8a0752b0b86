"""The records of self-hosted runners: registrations, groups and the program's downloads."""

import asyncio
import hashlib
import secrets
from contextlib import suppress
from dataclasses import dataclass, field

from bot.devtools.fake_github.errors import ApiError
from bot.devtools.fake_github.model import Account, Entity, FakeRepo
from bot.devtools.fake_github.workflows import FakeJob

Scope = FakeRepo | Account
"""Where a runner is registered: in a repository or in an organisation."""


@dataclass(eq=False)
class RunnerGroup:
    id: int
    name: str
    allows_public_repositories: bool
    repositories: list[FakeRepo] | None = None  # None for all of the organisation's

    def serves(self, repository: FakeRepo) -> bool:
        chosen = self.repositories is None or repository in self.repositories
        return chosen and (repository.private or self.allows_public_repositories)


def default_group() -> RunnerGroup:
    return RunnerGroup(1, "Default", allows_public_repositories=True)


@dataclass(eq=False, repr=False)
class FakeRunner(Entity):
    """A self-hosted runner's registration."""

    scope: Scope
    group: RunnerGroup
    name: str
    labels: list[str]
    ephemeral: bool = True
    online: bool = False
    job: FakeJob | None = None  # the last that it was offered or took
    key: str = field(default_factory=lambda: secrets.token_hex(16))  # in the URL that it polls

    def __repr__(self) -> str:
        return f"FakeRunner({self.name!r}, {self.labels})"

    @property
    def busy(self) -> bool:
        return self.job is not None and self.job.check.status != "completed"

    @property
    def spent(self) -> bool:
        """Whether it has taken the one job that it may."""
        return self.ephemeral and self.job is not None and self.job.runner is self

    def fits(self, job: FakeJob) -> bool:
        repository, leg = job.run.repository, job.leg
        if isinstance(self.scope, FakeRepo):
            reachable = self.scope is repository and leg.group is None
        else:
            named = leg.group is None or leg.group.lower() == self.group.name.lower()
            reachable = named and self.scope is repository.owner and self.group.serves(repository)
        offered = {label.lower() for label in self.labels}
        says_where = bool(leg.labels or leg.group)
        return reachable and says_where and offered.issuperset(map(str.lower, leg.labels))


@dataclass
class RunnerDownload:
    """An archive of the runner program, as GitHub offers it."""

    version: str
    content: bytes = field(repr=False)
    os: str = "linux"
    architecture: str = "x64"
    sha256: str = ""  # the content's, unless another is given

    def __post_init__(self) -> None:
        self.sha256 = self.sha256 or hashlib.sha256(self.content).hexdigest()

    @property
    def filename(self) -> str:
        return f"actions-runner-{self.os}-{self.architecture}-{self.version}.tar.gz"


class RunnersState:
    """The registered runners, and the settings of the service that they poll."""

    def __init__(self) -> None:
        self.registered: dict[int, FakeRunner] = {}
        self.configured: dict[str, FakeRunner] = {}  # by key; they poll on after their removal
        self.downloads: list[RunnerDownload] = []
        self.too_old = False
        self.acquire_seconds = 60.0  # until a job that was offered is queued again
        self.lost_seconds = 600.0  # without a renewal or an open poll, until a job fails
        self._groups: dict[Account, list[RunnerGroup]] = {}
        self._news = asyncio.Event()

    def groups(self, organisation: Account) -> list[RunnerGroup]:
        return self._groups.setdefault(organisation, [default_group()])

    def add_group(
        self,
        organisation: Account,
        name: str,
        *,
        allows_public_repositories: bool = False,
        repositories: list[FakeRepo] | None = None,
    ) -> RunnerGroup:
        groups = self.groups(organisation)
        groups.append(RunnerGroup(len(groups) + 1, name, allows_public_repositories, repositories))
        return groups[-1]

    def within(self, scope: Scope) -> list[FakeRunner]:
        return [runner for runner in self.registered.values() if runner.scope is scope]

    def named(self, name: str) -> FakeRunner | None:
        return next((each for each in self.registered.values() if each.name == name), None)

    def register(self, runner: FakeRunner) -> FakeRunner:
        if any(each.name.lower() == runner.name.lower() for each in self.within(runner.scope)):
            taken = f"A runner with the name {runner.name} already exists."
            raise ApiError(409, f"Already exists - {taken}")
        self.registered[runner.id] = runner
        return runner

    def remove(self, runner: FakeRunner) -> None:
        self.registered.pop(runner.id, None)
        self.wake_polls()

    def wake_polls(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def wait_for_news(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._news.wait()
