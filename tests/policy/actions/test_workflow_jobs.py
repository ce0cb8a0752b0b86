"""`workflow:` jobs apart from any server: the file, the plan, and what artifacts come to."""

import json
import random
import re
from contextlib import suppress
from io import BytesIO
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import pytest

from bot.devtools.fake_github.workflows import _definition, checked_inputs
from bot.engine.actions.artifacts import ArtifactFiles
from bot.model import Dispatch
from bot.pipeline.spec import BenchmarkSpec
from bot.policy.actions.artifacts import judged, may_hold, measured_in
from bot.policy.jobs.dry_run import PASSED
from bot.protocol import Outcome, Side
from bot.results import ResultsError
from tests.cli.test_plan import run_plan, running
from tests.pipeline.files import EVERY_KIND, load
from tests.support.actions import timings
from tests.support.needs import ROOT

HANDED = "workflow: a.yml\n    with: {sha: '${{ github.sha }}'}\n    "


@pytest.mark.parametrize(
    ("keys", "line", "complaint"),
    [
        ("workflow: a.yml", 4, "is not handed the commit"),
        ("workflow: a.yml\n    with: {ref: '${{ github.head_ref }}'}", 5, "not handed the commit"),
        (HANDED + "junit: report.xml", 6, "names no artifact"),
        (HANDED + "junit: '${{ env.A }}/a.xml'", 6, "only a Flopgate runner knows"),
        (HANDED + "junit: reports/", 6, "never matches"),
        (HANDED + "benchmark: {results: a/b.json, run: x}", 6, "`run` has no use"),
        (HANDED + "rerun-workflows: b.yml", 6, "no use for `rerun-workflows`"),
        ("runs-on: a\n    benchmark: {results: a.json}", 5, "needs `run`"),
        ("runs-on: a\n    steps: [{run: x}]\n    forks: true", 6, "Only a `workflow` job"),
    ],
)
def test_a_mistake_is_named_on_its_line(keys, line, complaint):
    with pytest.raises(ValueError, match=f"^line {line}: .*{complaint}.*$"):
        load(f"version: 1\njobs:\n  a:\n    {keys}\n")


def test_the_plan_treats_a_workflow_job_like_any_other():
    assert running(file=EVERY_KIND) == "lint, build"
    assert running("--label", "multi-gpu", file=EVERY_KIND) == "lint, build, allreduce"


def test_a_commit_that_comes_out_empty_is_no_commit():
    given = "{sha: '${{ github.event.pull_request.head.sha }}'}"
    file = f"version: 1\non: push\njobs:\n  a: {{workflow: a.yml, with: {given}}}\n"
    [job] = json.loads(run_plan("--json", "--event", "push", file=file).stdout)["jobs"]
    assert not job["runs"] and "holds the commit" in job["reason"]


def test_the_documented_pipelines_are_valid_and_fit_the_documented_workflow():
    page = (ROOT / "docs/actions-runners.md").read_text()
    serving, dispatching, workflow, _, waiting = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    trigger = _definition("gpu.yml", workflow.encode()).events["workflow_dispatch"]
    assert checked_inputs(trigger, load(dispatching).jobs["gpu"].with_).keys() == {"sha", "base"}
    assert load(serving).actions_runners
    assert load(waiting).jobs["tests"].rerun_workflows


def verdict(base, head, handed="b" * 40):
    files = {
        f"bench/{side}/{number}/t.json": timings(gemm=value).encode()
        for side, values in {"base": base, "head": head}.items()
        for number, value in enumerate(values)
    }
    benchmark, side = (
        BenchmarkSpec(results=["bench/t.json"]),
        Side(name="base", label="main", sha="b" * 40),
    )
    dispatch = Dispatch(workflow="a.yml", ref="main", inputs={"base": handed}, junit=[], results=[])
    measured = measured_in(files, benchmark.results, benchmark)
    return judged(
        PASSED, measured, [], side.model_copy(update={"fails": True}), benchmark, dispatch
    )


def test_rounds_show_a_real_regression_and_do_not_cry_wolf():
    noise = random.Random(7)

    def rounds(centre):
        return [noise.gauss(centre, 2) for _ in range(10)]

    assert verdict(rounds(100), rounds(115)).outcome is Outcome.REGRESSED
    assert {verdict(rounds(100), rounds(100)).outcome for _ in range(30)} == {Outcome.PASSED}
    assert verdict([100], [200]).outcome is Outcome.PASSED
    assert verdict([224, 190, 110], [223, 223, 223]).outcome is Outcome.PASSED
    assert verdict([0, 0, 0], [0, 0, 0]).outcome is Outcome.FAILED


def test_base_rounds_of_an_unknown_commit_are_not_used():
    result = verdict([100] * 10, [200] * 10, handed="main")
    assert result.outcome is Outcome.PASSED
    assert "not handed github.merge_base" in result.baselines[0].side.unavailable


def test_a_patterns_first_part_names_the_artifacts():
    patterns = ["reports-*/a.xml", "!wheels/a.xml"]
    assert [may_hold(patterns, name) for name in ("reports-1", "wheels")] == [True, False]
    assert may_hold(["**.xml"], "wheels")


def zipped(files, method=ZIP_DEFLATED):
    content = BytesIO()
    with ZipFile(content, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def unpack(content):
    files = ArtifactFiles(lambda path: True)
    files.unpack("a", content)
    return files.found


def test_a_zip_cannot_get_past_the_limits_or_break_the_server():
    size = 1_000_003
    honest = zipped({"x": bytes(size)})
    assert unpack(honest) == {"a/x": bytes(size)}
    understated = honest.replace(size.to_bytes(4, "little"), (10).to_bytes(4, "little"))
    for content, complaint in [
        (understated, "no readable zip"),
        (zipped({"x": b"1"}, ZIP_BZIP2), "only deflate"),
        (zipped(dict.fromkeys(map(str, range(5001)), b"")), "past 5,000 files"),
    ]:
        with pytest.raises(ResultsError, match=complaint):
            unpack(content)

    small = zipped({"x": b"hello"})
    for place in range(len(small)):
        with suppress(ResultsError):
            found = unpack(small[:place] + b"\xff" + small[place + 1 :])
            assert set(found.values()) <= {b"hello"}
