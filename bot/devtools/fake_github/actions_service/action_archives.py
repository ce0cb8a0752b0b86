"""The actions that a job can use: the fake's own repositories, and a stand-in for checkout."""

from dataclasses import dataclass
from pathlib import Path

from bot.devtools.fake_github.model import FakeRepo
from bot.devtools.fake_github.state import GitHubState
from bot.devtools.fake_github.workflows import FakeJob

CHECKOUT = "actions/checkout"
CHECKOUT_FILES = Path(__file__).with_name("checkout")


@dataclass(frozen=True)
class Action:
    """An action at one commit. For the stand-in, that is the commit which it checks out."""

    repository: FakeRepo
    sha: str
    is_stand_in: bool = False

    async def archive(self) -> bytes:
        if not self.is_stand_in:
            return await self.repository.git.archive(self.sha, "--prefix=action/")
        # The job's files come along, since a container cannot reach the fake on loopback.
        own = [f"--add-file={file}" for file in sorted(CHECKOUT_FILES.iterdir())]
        options = ["--prefix=action/", *own, "--prefix=action/files/"]
        return await self.repository.git.archive(self.sha, *options)


async def find_action(state: GitHubState, job: FakeJob, name: str, version: str) -> Action | None:
    own, repository = job.run.repository, state.find_repository(name)
    if repository is None:
        is_checkout = name.lower() == CHECKOUT
        return Action(own, job.run.trigger.sha, is_stand_in=True) if is_checkout else None
    if repository.private and repository.owner is not own.owner:
        return None
    commit = await repository.git.resolve(version)
    return Action(repository, commit.sha) if commit else None
