"""Finds GitHub's runner program for the demo and the tests, and installs conda-forge's if need be.

That build is too old for GitHub itself. `python -m bot.devtools.actions_runner` prints the folder.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

VARIABLE = "FLOPGATE_ACTIONS_RUNNER"
PACKAGE = "actions-runner"
LISTENER = "bin/Runner.Listener"
INSTALLERS = ("micromamba", "mamba", "conda")


class RunnerUnavailableError(Exception):
    """GitHub's runner program is not there and could not be installed."""


def installed_runner() -> Path:
    """A folder with `bin/Runner.Listener` and `externals/`."""
    if given := os.environ.get(VARIABLE):
        if not Path(given, LISTENER).is_file():
            raise RunnerUnavailableError(f"{VARIABLE} names {given}, which has no {LISTENER}.")
        return Path(given).absolute()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    prefix = cache / "flopgate-ci"
    folder = prefix / "lib" / PACKAGE
    node = folder / "externals/node20/bin/node"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "flopgate-ci.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / LISTENER).is_file():
            _install(prefix)
        if not node.exists():  # The package has only `node16`, which few actions still ask for.
            node.parent.mkdir(parents=True, exist_ok=True)
            node.unlink(missing_ok=True)
            node.symlink_to("../../node16/bin/node")
    return folder


def _install(prefix: Path) -> None:
    installer = next(filter(None, map(shutil.which, INSTALLERS)), None)
    if installer is None:
        raise RunnerUnavailableError(
            "GitHub's runner program is not installed. Install micromamba, which can fetch it, "
            f"or set {VARIABLE} to a folder that holds it."
        )
    verb = "install" if (prefix / "conda-meta").is_dir() else "create"  # `create` would empty it
    channel = ["--override-channels", "--channel", "conda-forge"]
    command = [installer, verb, "--yes", "--quiet", "--prefix", str(prefix), *channel, PACKAGE]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode or not (prefix / "lib" / PACKAGE / LISTENER).is_file():
        output = (done.stdout + done.stderr).strip()[-2000:]
        raise RunnerUnavailableError(f"{installer} could not install {PACKAGE}:\n{output}")


if __name__ == "__main__":
    try:
        print(installed_runner())
    except RunnerUnavailableError as error:
        sys.exit(str(error))
