"""The list of commands: its help, its reference page, and what each command imports."""

import subprocess
import sys

import pytest

from bot.cli.main import COMMANDS, main
from tests.cli.reference import reference
from tests.service.pipelines import job, pipeline
from tests.support.needs import ROOT

DATABASE = {"sqlalchemy", "alembic", "bot.store"}
GITHUB = {"githubkit", "httpx", "bot.github"}
SERVER = {"bot.engine", "bot.service", "handlers", "arq", "redis", "prometheus_client"}
RUNNER = {"docker", "bot.runner"}
NETWORK = DATABASE | GITHUB | SERVER | RUNNER | {"aiohttp", "structlog", "bot.settings"}

SCRIPT = """
import sys
from bot.cli.main import main
for line in sys.argv[1:]:
    assert not main(line.split(), standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""


def helps(names):
    return [f"{name} --help" for name in names.split()]


@pytest.mark.parametrize(
    ("commands", "unused"),
    [
        (["--help"], NETWORK | {"asyncio", "pydantic", "bot.cli.common"}),
        (["results a.csv", "compare --base a.csv --head a.csv"], NETWORK | {"bot.pipeline"}),
        (["check ci.yml", "schema", "plan ci.yml", "import --help"], NETWORK),
        (helps("runner run doctor"), DATABASE | GITHUB | SERVER),
        (helps("api-token audit fleet runs secret token"), GITHUB | SERVER | RUNNER | {"aiohttp"}),
        (helps("setup"), DATABASE | RUNNER | {"bot.engine", "handlers"}),
        (helps("serve worker start"), RUNNER | {"bot.importer"}),
    ],
    ids=["help", "results", "pipeline", "runner", "operator", "setup", "server"],
)
def test_no_command_imports_what_it_does_not_use(tmp_path, commands, unused):
    (tmp_path / "ci.yml").write_text(pipeline(job("test")))
    (tmp_path / "a.csv").write_text("name,time_us\ngemm,100\n")

    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, *commands], cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert set(done.stderr.split()) & {*unused, "bot.devtools"} == set()


def test_the_summaries_in_the_help_are_those_of_the_commands():
    own = {name: main.get_command(None, name).help.splitlines()[0] for name in sorted(COMMANDS)}

    assert [(name, summary) for name, (_, summary) in COMMANDS.items()] == list(own.items())


def test_the_reference_page_is_current():
    advice = "Run `python -m tests.cli.reference > docs/cli.md`."
    assert (ROOT / "docs/cli.md").read_text() == reference(), advice
