import json
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from textwrap import dedent

import pytest
from ruamel.yaml import YAML

from tests.importer.conftest import flopgate

STEPS = "steps: [{run: make}]"


def workflow(on="pull_request", **jobs):
    """Each job is the inside of a flow mapping. One that calls nothing gets a step."""
    bodies = {
        id_: keys if "uses:" in keys or "steps:" in keys else f"{keys}, {STEPS}"
        for id_, keys in jobs.items()
    }
    return f"on: {on}\njobs:\n" + "".join(f"  {id_}: {{{each}}}\n" for id_, each in bodies.items())


@dataclass
class Output:
    text: str
    notes: str

    @property
    def keys(self):
        return YAML(typ="safe").load(self.text)

    @property
    def labels(self):
        return {" ".join(entry.get("labels", [])) for entry in self.keys.get("actions-runners", [])}

    @property
    def patterns(self):
        return [each for job in self.keys.get("jobs", {}).values() for each in job["wait-for"]]

    def awaits(self, check):
        return any(fnmatchcase(check, pattern) for pattern in self.patterns)

    def waits(self, *flags):
        """The jobs that `flopgate plan` would run behind the open gate."""
        planned = flopgate("plan", "flopgate.yml", "--json", "--label=run-ci", *flags)
        return {job["name"] for job in json.loads(planned.stdout)["jobs"] if job["runs"]}


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file of a repository whose root is the working directory."""
    monkeypatch.chdir(tmp_path)

    def run(name, text):
        file = Path(name if "/" in name else f".github/workflows/{name}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
        return file

    return run


@pytest.fixture
def adopted(write):
    """Adopts a workflow, and holds the result against `flopgate check`."""

    def run(text, *others):
        result = flopgate("adopt", write("ci.yml", text), *others)
        assert result.exit_code == 0, result.stderr
        checked = flopgate("check", write("./flopgate.yml", result.stdout_bytes))
        assert checked.exit_code == 0, checked.stderr
        return Output(result.stdout, result.stderr.replace(".github/workflows/", ""))

    return run
