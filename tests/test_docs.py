"""The docs' examples, keys, links and paths are those of the product."""

import json
import re

import pytest

from bot.pipeline.load import parse
from bot.pipeline.schema import json_schema
from tests.support.needs import ROOT

# They are explained with the benchmarks.
ELSEWHERE = {"ReadOptions", "Threshold"}


def page(name):
    return (ROOT / "docs" / name).read_text()


@pytest.mark.parametrize("name", ["pipeline.md", "from-actions.md", "recipes.md", "shards.md"])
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


def anchors_of(file):
    headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_and_source_path_leads_somewhere():
    broken = []
    for file in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "benchmarks/README.md"]:
        text = file.read_text()
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = file.parent / path if path else file
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{file.name}: {path}#{anchor}")
        paths = re.findall(r"`((?:bot|handlers|templates|tests|script)/[\w./-]*)`", text)
        broken += [f"{file.name}: {path}" for path in paths if not (ROOT / path).exists()]
    assert broken == []
