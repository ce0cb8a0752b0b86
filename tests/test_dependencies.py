"""Each pyproject.toml declares every library that is imported."""

import ast
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.needs import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
RUNNER_ONLY = tomllib.loads((ROOT / "runner-only/pyproject.toml").read_text())
OWN = {"bot", "handlers", "templates", "tests", "benchmarks"}


def imported_by(folder):
    for file in (each for each in ROOT.glob(f"{folder}/**/*.py") if "demo_repo" not in each.parts):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


@pytest.mark.parametrize("folder", ["bot", "handlers", "tests", "benchmarks"])
def test_what_is_imported_is_declared(folder):
    extra = [] if folder in ("bot", "handlers") else PROJECT["optional-dependencies"]["dev"]
    declared = {
        canonicalize_name(Requirement(each).name) for each in PROJECT["dependencies"] + extra
    }
    providers = packages_distributions()

    modules = set(imported_by(folder)) - OWN - sys.stdlib_module_names

    assert modules
    assert {
        m for m in modules if declared.isdisjoint(map(canonicalize_name, providers.get(m, [])))
    } == set()


IMPORT_THE_RUNNER = """
import pkgutil, sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))  # As if they were not installed.
import bot.runner
from bot.cli.main import INSTALLED, main
for module in pkgutil.walk_packages(bot.runner.__path__, "bot.runner."):
    __import__(module.name)
for name in INSTALLED:
    main([name, "--help"], standalone_mode=False)
main(["doctor", "--host-jobs"], standalone_mode=False)
main(["serve"])
"""


def installed_with(requirements):
    for each in map(Requirement, requirements):
        if not each.marker or each.marker.evaluate({"extra": ""}):
            yield canonicalize_name(each.name)
            yield from installed_with(requires(each.name) or [])


def test_the_runner_only_install_has_all_that_its_commands_import(tmp_path):
    project, wheel = (
        RUNNER_ONLY["project"],
        RUNNER_ONLY["tool"]["hatch"]["build"]["targets"]["wheel"],
    )
    (tmp_path / "bot").mkdir()
    for source, target in wheel["force-include"].items():
        path = ROOT / "runner-only" / source
        (shutil.copytree if path.is_dir() else shutil.copy)(path, tmp_path / target)
    present = set(installed_with(project["dependencies"]))
    absent = [
        module
        for module, providers in packages_distributions().items()
        if present.isdisjoint(map(canonicalize_name, providers)) and module != "bot"
    ]

    command = [sys.executable, "-c", IMPORT_THE_RUNNER, *absent]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert "sqlalchemy" in absent
    assert (
        done.stderr
        == "Error: This is the runner-only install. `flopgate serve` needs the whole one.\n"
    )
    assert "Faults: 0" in done.stdout
    assert project["version"] == PROJECT["version"]
    assert set(project["dependencies"]) < set(PROJECT["dependencies"])
