"""The runner's settings, which its operator gives as flags."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RunnerConfig:
    name: str
    work_dir: Path
    labels: Sequence[str] = ()
    slots: int | None = 1
    """None is one for each GPU."""
    prepare_jobs: int | None = None
    """How many queued jobs it prepares. None is one for each slot, up to four."""
    host_jobs: bool = False
    fork_host_jobs: bool = False
    actions: bool = False
    """It serves Actions jobs, with the runner program that GitHub names."""
    actions_runner: Path | None = None
    """It serves Actions jobs, with the runner program in this folder."""
    grace_seconds: float = 10
    """How long a process has between SIGTERM and SIGKILL, unless its job says otherwise."""
    max_grace_seconds: float = 120
    """The most that a job may ask for."""
    excluded_gpus: Sequence[str] = ()
    """Indexes, or beginnings of ids."""
    min_free_disk: int = 0
    """In bytes."""
    probe: str | None = None
    """A shell command that fails for a sick GPU."""
    allowed_mounts: Sequence[str] = ()
    """Host folders and volume names. One that ends in `:ro` may only be read."""
    allowed_devices: Sequence[str] = ()
    """Globs of device paths."""
    allowed_privileges: Sequence[str] = ()
    """Globs of container options, spelled `ipc=host` or `cap-add=SYS_PTRACE`."""

    @property
    def longest_grace_seconds(self) -> float:
        return max(self.grace_seconds, self.max_grace_seconds)
