"""How many GPU workflows of real projects `flopgate adopt` covers with no edit.

    python -m benchmarks.adopt_corpus CHECKOUTS [--corpus FILE] [--texts FOLDER]

CHECKOUTS has a folder OWNER/NAME for each repository. Each workflow is adopted alone. What its jobs
ask for is worked out here, without `bot.adopt`: by trying each event and each option of an input,
through called workflows, those of other checkouts too. A job whose labels a run computes is not
covered, whatever `adopt` made of it, and nor is one for Windows or macOS.
"""

import csv
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from click.testing import CliRunner
from ruamel.yaml import YAML

from bot.cli.main import main as flopgate
from bot.pipeline.expressions import ExpressionError, Scope, references, resolve
from bot.pipeline.load import PipelineError, parse
from bot.pipeline.matrix import MatrixError, unnamed_legs
from bot.pipeline.schema import ActionsRunner

COMPUTED = "<computed>"
COVERED = "covered"

_HOSTED = re.compile(r"(ubuntu|windows|macos)-(latest|slim|\d[\d.]*)(-arm|-intel|-x?large)?", re.I)
_OTHER_SYSTEM = re.compile(r"windows|macos", re.I)
_GPU = re.compile(r"gpu|cuda|nvidia|rocm|[abh][12]00|mi\d{3}", re.I)

Keys = dict[str, Any]
Asked = tuple[str, frozenset[str]]
"""A group, which may be empty, and labels."""


def _load(file: Path) -> Keys:
    keys: Keys = YAML(typ="safe").load(file)
    on = keys["on"]
    events = on if isinstance(on, dict) else dict.fromkeys(on if isinstance(on, list) else [on])
    return keys | {"on": events}


def _value(written: Any, contexts: Keys) -> Any:
    """As GitHub would evaluate it, or `COMPUTED` if that takes a run or the project's settings."""
    if isinstance(written, dict):
        return {key: _value(each, contexts) for key, each in written.items()}
    if isinstance(written, list):
        return [_value(each, contexts) for each in written]
    try:
        for path in references(written):
            found: Any = contexts
            for key in path:
                if isinstance(found, dict):
                    found = next((v for k, v in found.items() if k.lower() == key), None)
            if path[0] in ("needs", "vars") or COMPUTED in str(found):
                return COMPUTED
        return resolve(written, Scope(contexts))
    except ExpressionError:
        return COMPUTED


def _legs(matrix: Any) -> list[Any]:
    if not isinstance(matrix, dict):
        return [matrix]
    if matrix.get("include") == COMPUTED:
        return [COMPUTED]
    lists = {key: each if isinstance(each, list) else [each] for key, each in matrix.items()}
    if lists.get("exclude") == [COMPUTED]:
        del lists["exclude"]
    try:
        return [leg.matrix for leg in unnamed_legs(dict(lists))]
    except MatrixError:
        return [COMPUTED]


def _declared(workflow: Keys, event: str) -> Keys:
    trigger = workflow["on"].get(event)
    return (trigger.get("inputs") if isinstance(trigger, dict) else None) or {}


def _asked(file: Path, contexts: Keys, checkouts: Path) -> Iterator[Asked]:
    for job in _load(file)["jobs"].values():
        for leg in _legs(_value((job.get("strategy") or {}).get("matrix"), contexts)):
            own = contexts | {"matrix": leg}
            if "uses" not in job:
                runs_on = _value(job["runs-on"], own)
                keys = runs_on if isinstance(runs_on, dict) else {"labels": runs_on}
                labels = (
                    keys["labels"] if isinstance(keys.get("labels"), list) else [keys.get("labels")]
                )
                yield keys.get("group", ""), frozenset(str(each).lower() for each in labels if each)
                continue
            path = job["uses"].partition("@")[0]
            called = file.with_name(Path(path).name) if path[:2] == "./" else checkouts / path
            if not called.exists():
                yield "", frozenset([COMPUTED])
                continue
            declared = _declared(_load(called), "workflow_call")
            inputs = {name: each.get("default") for name, each in declared.items()}
            inputs = _value(inputs | job.get("with", {}), own)
            yield from _asked(called, contexts | {"inputs": inputs}, checkouts)


def self_hosted(file: Path, repository: str, checkouts: Path) -> set[Asked]:
    workflow, found = _load(file), set[Asked]()
    for event in workflow["on"]:
        declared = _declared(workflow, event)
        defaults = {
            name: each.get("default", each.get("options", [COMPUTED * each.get("required", 0)])[0])
            for name, each in declared.items()
        }
        options = [{n: one} for n, each in declared.items() for one in each.get("options", [])]
        for inputs in (defaults | each for each in [{}, *options]):
            github = {"event_name": event, "event": {"inputs": inputs}, "repository": repository}
            github["repository_owner"] = repository.partition("/")[0]
            found.update(_asked(file, {"github": github, "inputs": inputs}, checkouts))
    return {(g, labels) for g, labels in found if g or not all(map(_HOSTED.fullmatch, labels))}


def _serves(entry: ActionsRunner, group: str, labels: frozenset[str]) -> bool:
    return (entry.group or "") == group and labels <= set(map(str.lower, entry.labels))


def verdict(file: Path, repository: str, checkouts: Path) -> str:
    result = CliRunner().invoke(flopgate, ["adopt", str(file)], catch_exceptions=False)
    if result.exit_code == 2:
        return "refused"
    asked = self_hosted(file, repository, checkouts)
    names = [name for group, labels in asked for name in (group, *labels)]
    try:
        entries = parse(result.stdout_bytes).actions_runners if not result.exit_code else []
    except PipelineError:
        return "invalid"
    if any(map(_OTHER_SYSTEM.search, names)):
        return "Windows or macOS"
    if any(COMPUTED in name for name in names):
        return "labels from a run or a missing file"
    missed = [each for each in asked if not any(_serves(entry, *each) for entry in entries)]
    return COVERED if asked and not missed else "a job has no entry"


def _report(title: str, verdicts: dict[str, str]) -> None:
    covered = Counter(verdicts.values())[COVERED]
    if verdicts:
        click.echo(f"{title}: {covered} of {len(verdicts)} ({covered / len(verdicts):.0%})")
    for name, cause in verdicts.items():
        if cause != COVERED:
            click.echo(f"  {name}: {cause}")


def _seems_to_use_gpus(file: Path, repository: str, checkouts: Path) -> bool:
    """For a repository whose workflows nobody has sorted."""
    if not re.search(r"^jobs:", file.read_text(), re.M) or [*_load(file)["on"]] == [
        "workflow_call"
    ]:
        return False
    asked = self_hosted(file, repository, checkouts)
    return bool(asked and _GPU.search(f"{asked} {file.read_text()}"))


@click.command(help=__doc__)
@click.argument("checkouts", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--corpus", default="../shared/migration-corpus.csv", type=click.File())
@click.option("--texts", default="../shared/workflows", type=click.Path(path_type=Path))
def main(checkouts: Path, corpus: Iterator[str], texts: Path) -> None:
    rows = list(csv.DictReader(corpus))
    verdicts = {
        f"{row['repo']} {Path(row['path']).name}": verdict(
            checkouts / row["repo"] / row["path"], row["repo"], checkouts
        )
        for row in rows
        if row["machine"] == "gpu"
    }
    with tempfile.TemporaryDirectory() as folder:
        for text in sorted(texts.glob("*.txt")):
            # These were copied from web pages, with the page's title.
            file = Path(folder, f"{text.stem}.yml")
            file.write_text(re.sub(r"(?ms)\A.*?^(?=name:)", "", text.read_text()))
            verdicts[text.name] = verdict(file, "", checkouts)
    _report("The corpus", verdicts)
    others = {}
    for file in sorted(checkouts.glob("*/*/.github/workflows/*.y*ml")):
        repository = "/".join(file.parts[-5:-3])
        is_other = all(row["repo"] != repository for row in rows)
        if is_other and _seems_to_use_gpus(file, repository, checkouts):
            others[f"{repository} {file.name}"] = verdict(file, repository, checkouts)
    _report("Other projects", others)


if __name__ == "__main__":
    main()
