"""A short fault run: real processes serve pull requests while every kind of fault is injected."""

import re
import subprocess
import sys

import pytest

from tests.support import services
from tests.support.backends import backends
from tests.support.docker import require_docker
from tests.support.needs import ROOT, require


@pytest.mark.timeout(400)
@pytest.mark.core
@pytest.mark.long
def test_no_invariant_is_broken_while_every_kind_of_fault_is_injected():
    require(services.redis_program(), "redis-server or valkey-server")
    require_docker()
    command = [sys.executable, "-m", "benchmarks.faults", "--runs=4", "--lease-seconds=3"]
    command += ["--database=postgresql"] if backends.postgresql else []

    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.startswith("4 of 4 runs")
    assert re.search(r"\d  boxed", run.stdout)
    faults = run.stdout.partition("Faults that struck\n")[2].partition("\n\n")[0]
    counts = [int(line.split()[0]) for line in faults.splitlines()]
    assert len(counts) >= 10 and all(counts), faults
