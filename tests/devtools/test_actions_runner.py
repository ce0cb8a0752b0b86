"""Finding and installing GitHub's runner program."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bot.devtools.actions_runner import VARIABLE, RunnerUnavailableError, installed_runner

INSTALLS = """
echo "$@" >>"$XDG_CACHE_HOME/calls"
folder=$XDG_CACHE_HOME/flopgate-ci/lib/actions-runner
mkdir -p "$folder/bin" "$folder/externals/node16/bin"
: >"$folder/externals/node16/bin/node"
: >"$folder/bin/Runner.Listener"
"""


@pytest.fixture(autouse=True)
def installer(tmp_path, monkeypatch):
    """Leaves no installer on the PATH, and returns a function that puts one there."""
    (tmp_path / "mkdir").symlink_to(shutil.which("mkdir"))
    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))

    def installer(script):
        Path(tmp_path, "micromamba").write_text(f"#!/bin/sh\n{script}")
        Path(tmp_path, "micromamba").chmod(0o755)

    return installer


@pytest.mark.parametrize("verb", ["create", "install"])
def test_callers_at_once_install_it_once(tmp_path, installer, verb):
    installer(INSTALLS)
    if verb == "install":
        (tmp_path / "flopgate-ci/conda-meta").mkdir(parents=True)

    with ThreadPoolExecutor(4) as pool:
        (folder,) = set(pool.map(lambda _: installed_runner(), range(4)))

    (call,) = (tmp_path / "calls").read_text().splitlines()
    assert call.startswith(verb) and "--override-channels --channel conda-forge" in call
    assert (folder / "externals/node20/bin/node").is_file()


def test_a_given_folder_must_hold_the_program(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(tmp_path))
    with pytest.raises(RunnerUnavailableError, match="has no bin/Runner"):
        installed_runner()

    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/Runner.Listener").touch()
    assert installed_runner() == tmp_path


def test_it_says_why_it_could_not_install(installer):
    with pytest.raises(RunnerUnavailableError, match="Install micromamba"):
        installed_runner()

    installer("echo no network >&2; exit 1")
    with pytest.raises(RunnerUnavailableError, match="no network"):
        installed_runner()
