"""Folders, bad input, and other projects' workflows."""

import json

import pytest

from tests.adopt.conftest import workflow
from tests.importer.conftest import flopgate
from tests.importer.test_real_workflows import from_its_name_on

GOOD = workflow(test="runs-on: [self-hosted, h100]")


@pytest.mark.parametrize("folder", [".", ".github", ".github/workflows"])
def test_a_folder_stands_for_its_workflows(write, folder):
    write("a.yaml", GOOD)
    write("off.yml", "# disabled\n")

    result = flopgate("adopt", folder)

    assert result.exit_code == 0
    assert "rerun-workflows: [a.yaml]" in result.stdout
    assert "off.yml:1: This is not an Actions workflow" in result.stderr


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "Cannot read"),
        (b"", "not an Actions workflow"),
        (b"\xff\xfe", "not UTF-8"),
        (b"on: [push\n", "not valid YAML"),
        (workflow(test="uses: ./.github/workflows/ci.yml").encode(), "in a circle"),
    ],
)
def test_an_unreadable_file_gets_one_line(write, data, cause):
    result = flopgate("adopt", "missing.yml" if data is None else write("ci.yml", data))

    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1


def test_with_only_hosted_jobs_there_is_no_file(write):
    result = flopgate("adopt", write("ci.yml", workflow(lint="runs-on: ubuntu-latest")))

    assert (result.exit_code, result.stdout) == (1, "")
    assert "No job asks for a self-hosted runner" in result.stderr


def test_a_byte_order_mark_line_ends_and_anchors_change_nothing(adopted):
    plain = workflow(a="runs-on: [x, y]", b="runs-on: [x, y]")
    anchored = workflow(a="runs-on: &on [x, y]", b="runs-on: *on")

    assert adopted(anchored.replace("\n", "\r\n").encode("utf-8-sig")) == adopted(plain)


@pytest.mark.parametrize("text", ["a\njobs: {}", "x: #y", "'\"], z", "\x1b[2J\u2028b", "null", "*"])
def test_a_workflows_text_stays_text(adopted, write, text):
    name = json.dumps(text)
    odd = write("a\nversion: 2.yml", workflow(other="runs-on: '${{ vars.X }}'"))

    out = adopted(workflow(test=f"name: {name}, runs-on: [{name}]"), odd)

    assert list(out.keys) == ["version", "gates", "actions-runners", "jobs"]
    assert out.labels == {text}
    assert out.awaits(text)
    assert "\x1b" not in out.text + out.notes


def test_no_file_outside_the_repository_is_read(write):
    write("./outside.yml", workflow("workflow_call", test="runs-on: secret"))
    file = write("repo/.github/workflows/ci.yml", workflow(test="uses: ./../outside.yml"))

    assert "secret" not in flopgate("adopt", file).stdout


def test_flydsls_workflow_is_adopted(adopted):
    out = adopted(from_its_name_on("flydsl"))

    gpus = ("mi325-1", "mi355-1", "navi-2", "mi325-8", "mi355-8")
    assert out.labels == {"build-only-flydsl", *(f"linux-flydsl-{gpu}" for gpu in gpus)}
    assert out.awaits("check-signal")
    assert not out.awaits("Multi-GPU Communication Operator Tests (linux-flydsl-mi325-8)")


def test_sglangs_workflows_are_adopted(adopted, write):
    extra = write("extra.yml", from_its_name_on("sglang-amd-extra"))

    out = adopted(from_its_name_on("sglang-amd"), extra)

    assert out.labels >= {"linux-mi300-gpu-1", "linux-mi325-1gpu-sglang", "linux-mi325-2gpu-sglang"}
    assert out.awaits("accuracy-test-1-gpu-amd")
    assert "calls `pr-gate.yml`, which is not here" in out.notes
