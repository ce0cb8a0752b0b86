"""Makes a virtual environment that sees the packages of the Python that runs this script.

What is installed into it stays in it. The job's own Python runs this, so it imports no package
and suits Python 3.8.
"""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import site
import sys
import venv
from importlib import metadata
from pathlib import Path

PREFIX_FILE = "shared-prefix"
# For a command that sets a PYTHONPATH of its own, and so loses the runner's.
BENCH_HOOK = (
    "import os, sys; folder = os.environ.get('FLOPGATE_BENCH'); "
    "folder and (sys.path.append(folder), __import__('flopgate_bench')._install())\n"
)


def main(folder: Path, workspace: Path, work_folder: str) -> None:
    sees_system = sys.base_prefix in site.PREFIXES
    venv.EnvBuilder(system_site_packages=sees_system, symlinks=True).create(folder)
    # Its path must not begin with the environment's, or pip would try to uninstall from it.
    placeholders = folder.with_name(f"placeholders-{folder.name}")
    placeholders.mkdir()
    hide_earlier_installs(placeholders, workspace, work_folder)
    shared = site.getsitepackages([sys.prefix]) if sys.prefix != sys.base_prefix else []
    first = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    lines = [f"import site; site.addsitedir({str(p)!r})\n" for p in [*first, placeholders, *shared]]
    # These files are read in the order of their names, and an editable install must come first.
    (next(folder.glob("lib/*/site-packages")) / "~shared.pth").write_text("".join(lines))
    (next(folder.glob("lib/*/site-packages")) / "~~flopgate_bench.pth").write_text(BENCH_HOOK)
    forward_scripts(folder / "bin")
    (folder / PREFIX_FILE).write_text(sys.prefix)


def hide_earlier_installs(folder: Path, workspace: Path, work_folder: str) -> None:
    """Gives them another version, since pip skips a wheel whose version is installed already."""
    names = {wheel.name.partition("-")[0] for wheel in workspace.rglob("*.whl")}
    with contextlib.suppress(OSError, ValueError):
        project = (workspace / "pyproject.toml").read_text()
        names.update(re.findall(r"""(?m)^name *= *["']([\w.-]+)""", project)[:1])
    own = set(map(normalised, names))
    for package in list(metadata.distributions()):
        # Not `package.metadata`, whose parser takes long over a project's description.
        text = package.read_text("METADATA") or package.read_text("PKG-INFO") or ""
        field = re.search(r"(?mi)^Name: *(\S+)", text or package.read_text("") or "")
        name = normalised(field[1] if field else "")
        origin = package.read_text("direct_url.json") or ""
        if (name in own or work_folder in origin) and not any(folder.glob(f"{name}-*")):
            add_placeholder(folder, name, package, text)
            if '"editable"' in origin:  # Its import hook would outrank any later install.
                for hook in (each for each in package.files or [] if each.match("_*editable*.py")):
                    (folder / hook.name).write_text("def install(*arguments): pass\n")


def add_placeholder(folder: Path, name: str, package: metadata.Distribution, text: str) -> None:
    version = package.version + (".shared" if "+" in package.version else "+shared")
    info = folder / f"{name}-{version}.dist-info"
    info.mkdir()
    text = re.sub(r"(?m)^Version:.*", f"Version: {version}", text, count=1)
    (info / "METADATA").write_text(text, "utf-8")
    (info / "entry_points.txt").write_text(package.read_text("entry_points.txt") or "", "utf-8")


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def forward_scripts(scripts: Path) -> None:
    """Programs such as `pip` and `pytest` name their Python, and would not see this one."""
    python, seen = shlex.quote(str(scripts / "python")), {each.name for each in scripts.iterdir()}
    for folder in map(Path, os.get_exec_path()):
        for script in folder.glob("*") if folder.is_absolute() else []:
            if script.name not in seen and runs_this_python(script):
                own = scripts / script.name
                own.write_text(f'#!/bin/sh\nexec {python} {shlex.quote(str(script))} "$@"\n')
                own.chmod(0o755)
            seen.add(script.name)


def runs_this_python(script: Path) -> bool:
    try:
        if not script.is_file():
            return False
        with script.open("rb") as file:
            start = os.fsdecode(file.read(1024))
        # The second form is how pip and uv write a long path.
        match = re.match(r"""#! ?(?:/bin/sh\n'''exec' ['"]?)?(/[^\n'"]*/python[\d.]*)\b""", start)
        if not match:
            return False
        python, this = Path(match[1]), Path(sys.executable)
        return python.parent.samefile(this.parent) and python.samefile(this)
    except OSError:
        return False


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
