import json
import re

import pytest

from bot.pipeline.json_schema import json_schema
from bot.pipeline.load import parse
from tests.support.needs import ROOT

# They are explained with the benchmarks.
ELSEWHERE = {"ReadOptions", "Threshold"}


def page(name):
    return (ROOT / "docs" / name).read_text()


@pytest.mark.parametrize("name", ["pipeline.md", "from-actions.md"])
def test_every_whole_file_on_the_page_is_valid(name):
    files = re.findall(r"```yaml\n(version:.*?)```", page(name), re.DOTALL)
    assert files
    for file in files:
        assert parse(file.encode()).jobs


def test_the_reference_names_every_key():
    schema = json.loads(json_schema())
    sections = [schema, *(part for name, part in schema["$defs"].items() if name not in ELSEWHERE)]
    keys = {key for section in sections for key in section.get("properties", {})}
    named = re.findall(r"([\w-]+)[`:]", page("pipeline.md"))
    assert keys - set(named) == set()
