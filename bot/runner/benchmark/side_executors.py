"""Executors that give a side its own Python, home, temporary folder and compile caches."""

import asyncio
import os
import shutil
import tempfile
import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from bot.asyncutil import in_thread
from bot.runner import files
from bot.runner.benchmark import home, make_venv, ports
from bot.runner.errors import JobError
from bot.runner.executors.base import Executor, JobFolders, OutputSink, ProcessSpec

# Its arguments are the side's own folder, and those of make_venv.py.
_MAKE_HOME_AND_VENV = """
own=$1; shift
mkdir -p "$own/home/.cache" || exit
[ "$HOME" = / ] || for entry in "$HOME"/* "$HOME"/.[!.]* "$HOME"/.cache/*; do
  link=$own/home/${entry#"$HOME"/}
  [ ! -e "$entry" ] || [ -e "$link" ] || ln -s "$entry" "$link"
done
[ -z "$VIRTUAL_ENV$CONDA_PREFIX" ] || : >"$own/is-active"
python=$(command -v python3 || command -v python) || exit 0
"$python" "$own/make_venv.py" "$@" || rm -rf "$1"
"""


class SideExecutor:
    """Another executor, with a changed environment. It also watches the output for a taken port."""

    def __init__(self, inner: Executor) -> None:
        self.search_path = inner.search_path
        self.saw_port_in_use = False
        self._inner = inner
        self._setting_up = asyncio.Lock()

    async def start(self) -> None:
        await self._inner.start()
        self.search_path = self._inner.search_path

    async def run(self, spec: ProcessSpec, output: OutputSink) -> int:
        recent = b""

        def watch(data: bytes) -> None:
            nonlocal recent
            recent = recent[-100:] + data
            self.saw_port_in_use |= bool(ports.TAKEN.search(recent))
            output(data)

        async with self._setting_up:  # The steps of a batch come at once.
            env = {**spec.env, **await self._own_variables(spec, output)}
        return await self._inner.run(replace(spec, env=env), watch)

    async def background(self) -> list[str]:
        return await self._inner.background()

    async def stop_background(self) -> None:
        await self._inner.stop_background()

    async def share_files(self) -> None:
        await self._inner.share_files()

    async def stop(self) -> None:
        await self._inner.stop()

    async def _own_variables(self, spec: ProcessSpec, output: OutputSink) -> dict[str, str]:
        return {}


class VolumeSideExecutor(SideExecutor):
    """For a container with a volume that the other sides can write to as well."""

    def __init__(self, inner: Executor, seen: JobFolders, env: Mapping[str, str]) -> None:
        super().__init__(inner)
        self._seen = seen
        self._env = env

    async def _own_variables(self, spec: ProcessSpec, output: OutputSink) -> dict[str, str]:
        seen, env = self._seen, {**self._env, **spec.env}
        return home.cache_variables(
            env, seen.temp, seen.tool_cache, lambda path: path.startswith(f"{seen.temp.parent}/")
        )


class ReadOnlySideExecutor(SideExecutor):
    """For a container that all sides share, in whose image none of them can change a file."""

    def __init__(self, inner: Executor, folders: JobFolders, env: Mapping[str, str]) -> None:
        super().__init__(inner)
        self._folders = folders
        self._env = env
        self._folder = folders.steps / "own"
        self._own = {"HOME": str(self._folder / "home"), "TMPDIR": str(folders.temp)}

    async def start(self) -> None:
        await super().start()
        folder, venv, workspace = self._folder, self._folder / "python", self._folders.workspace
        folder.mkdir()
        folder.chmod(0o777)
        files.create_shared(folder / "make_venv.py", Path(make_venv.__file__).read_text())
        arguments = map(str, (folder, venv, workspace, workspace))
        argv, said = ["/bin/sh", "-c", _MAKE_HOME_AND_VENV, "sh", *arguments], bytearray()
        if await self._inner.run(ProcessSpec(argv, folder, {}), said.extend):
            raise JobError("A side cannot be given a home folder.", said.decode(errors="replace"))
        if venv.exists():  # Without one, an install fails, since the image is read-only.
            self.search_path = f"{venv}/bin:{self.search_path}"
            if (folder / "is-active").exists():
                self._own["VIRTUAL_ENV"] = str(venv)

    async def _own_variables(self, spec: ProcessSpec, output: OutputSink) -> dict[str, str]:
        env, folders = {**self._env, **spec.env}, self._folders
        own = {name: path for name, path in self._own.items() if not self._is_own(env.get(name))}
        return own | home.cache_variables(env, folders.temp, folders.tool_cache, self._is_own)

    def _is_own(self, text: str | None) -> bool:
        workspace = self._folders.workspace
        return bool(
            text and Path(os.path.normpath(workspace / text)).is_relative_to(workspace.parent)
        )


class HostSideExecutor(SideExecutor):
    def __init__(self, inner: Executor, folders: JobFolders, work_folder: Path) -> None:
        super().__init__(inner)
        self._folders = folders
        self._work_folder = work_folder
        self._folder = folders.workspace.parent / "own"
        self._venvs: dict[str, Path | None] = {}
        # A link with a short path, since the path of a socket in it may have only 107 bytes.
        self._temp = Path(tempfile.gettempdir(), f"flopgate-{uuid.uuid4().hex[:12]}")

    @property
    def venvs(self) -> dict[Path, Path]:
        """The side's own for each Python prefix of the machine that its steps would have used."""
        made = filter(None, self._venvs.values())
        return {Path((venv / make_venv.PREFIX_FILE).read_text()): venv for venv in made}

    async def start(self) -> None:
        await super().start()
        (self._folder / "tmp").mkdir(parents=True)
        self._temp.symlink_to(self._folder / "tmp")

    async def stop(self) -> None:
        await super().stop()
        self._temp.unlink(missing_ok=True)

    async def _own_variables(self, spec: ProcessSpec, output: OutputSink) -> dict[str, str]:
        env = {**os.environ, **spec.env}
        own_home = self._folder / "home"
        if not own_home.exists():
            await in_thread(home.make_home, own_home, env)
        folders = {"HOME": own_home, "TMPDIR": self._temp}
        optional = {"XDG_CACHE_HOME": own_home / ".cache", "PYTHONUSERBASE": own_home / ".local"}
        folders |= {name: folder for name, folder in optional.items() if name in env}
        shared = (name for name in folders if not (env.get(name) and self._is_own(env[name])))
        own = {name: str(folders[name]) for name in shared}
        caches = home.cache_variables(env, self._folder, self._folders.tool_cache, self._is_own)
        for folder in caches.values():
            Path(folder).mkdir(exist_ok=True)
        own |= caches | await self._python_variables(replace(spec, env=env | own), output)
        user_scripts = str(Path(env.get("PYTHONUSERBASE") or f"{env.get('HOME')}/.local", "bin"))
        search = own.get("PATH", env["PATH"]).split(":")
        search = [f"{own_home}/.local/bin" if each == user_scripts else each for each in search]
        return own | {"PATH": ":".join(search)}

    async def _python_variables(self, spec: ProcessSpec, output: OutputSink) -> dict[str, str]:
        search = spec.env["PATH"].split(":")
        found = (shutil.which(name, path=each) for each in search for name in ("python3", "python"))
        python = next(filter(None, found), None)
        if not python or self._is_own(python):
            return {}
        if python not in self._venvs:
            self._venvs[python] = await self._make_venv(python, spec, output)
        if not (venv := self._venvs[python]):
            return {}
        first_shared = next(n for n, each in enumerate(search) if not self._is_own(each))
        search.insert(first_shared, str(venv / "bin"))
        # Without an active environment, uv and Poetry look for one in the checkout.
        active = spec.env.get("VIRTUAL_ENV") or spec.env.get("CONDA_PREFIX")
        replaced = {"VIRTUAL_ENV": str(venv)} if active and not self._is_own(active) else {}
        return {"PATH": ":".join(search), **replaced}

    async def _make_venv(self, python: str, spec: ProcessSpec, output: OutputSink) -> Path | None:
        """Without one, what is installed is noticed as any other shared file is."""
        venv, workspace = self._folder / f"python{len(self._venvs)}", self._folders.workspace
        argv = [python, make_venv.__file__, str(venv), str(workspace), str(self._work_folder)]
        env = {name: value for name, value in spec.env.items() if os.environ.get(name) != value}
        if await self._inner.run(ProcessSpec(argv, workspace, env), output):
            output(os.fsencode(f"This side gets no environment of its own for {python}.\n"))
            return None
        return venv

    def _is_own(self, text: str) -> bool:
        path = Path(os.path.normpath(self._folders.workspace / text))
        own = (self._folder.parent, self._folders.tool_cache, self._temp)
        return any(map(path.is_relative_to, own))
