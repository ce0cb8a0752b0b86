"""Reads `container.options`, and refuses whatever the runner's operator has not allowed."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from docker.errors import DockerException
from docker.types import Ulimit
from docker.utils import parse_bytes

from bot.runner import containers, files
from bot.runner.config import RunnerConfig
from bot.runner.errors import JobError

_ALIASES = {"-e": "--env", "-v": "--volume", "-u": "--user", "-m": "--memory", "--net": "--network"}
_LISTS = {"cap-add": "cap_add", "security-opt": "security_opt", "group-add": "group_add"}
_MODES = {"ipc": "ipc_mode", "network": "network_mode"}
_SIZES = {"shm-size": "shm_size", "memory": "mem_limit"}
_OTHERS = ["cpus", "device", "env", "privileged", "ulimit", "user", "volume"]
_SUPPORTED = sorted([*_LISTS, *_MODES, *_SIZES, *_OTHERS])
_GRANT_NOTHING = re.compile(
    r"ipc=(private|none)|network=(bridge|none)|group-add=.*|ulimit=(memlock|stack|nofile|core)=.*"
    r"|security-opt=no-new-privileges([:=]true)?"
)


@dataclass
class ContainerOptions:
    config: RunnerConfig
    own_folders: dict[Path, Path]
    """The job's folders: from the path that it sees to the one on the host."""
    user: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    host_config: dict[str, Any] = field(default_factory=dict)
    """Arguments for the Docker client's `create_host_config`."""

    def read(self, options: str, volumes: list[str]) -> None:
        for flag, value in [*_split(options), *(("volume", volume) for volume in volumes)]:
            try:
                self._apply(flag, value)
            except (ValueError, OverflowError, DockerException) as error:
                raise JobError(f"The container option --{flag} cannot be {value!r}.") from error

    def _apply(self, flag: str, value: str) -> None:
        if flag in _SIZES:
            self.host_config[_SIZES[flag]] = parse_bytes(value)
        elif flag == "cpus":
            self.host_config["nano_cpus"] = int(float(value) * 1e9)
        elif flag == "user":
            self.user = value
        elif flag == "env":
            name, equals, content = value.partition("=")
            if equals:  # A bare name must not copy the runner's variable; steps have the job's.
                self.env[name] = content
        elif flag == "volume":
            self._append("binds", self._bind(value))
        elif flag == "device":
            self._append("devices", self._device(value))
        else:
            self._apply_privilege(flag, value)

    def _apply_privilege(self, flag: str, value: str) -> None:
        name = f"{flag}={value}" if value else flag
        allowed = any(fnmatchcase(name, glob) for glob in self.config.allowed_privileges)
        if not allowed and not _GRANT_NOTHING.fullmatch(name):
            raise self._refusal(f"--{flag} {value}".strip(), f"--allow-privilege {name}")
        if flag in _MODES:
            self.host_config[_MODES[flag]] = value
        elif flag in _LISTS:
            self._append(_LISTS[flag], value)
        elif flag == "ulimit":
            limit, _, amounts = value.partition("=")
            soft, _, hard = amounts.partition(":")
            self._append("ulimits", Ulimit(name=limit, soft=int(soft), hard=int(hard or soft)))
        else:
            self.host_config["privileged"] = True

    def _device(self, value: str) -> str:
        path, colon, rest = value.partition(":")
        path = os.path.normpath(path)
        if not any(fnmatchcase(path, glob) for glob in self.config.allowed_devices):
            raise self._refusal(f"--device {value}", f"--allow-device {path}")
        return path + colon + rest

    def _bind(self, value: str) -> str:
        match = re.fullmatch(r"(/[^:]*|\w[\w.-]+):(/[^:]*)(?::(ro|rw))?", value)
        if not match:
            raise ValueError(value)
        source, target, mode = match.groups(default="rw")
        if Path(os.path.normpath(target)).is_relative_to(containers.HOME):
            raise JobError(f"The volume {value} cannot be mounted under {containers.HOME}.")
        if own := self._own_folder(Path(source)):
            return f"{own}:{target}:{mode}"
        source = _real(source)
        if any(_permits(allowance, source, mode) for allowance in self.config.allowed_mounts):
            return f"{source}:{target}:{mode}"
        wanted = f"{source}:ro" if mode == "ro" else source
        raise self._refusal(f"--volume {value}", f"--allow-mount {wanted}")

    def _own_folder(self, source: Path) -> Path | None:
        for seen, actual in self.own_folders.items():
            if source.is_relative_to(seen):
                path = actual / source.relative_to(seen)
                if not files.is_inside(actual, path):
                    raise JobError(f"The volume {source} leads out of the job's folder.")
                if not path.exists():
                    path.mkdir(parents=True)  # Docker would make it root's.
                return path.resolve()
        return None

    def _append(self, key: str, item: object) -> None:
        self.host_config.setdefault(key, []).append(item)

    def _refusal(self, option: str, runner_flag: str) -> JobError:
        return JobError(
            f"The container option `{option}` needs the runner {self.config.name} "
            f"to be started with `{runner_flag}`."
        )


def _permits(allowance: str, source: str, mode: str) -> bool:
    allowed, _, limit = allowance.partition(":")
    if limit == "ro":
        return mode == "ro" and Path(source).is_relative_to(_real(allowed))
    # No subfolders where jobs can write: one job could swap it for a link as another mounts it.
    return source == _real(allowed)


def _real(source: str) -> str:
    """A host path without links, or a volume's name as it is."""
    return os.path.realpath(source) if source.startswith("/") else source


def _split(options: str) -> Iterator[tuple[str, str]]:
    try:
        words = iter(shlex.split(options))
    except ValueError as error:
        raise JobError(f"The container's options cannot be read: {error}.") from error
    for word in words:
        spelled, equals, value = word.partition("=")
        flag = _ALIASES.get(spelled, spelled)
        if flag not in (f"--{name}" for name in _SUPPORTED):
            known = ", ".join(f"--{name}" for name in _SUPPORTED)
            raise JobError(f"The container option {spelled} is not supported; these are: {known}.")
        if flag == "--privileged":
            if value != "false":
                yield "privileged", ""
        elif value := value if equals else next(words, ""):
            yield flag.removeprefix("--"), value
        else:
            raise JobError(f"The container option {spelled} needs a value.")
