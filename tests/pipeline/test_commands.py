"""`flopgate check` and `flopgate schema`."""

import json

import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from bot.cli.check import check, schema
from tests.pipeline.files import FULL, load, with_job
from tests.support.needs import ROOT


def run_check(path, text=None):
    if text is not None:
        path.write_text(text, encoding="utf-8")
    return CliRunner().invoke(check, [str(path)], catch_exceptions=False)


def test_a_good_file_exits_0(tmp_path):
    result = run_check(tmp_path / "f.yml", FULL)
    assert (result.exit_code, result.stderr) == (0, "")


def test_each_mistake_is_one_line_on_standard_error(tmp_path):
    path = tmp_path / "f.yml"
    result = run_check(path, with_job('gpu: 1\ngate: "two\\nlines"'))
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.splitlines() == [
        f"{path}:5: Unknown key `gpu`. Did you mean `gpus`?",
        rf"{path}:6: There is no gate `two\nlines`. Declare it under `gates`.",
    ]


@pytest.mark.parametrize("name", ["absent.yml", "."])
def test_an_unreadable_file_exits_2(tmp_path, name):
    result = run_check(tmp_path / name)
    assert result.exit_code == 2
    assert "Cannot read" in result.stderr


@pytest.fixture(scope="module")
def printed_schema():
    return CliRunner().invoke(schema).stdout


@pytest.fixture(scope="module")
def fits_schema(printed_schema):
    Draft202012Validator.check_schema(json.loads(printed_schema))
    validator = Draft202012Validator(json.loads(printed_schema))
    return lambda text: validator.is_valid(YAML(typ="safe").load(text))


def test_the_published_schema_is_current(printed_schema):
    published = (ROOT / "docs/flopgate.schema.json").read_text(encoding="utf-8")
    assert published == printed_schema, "Run: flopgate schema > docs/flopgate.schema.json"


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(FULL, id="full"),
        pytest.param(with_job(top="on: push"), id="one event"),
        pytest.param(with_job(top="on: [push, merge_group]"), id="events"),
        *(
            pytest.param(path.read_text(encoding="utf-8"), id=path.parent.name)
            for path in sorted(ROOT.glob("examples/*/flopgate.yml"))
        ),
    ],
)
def test_the_schema_accepts_what_check_accepts(fits_schema, text):
    assert load(text).jobs
    assert fits_schema(text)


@pytest.mark.parametrize(
    "keys", ["gpu: 1", "gpus: two", "retries: 9", "container: {options: a}", "steps: [{uses: a}]"]
)
def test_the_schema_marks_plain_mistakes(fits_schema, keys):
    assert not fits_schema(with_job(keys))
