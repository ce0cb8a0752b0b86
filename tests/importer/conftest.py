import json
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from bot.cli.main import main

MARK = "NOT IMPORTED"


def flopgate(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@dataclass
class Output:
    file: Path
    notes: str

    @property
    def text(self):
        return self.file.read_text()

    @property
    def keys(self):
        return YAML(typ="safe").load(self.text)

    @property
    def jobs(self):
        return self.keys["jobs"]

    @property
    def marked(self):
        return {
            job_id
            for job_id, job in self.jobs.items()
            if any(step.get("name") == MARK for step in job["steps"])
        }

    def runs(self, *labels, changed=None, event="pull_request", draft=False):
        """The names of the jobs that `flopgate plan` would run."""
        flags = [f"--label={label}" for label in labels] + [f"--event={event}"]
        flags += [f"--changed={changed}"] * bool(changed) + ["--draft"] * draft
        planned = json.loads(flopgate("plan", self.file, "--json", *flags).stdout)
        return {job["name"] for job in planned["jobs"] if job["runs"]}


@pytest.fixture
def imported(tmp_path):
    """Imports workflows, named by keyword, and holds the result against `flopgate check`."""

    def run(ci=None, **others):
        texts = ({"ci": ci} if ci else {}) | others
        for name, text in texts.items():
            (tmp_path / f"{name}.yml").write_text(dedent(text))
        result = flopgate("import", *(tmp_path / f"{name}.yml" for name in texts))
        assert result.exit_code == 0, result.stderr
        file = tmp_path / "flopgate.yml"
        file.write_text(result.stdout)
        checked = flopgate("check", file)
        assert checked.exit_code == 0, checked.stderr
        return Output(file, result.stderr.replace(f"{tmp_path}/", ""))

    return run
