"""A script that stands in for `docker` in an Actions job. It rewrites the command, and runs it.

Containers and networks get the job's label. On a shared machine, a container that asks for GPUs
gets the job's own. Its settings come from a file, since it runs with the job's environment.
"""

import json
import os
import re
import signal
import sys
from typing import Any, NamedTuple

# Every other option takes a value.
GLOBAL_FLAGS = {"-D", "--debug", "--tls", "--tlsverify", "-v", "--version", "--help"}
FLAGS = {
    *("-d", "--detach", "-i", "--interactive", "-t", "--tty", "-P", "--publish-all"),
    *("-q", "--quiet", "--rm", "--init", "--privileged", "--read-only", "--no-healthcheck"),
    *("--oom-kill-disable", "--sig-proxy", "--disable-content-trust", "--use-api-socket", "--help"),
}
GPU_DEVICE = re.compile(r"/dev/(dri(/[^:]*)?|kfd|nvidia\d+)(:|$)|(nvidia|amd)\.com/gpu=")

Settings = dict[str, Any]


class Option(NamedTuple):
    name: str
    value: str | None

    @property
    def words(self) -> list[str]:
        if self.value is None:
            return [self.name]
        return [self.name, self.value]

    @property
    def variable(self) -> tuple[str, str | None]:
        """The name and value that it sets; an empty name if it is no `--env`."""
        name, equals, value = (self.value or "").partition("=")
        if self.name not in ("-e", "--env"):
            return "", None
        return name, value if equals else os.environ.get(name)

    @property
    def names_gpus(self) -> bool:
        return self.name == "--gpus" or (
            self.name == "--device" and bool(GPU_DEVICE.match(self.value or ""))
        )


def split_options(words: list[str], flags: set[str]) -> tuple[list[Option], list[str]]:
    """The options, and the words from the first that is none: the image, and its command."""
    options, words = [], list(words)
    while words and words[0].startswith("-") and words[0] not in ("-", "--"):
        word = words.pop(0)
        name, equals, value = word.partition("=")
        if not word.startswith("--") and len(name) > 2:  # As in `-it` and `-eNAME=value`.
            name, equals, value = word[:2], "=", word[2:]
            if name in flags:
                words.insert(0, f"-{value}")
                equals = ""
        if equals and name in flags:
            options.append(Option(f"{name}={value}", None))
        elif equals:
            options.append(Option(name, value))
        else:
            options.append(Option(name, words.pop(0) if words and name not in flags else None))
    return options, words


def rewritten(words: list[str], settings: Settings) -> list[str]:
    _, rest = split_options(words, GLOBAL_FLAGS)
    length = 2 if rest[:1] in (["container"], ["network"]) else 1
    command, before = rest[:length], words[: len(words) - len(rest) + length]
    if command == ["network", "create"]:
        return [*before, settings["label"], *rest[length:]]
    if "network" in command or command[-1:] not in (["run"], ["create"], ["exec"]):
        return words
    options, tail = split_options(rest[length:], FLAGS)
    added = [] if command[-1] == "exec" else [settings["label"], settings["gpu_ids"]]
    if gpus := settings["gpus"]:
        sees_all = any(each.name in ("--privileged", "--privileged=true") for each in options)
        if added:
            added += _gpu_options(options, gpus, sees_all)
        options = [each for each in options if not _is_replaced(each, gpus, sees_all)]
    return [*before, *added, *(word for each in options for word in each.words), *tail]


def _gpu_options(options: list[Option], gpus: Settings, sees_all: bool) -> list[str]:
    asks = sees_all or any(each.names_gpus for each in options)
    variables = gpus["privileged_env" if sees_all else "env"]
    return [*(f"--env={name}={value}" for name, value in variables.items()), *gpus["flags"] * asks]


def _is_replaced(option: Option, gpus: Settings, sees_all: bool) -> bool:
    """A container may choose among its own GPUs, but the host's numbers mean nothing in it."""
    name, value = option.variable
    if name in gpus["env"]:
        return sees_all or name == "NVIDIA_VISIBLE_DEVICES" or value == gpus["host_env"].get(name)
    return option.names_gpus


def pull(docker: str, words: list[str]) -> int:
    """GitHub's runner pulls every image, also one that was built here and is in no registry."""
    import subprocess

    inspect = [docker, "image", "inspect", "--format", "{{len .RepoDigests}}", words[-1]]
    code = subprocess.call([docker, *words])
    if code and subprocess.run(inspect, capture_output=True, check=False).stdout.strip() == b"0":
        print("Flopgate: using the image that was built on this machine.")
        return 0
    return code


def main(settings_file: str, *arguments: str) -> None:
    with open(settings_file) as file:  # noqa: PTH123
        settings = json.load(file)
    docker, words = settings["docker"], list(arguments)
    is_a_steps = "GITHUB_ACTION" in os.environ  # A script's own pull fails as it always did.
    if split_options(words, GLOBAL_FLAGS)[1][:1] == ["pull"] and not is_a_steps:
        sys.exit(pull(docker, words))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it.
    os.execv(docker, [docker, *rewritten(words, settings)])


if __name__ == "__main__":
    main(*sys.argv[1:])
