"""The git checkout that `flopgate run` or `flopgate bench` is started in."""

import json
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

import click

from bot.cli.common import BadInputError
from bot.model import Commit, RunSpec
from bot.pipeline.job import Baseline
from bot.pipeline.schema import Pipeline
from bot.policy.jobs.baselines import latest_tag, named_baselines
from bot.runner.config import RunnerConfig

USUAL_BASES = ("upstream/HEAD", "origin/HEAD", "origin/main", "main", "master", "HEAD")
_SHALLOW = "Fetch the history: in Actions, with `fetch-depth: 0`."


@dataclass(frozen=True)
class LocalCheckout:
    root: Path

    @classmethod
    def here(cls) -> Self:
        root = cls(Path.cwd())._git("rev-parse", "--show-toplevel")
        if not root:
            raise click.ClickException("Run this inside a git checkout.")
        return cls(Path(root))

    @property
    def runner_config(self) -> RunnerConfig:
        """The machine is the developer's own, so a job may ask for anything."""
        name = f"local-{sha256(bytes(self.root)).hexdigest()[:12]}"
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return RunnerConfig(
            name=name,
            work_dir=cache / "flopgate" / name,
            host_jobs=True,
            allowed_mounts=["/"],
            allowed_devices=["*"],
            allowed_privileges=["*"],
        )

    def base(self, ref: str | None) -> Commit:
        """That commit, or else where the branch left its pull request's base, or the usual one.

        In Actions, a push to that base is compared with what was there before.
        """
        if ref:
            return self._tip([ref])
        target = os.environ.get("GITHUB_BASE_REF")
        tip = self._tip([f"origin/{target}"] if target else USUAL_BASES)
        if tip.label == "HEAD":
            raise BadInputError("There is no branch main or master. Name a commit with --base.")
        if not (sha := self._git("merge-base", "HEAD", tip.sha)):
            raise BadInputError(f"HEAD and {tip.label} share no commit here. {_SHALLOW}")
        if os.environ.get("GITHUB_EVENT_NAME") == "push" and sha == self._tip(["HEAD"]).sha:
            event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
            return self._tip([event["before"]])
        return Commit(sha=sha, label=self._branch(tip.label))

    def has_file(self, sha: str, path: str) -> bool:
        return bool(self._git("rev-parse", "--verify", f"{sha}:{path}"))

    def ignores(self, path: str | Path) -> bool:
        return bool(self._git("check-ignore", "--", str(Path(path).absolute())))

    def is_at(self, sha: str) -> bool:
        """Whether the working tree has nothing but that commit's files."""
        return not (self._git("status", "--porcelain") or self._git("diff", "--stat", sha, "HEAD"))

    def _tip(self, refs: Sequence[str]) -> Commit:
        if self._commit("HEAD") is None:
            raise click.ClickException("This checkout has no commit yet.")
        if tip := next(filter(None, map(self._commit, refs)), None):
            return tip
        shallow = self._git("rev-parse", "--is-shallow-repository") == "true"
        raise click.BadParameter(
            f"there is no commit {refs[0]}{f'. {_SHALLOW}' * shallow}", param_hint="--base"
        )

    def spec(self, pipeline: Pipeline, base: str | None) -> RunSpec:
        tip, head = self._tip([base] if base else USUAL_BASES), self._tip(["HEAD"])
        return RunSpec(
            head_sha=head.sha,
            base_branch=self._branch(tip.label),
            base_tip=tip.sha,
            merge_base=self._git("merge-base", head.sha, tip.sha),
            changed=None,
            baselines={
                key: self._baseline(each) for key, each in named_baselines(pipeline).items()
            },
        )

    def _baseline(self, baseline: Baseline) -> Commit | None:
        if baseline.kind == "ref":
            return self._commit(baseline.value) or self._commit(f"origin/{baseline.value}")
        tag = latest_tag(self._git("tag").split(), baseline.value)
        return self._commit(tag) if tag else None

    def _branch(self, ref: str) -> str:
        """As a pull request names its base: `main` for `origin/HEAD`."""
        full = self._git("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", ref)
        branch = re.fullmatch(r"refs/(?:heads|remotes/[^/]+)/(.+)", full)
        return branch[1] if branch else ref

    def _commit(self, ref: str) -> Commit | None:
        sha = self._git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        return Commit(sha=sha, label=ref) if sha else None

    def _git(self, *arguments: str) -> str:
        """Empty if git fails."""
        done = subprocess.run(["git", *arguments], cwd=self.root, capture_output=True, text=True)
        return done.stdout.strip() if done.returncode == 0 else ""
