"""Checks each repository that has `actions-runners`, and what GitHub lets the App do for it."""

import time
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, replace

from bot.doctor.finding import Finding
from bot.doctor.label_sets import TOPIC, file_problems, machine_problems, name_of
from bot.engine.pipeline_files import pipeline_at
from bot.fleet.hosts import Host
from bot.github.app import GitHubApp, connect
from bot.github.client import GitHubError
from bot.github.registration import AppAccess, RegisteredInstallation
from bot.github.runners import DEFAULT_GROUP_ID, PERMISSIONS, scope_for
from bot.model import RUNNER_PREFIX, ActionsConfig, LabelSet, Repository
from bot.pipeline.schema import Pipeline
from bot.settings import Settings

NAMED_RUNNERS = 5
_IN_THE_FORM = {
    "repository": "Repository permissions > Administration",
    "organisation": "Organization permissions > Self-hosted runners",
}


async def examine_actions(
    settings: Settings, hosts: Sequence[Host] | None
) -> AsyncIterator[Finding]:
    """`hosts` is None if the database cannot be read."""
    api_url, key = settings.github_api_url, settings.private_key_pem
    async with connect(api_url, settings.app_id, key, time.time) as github:
        try:
            app = await github.registration.app()
            for each in await github.registration.installations():
                if each.suspended_at or not settings.serves(each.account):
                    continue
                for repository in await github.repositories(each.id):
                    for found in await RepositoryCheck(github, app, each, repository).run(hosts):
                        yield replace(found, text=f"{repository.full_name}: {found.text}")
        except GitHubError as error:
            yield _unread(error)


@dataclass(frozen=True)
class RepositoryCheck:
    """The checks of one repository's `actions-runners`."""

    github: GitHubApp
    app: AppAccess
    installation: RegisteredInstallation
    repository: Repository

    async def run(self, hosts: Sequence[Host] | None) -> list[Finding]:
        found: list[Finding] = []
        try:
            contents = self.github.api(self.repository).contents
            tip = await contents.tip(self.repository.default_branch)
            pipeline = await pipeline_at(contents, tip) if tip else None
            if not (isinstance(pipeline, Pipeline) and (config := ActionsConfig.of(pipeline))):
                return []
            entries = config.label_sets
            found += self._permission_problems(entries)
            found += file_problems(pipeline, entries)
            if hosts is not None:
                found += machine_problems(self.repository.full_name, pipeline, entries, hosts)
            found += [each async for each in self._group_problems(entries)]
            found += [each async for each in self._other_runners(entries)]
        except GitHubError as error:
            found.append(_unread(error))
        if hosts is None:
            found.append(Finding("skipped", TOPIC, "The machines are known only to the database."))
        return found or [Finding("ok", TOPIC, "Each entry of `actions-runners` can be served.")]

    def _scope(self, entry: LabelSet) -> str | None:
        return scope_for(self.repository, self.installation.permissions, entry.group)

    def _permission_problems(self, entries: Sequence[LabelSet]) -> Iterator[Finding]:
        lacking = [each for each in entries if not self._scope(each)]
        levels = ["organisation", "repository"]
        if self.installation.target_type == "User":
            levels = ["repository"]
            if groups := sorted({each.group for each in lacking if each.group}):
                text = f"Only an organisation has runner groups, such as {', '.join(groups)}."
                yield Finding("fault", TOPIC, text, "Remove `group`, here and in the workflows.")
            lacking = [each for each in lacking if not each.group]
        elif any(each.group for each in lacking):
            levels = ["organisation"]
        if not lacking:
            return
        text = (
            f"The App may not register runners for {', '.join(map(name_of, lacking))}. It needs "
            f"{' or '.join(f'`{PERMISSIONS[level]}: write`' for level in levels)}."
        )
        fix = f"An owner accepts the new permission at {self.installation.html_url}"
        if not any(self.app.permissions.get(PERMISSIONS[level]) == "write" for level in levels):
            where = f"In the App's settings, under Permissions & events > {_IN_THE_FORM[levels[0]]}"
            fix = f"{where}, choose Read and write. {fix}"
        yield Finding("fault", TOPIC, text, fix)

    async def _group_problems(self, entries: Sequence[LabelSet]) -> AsyncIterator[Finding]:
        scope = f"orgs/{self.repository.owner}"
        names = dict.fromkeys(each.group for each in entries if self._scope(each) == scope)
        groups = await self.github.runners(self.repository, scope).groups() if names else []
        by_name = {each.name.casefold(): each for each in groups}
        default = next((each for each in groups if each.id == DEFAULT_GROUP_ID), None)
        where = f"In {self.repository.owner}'s settings, under Actions > Runner groups,"
        for name in names:
            group = by_name.get(name.casefold()) if name else default
            if group is None:
                text = f"There is no runner group {name or 'Default'}."
                yield Finding("fault", TOPIC, text, f"{where} create it. Or correct `group`.")
            elif not (self.repository.private or group.allows_public_repositories):
                text = f"It is public, and the runner group {group.name} takes only private ones."
                yield Finding("fault", TOPIC, text, f"{where} tick Allow public repositories.")

    async def _other_runners(self, entries: Sequence[LabelSet]) -> AsyncIterator[Finding]:
        """Only those at a level where the App has the permission can be seen."""
        scopes = {
            "repository": f"repos/{self.repository.full_name}",
            "organisation": f"orgs/{self.repository.owner}",
        }
        others = [
            (runner.name, {label.name.casefold() for label in runner.labels})
            for level, scope in scopes.items()
            if PERMISSIONS[level] in self.installation.permissions
            for runner in await self.github.runners(self.repository, scope).all()
            if runner.status == "online" and not runner.name.startswith(RUNNER_PREFIX)
        ]
        for entry in (each for each in entries if each.labels):
            wanted = set(map(str.casefold, entry.labels))
            if names := [name for name, labels in others if wanted <= labels]:
                more = f" and {len(names) - NAMED_RUNNERS} more" if names[NAMED_RUNNERS:] else ""
                text = (
                    f"Other runners are online with {name_of(entry)}: "
                    f"{', '.join(names[:NAMED_RUNNERS])}{more}. Gates and approval do not hold "
                    "for the jobs that they take."
                )
                fix = "Stop them, or take those labels off them, once Flopgate's machines suffice."
                yield Finding("warning", TOPIC, text, fix)


def _unread(error: GitHubError) -> Finding:
    text = f"`actions-runners` could not be checked to the end: {error}"
    return Finding("warning", TOPIC, text, "Run this again once GitHub answers that request.")
