"""Warnings of steps that would harm other jobs on the machine."""

import pytest

from tests.adopt.conftest import workflow


def with_script(script, runs_on="h100"):
    lines = "".join(f"          {line}\n" for line in ["set -e", *script.splitlines()])
    return f"on: push\njobs:\n  a:\n    runs-on: {runs_on}\n    steps:\n      - run: |\n{lines}"


@pytest.mark.parametrize(
    ("script", "harm"),
    [
        ("docker stop $(docker ps -q)", "stops or removes all containers"),
        ("docker container ls -aq | xargs -r docker rm -f", "stops or removes all containers"),
        ("ids=$(docker ps -q)\ndocker kill $ids", "stops or removes all containers"),
        ("docker system prune -af", "prunes"),
        ("sudo pkill -9 -f python", "kills processes by name"),
        ("ps aux | grep serve | xargs kill", "kills processes by name"),
        ("fuser -k /dev/nvidia0", "kills processes by name"),
        ("nvidia-smi -i 0 --gpu-reset", "resets GPUs"),
    ],
)
def test_a_harmful_line_is_named(adopted, script, harm):
    assert f"ci.yml:8: This {harm}" in adopted(with_script(script)).notes


@pytest.mark.parametrize(
    "script",
    [
        "docker ps\ndocker rm -f mine",
        "docker ps -aq -f name=mine | xargs -r docker stop",
        "# pkill python",
        "kill $SERVER_PID; pkill -P $$",
        "git fetch --prune; nvidia-smi | xargs -r echo",
    ],
)
def test_a_script_that_minds_only_its_own_gets_no_warning(adopted, script):
    assert ": This " not in adopted(with_script(script)).notes


def test_a_hosted_job_gets_no_warning(adopted, write):
    hosted = write("lint.yml", with_script("pkill python", "ubuntu-latest"))

    assert ": This " not in adopted(workflow(test="runs-on: h100"), hosted).notes


def test_local_actions_and_scripts_are_read(adopted, write):
    write("ci/clean.sh", "#!/bin/sh\nkillall python\n")
    write(
        "tools/clean/action.yml",
        """\
        runs:
          using: composite
          steps:
            - uses: ./tools/clean
            - run: docker image prune -a && ./ci/clean.sh
        """,
    )

    out = adopted(workflow(test="runs-on: h100, steps: [{uses: ./tools/clean}]"))

    assert "tools/clean/action.yml:5: This prunes" in out.notes
    assert "ci/clean.sh:2: This kills" in out.notes
