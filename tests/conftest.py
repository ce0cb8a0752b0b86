import contextlib
import gc
import os
from collections import Counter
from pathlib import Path
from urllib.request import getproxies

import pytest
from hypothesis import settings
from sqlalchemy import Engine, event

from bot.settings import FILE_VARIABLE, PLATFORM_VARIABLES, VARIABLES
from tests.support.backends import backends
from tests.support.needs import HAS_SHARED, ROOT

# No test may find the database or the App of a real server.
for variable in (*VARIABLES, *PLATFORM_VARIABLES, "FLOPGATE_API_TOKEN"):
    os.environ.pop(variable, None)
os.environ[FILE_VARIABLE] = os.devnull
os.environ["no_proxy"] = ",".join(["127.0.0.1", "localhost", getproxies().get("no", "")])

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# By their paths below tests/. Other slow tests are marked one by one.
FAST = (
    "pipeline/",
    "policy/",
    "results/",
    "importer/",
    "engine/",
    "model/",
    "fleet/test_s",
    "test_",
)
SLOW = ("examples/", "chaos/", "service/test_first_release", "runner/benchmark/test_isolation")


@event.listens_for(Engine, "connect")
def skip_fsync(connection, _):
    """No test cuts the power, and waiting for the disk would be most of a transaction's time."""
    if "sqlite" in type(connection).__module__:
        connection.cursor().execute("PRAGMA synchronous = OFF")


def pytest_addoption(parser):
    parser.addoption("--postgresql", action="store_true", help="Run servers on PostgreSQL.")
    parser.addoption("--s3", action="store_true", help="Keep logs and archives in SeaweedFS.")


def pytest_configure(config):
    backends.postgresql, backends.s3 = config.getoption("postgresql"), config.getoption("s3")
    config.add_cleanup(backends.stack.close)


def pytest_collection_finish():
    """By now the heap is mostly modules, which the collector would only walk again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_sessionfinish():
    """Or pytest would walk all that the tests have left, five times over, before it exits."""
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        path = item.path.as_posix().removeprefix(f"{ROOT}/tests/")
        if path.startswith(SLOW):
            item.add_marker("slow")
        elif path.startswith(FAST) and not item.get_closest_marker("slow"):
            item.add_marker("fast")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since each waits for its servers a part of the time."""
    return os.cpu_count() + 1


def pytest_terminal_summary(terminalreporter):
    """Says once what was left out."""
    skipped = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    for reason, count in skipped.items():
        terminalreporter.write_line(f"Left out: {count} tests ({reason.removeprefix('Skipped: ')})")
    if not HAS_SHARED:
        terminalreporter.write_line(
            "Left out: the OpenAPI check of GitHub traffic (needs ../shared)"
        )


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A benchmark on the host scans the home folder, and makes folders in it."""
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in [name for name in os.environ if name.startswith("XDG_") and name.endswith("_HOME")]:
        monkeypatch.delenv(name)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def programs_but_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for program in (each for path in os.get_exec_path() for each in Path(path).glob("*")):
        if not program.name.startswith("python"):
            with contextlib.suppress(FileExistsError):
                (folder / program.name).symlink_to(program.absolute())
    return folder


@pytest.fixture
def no_python(programs_but_python, monkeypatch):
    """Spares each side of a benchmark its virtual environment, which takes most of its time."""
    monkeypatch.setenv("PATH", str(programs_but_python))
