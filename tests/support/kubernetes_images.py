"""The images of the test cluster, made of this machine's programs, with no registry."""

import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
from collections.abc import Iterable, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
# A pull cannot take these names beyond this machine.
PAUSE_IMAGE = "localhost:1/flopgate-pause:1"
SHELL_IMAGE = "localhost:1/flopgate-test:1"
"""Busybox and bash, as script/test-image has them: no Python, and no git."""
NON_ROOT_IMAGE = "localhost:1/flopgate-non-root:1"
"""Its user is one that it does not know, and its /bin/sh is Debian's."""
BASH_IMAGE = "localhost:1/flopgate-bash:1"
"""Its /bin/sh is bash, as on Red Hat."""
NO_SHELL_IMAGE = "localhost:1/flopgate-no-shell:1"
PYTHON_IMAGE = "localhost:1/flopgate-python:1"
RUNNER_IMAGE = "localhost:1/flopgate-runner:1"
"""Laid out as the Dockerfile's."""

_PYTHON = Path(sys.executable).resolve()
_FLOPGATE = ["/opt/flopgate/bin/python", "-c", "from bot.cli.main import main; main()"]
SEARCH_PATH = f"/usr/local/bin:/usr/bin:/bin:{_PYTHON.parent}"


def write_archive(folder: Path) -> Path:
    """In the format of `docker save`."""
    makers = {"shell": _shell, "python": _python, "runner": _runner, "empty": _empty}
    makers |= {name: partial(_other_sh, name) for name in ("dash", "bash")}
    for name, make in makers.items():
        (folder / name).mkdir(parents=True)
        make(folder / name)
        _run(
            "tar", "-C", folder / name, "--owner=0", "--group=0", "-cf", f"{folder}/{name}.tar", "."
        )
        shutil.rmtree(folder / name)
    images = {
        PAUSE_IMAGE: (["shell"], {"Entrypoint": ["sleep", "86400"]}),
        SHELL_IMAGE: (["shell"], {}),
        NON_ROOT_IMAGE: (["shell", "dash"], {"User": "1234"}),
        BASH_IMAGE: (["shell", "bash"], {}),
        NO_SHELL_IMAGE: (["empty"], {}),
        PYTHON_IMAGE: (["shell", "python"], {}),
        RUNNER_IMAGE: (
            ["shell", "python", "runner"],
            {"User": "10001:10001", "Entrypoint": _FLOPGATE},
        ),
    }
    digests = {name: _digest(folder / f"{name}.tar") for name in makers}
    manifest = []
    with tarfile.open(folder / "images.tar", "w") as archive:
        for name in makers:
            archive.add(folder / f"{name}.tar", f"{name}.tar")
        for number, (image, (layers, config)) in enumerate(images.items()):
            description = {
                "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
                "os": "linux",
                "config": {
                    "Env": [f"PATH={SEARCH_PATH}", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1"],
                    **config,
                },
                "rootfs": {"type": "layers", "diff_ids": [digests[each] for each in layers]},
            }
            _add_json(archive, f"{number}.json", description)
            files = [f"{each}.tar" for each in layers]
            manifest.append({"Config": f"{number}.json", "RepoTags": [image], "Layers": files})
        _add_json(archive, "manifest.json", manifest)
    return folder / "images.tar"


def _empty(root: Path) -> None:
    (root / "nothing").touch()


def _shell(root: Path) -> None:
    for name in ("busybox", "bash"):
        _install(root, _program(name), f"bin/{name}")
    for applet in {*_run("busybox", "--list").split()} - {"busybox", "bash"}:
        (root / "bin" / applet).symlink_to("busybox")
    for name in ("etc", "root", "tmp", "usr/bin"):
        (root / name).mkdir(parents=True, exist_ok=True)
    (root / "tmp").chmod(0o1777)
    (root / "usr/bin/env").symlink_to("/bin/env")
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")


def _other_sh(name: str, root: Path) -> None:
    _install(root, _program(name), "bin/sh")


def _python(root: Path) -> None:
    library = Path(sysconfig.get_path("stdlib"))
    left_out = shutil.ignore_patterns("test", "site-packages", "config-*", "idlelib", "*.opt-?.pyc")
    shutil.copytree(
        library, root / library.relative_to("/"), ignore=left_out, ignore_dangling_symlinks=True
    )
    _install(root, _PYTHON)
    _install_libraries(root, library.glob("lib-dynload/*.so"))
    (root / "usr/local/bin").mkdir(parents=True, exist_ok=True)
    for name in ("python", "python3"):
        (root / "usr/local/bin" / name).symlink_to(_PYTHON)


def _runner(root: Path) -> None:
    _install(root, _program("git"), "usr/bin/git")
    helpers = Path(_run("git", "--exec-path").strip())
    for name in ("git", "git-remote-http", "git-upload-pack"):
        _install(root, helpers / name)
    venv = root / "opt/flopgate"
    (venv / "bin").mkdir(parents=True)
    (venv / "bin/python").symlink_to(_PYTHON)
    (venv / "pyvenv.cfg").write_text(f"home = {_PYTHON.parent}\n")
    packages = venv / f"lib/python{sysconfig.get_python_version()}/site-packages"
    project = tomllib.loads((ROOT / "runner-only/pyproject.toml").read_text())["project"]
    for package in map(metadata.distribution, {*_with_dependencies(project["dependencies"])}):
        for file in (each for each in package.files or [] if ".." not in each.parts):
            if Path(file.locate()).exists():
                _copy(Path(file.locate()), packages / file)
    shutil.copytree(ROOT / "bot", packages / "bot")
    _install_libraries(root, packages.rglob("*.so"))
    _run(sys.executable, "-m", "compileall", "-q", packages)


def _with_dependencies(requirements: Iterable[str]) -> Iterator[str]:
    for each in map(Requirement, requirements):
        if not each.marker or each.marker.evaluate({"extra": ""}):
            yield each.name
            yield from _with_dependencies(metadata.requires(each.name) or [])


def _program(name: str) -> Path:
    return Path(shutil.which(name) or name)


def _install(root: Path, program: Path, target: str = "") -> None:
    _copy(program, root / (target or program.relative_to("/")))
    _install_libraries(root, [program])


def _install_libraries(root: Path, programs: Iterable[Path]) -> None:
    listed = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    for library in map(Path, {*re.findall(r"(/\S+) \(0x", listed)}):
        if not library.is_relative_to(root):
            _copy(library, root / library.relative_to("/"))


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def _add_json(archive: tarfile.TarFile, name: str, content: object) -> None:
    entry, data = tarfile.TarInfo(name), json.dumps(content).encode()
    entry.size = len(data)
    archive.addfile(entry, io.BytesIO(data))


def _run(*argv: object) -> str:
    return subprocess.check_output([str(word) for word in argv], text=True)
