"""The job specification on its way from the pipeline file to a runner."""

import json

import pytest
from pydantic import ValidationError

from bot.pipeline.job import Job
from bot.pipeline.spec import CAPABILITIES, JobSpec
from bot.policy.jobs.decide import decide
from bot.protocol import Purpose, Task
from tests.pipeline.files import FULL, load, with_job
from tests.policy.builders import state_of
from tests.support.needs import ROOT

FILES = {
    "every key": FULL,
    "shards": with_job("shards: {count: 2, list: ls tests}"),
    "bare baselines": with_job("benchmark: {run: a, results: b, against: [base, latest-tag]}"),
    **{file.parent.name: file.read_text() for file in ROOT.glob("examples/*/flopgate.yml")},
}
FIRST_RELEASE = """
    artifacts artifacts.paths artifacts.retention-days autofix autofix.message benchmark
    benchmark.max-minutes benchmark.max-rounds benchmark.overlay benchmark.read
    benchmark.read.better benchmark.read.keys benchmark.read.metrics benchmark.read.unit
    benchmark.read.where benchmark.results benchmark.run benchmark.shell benchmark.thresholds
    benchmark.thresholds.absolute benchmark.thresholds.cases benchmark.thresholds.metric
    benchmark.thresholds.percent benchmark.working-directory cache cache.key cache.path
    checkout checkout.fetch-depth checkout.merge checkout.submodules container container.build-args
    container.credentials container.credentials.password container.credentials.username
    container.dockerfile container.env container.image container.options container.volumes
    defaults defaults.run defaults.run.shell defaults.run.working-directory env exclusive
    grace-seconds junit outputs rerun-test rerun-test.paths rerun-test.run steps
    steps.clear-tool-cache-on-failure steps.continue-on-error steps.env steps.id steps.if steps.name
    steps.run steps.shell steps.timeout-minutes steps.working-directory
"""
SERVER_ONLY = """
    benchmark.against benchmark.against.latest-tag benchmark.against.ref benchmark.fail-on check
    continue-on-error forks gate gpus if name needs paths paths-ignore rerun-test.groups
    rerun-workflows retries reuse runs-on shards.count shards.minutes strategy strategy.fail-fast
    strategy.matrix strategy.max-parallel timeout-minutes wait-for with workflow
"""


def task_of(keys="strategy: {matrix: {shard: [1, 2]}}"):
    return decide(state_of(with_job(keys))).jobs[0].status.action.task


def keys_of(model):
    def walk(node, at):
        node = schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        for inner in [*node.get("anyOf", []), *([node["items"]] if "items" in node else [])]:
            yield from walk(inner, at)
        for key, inner in node.get("properties", {}).items():
            yield at + key
            yield from walk(inner, f"{at}{key}.")

    schema = model.model_json_schema()
    return set(walk(schema, ""))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FILES)
def test_a_runner_reads_each_job_as_it_was_written(name):
    left_out = {"benchmark": {"against", "fail_on"}, "rerun_test": {"groups"}}
    left_out["shards"] = {"count", "minutes"}
    for job in load(FILES[name]).jobs.values():
        sent = task_of().model_copy(update={"job": JobSpec.model_validate(job)}).model_dump_json()

        read = Task.model_validate_json(sent).job

        written = job.model_dump(include=set(JobSpec.model_fields), exclude=left_out, by_alias=True)
        assert read.model_dump() == written


def test_a_job_is_sent_without_the_keys_that_it_does_not_use():
    assert json.loads(task_of().model_dump_json())["job"] == {"steps": [{"run": "make"}]}


def test_a_key_of_the_file_is_sent_unless_only_the_server_reads_it():
    assert keys_of(Job) - keys_of(JobSpec) == set(SERVER_ONLY.split())


def test_every_key_that_the_first_runners_lack_is_a_capability():
    assert keys_of(JobSpec) == {*FIRST_RELEASE.split(), *CAPABILITIES, "shards.list", "nodes"}


def test_a_task_requires_the_capabilities_that_its_job_uses():
    assert task_of("artifacts: {paths: logs, when: success}").requires == ()
    assert task_of("artifacts: {paths: logs, when: always}").requires == ("artifacts.when",)
    assert task_of("cache: {path: a, key: b, restore-keys: c}").requires == ("cache.restore-keys",)
    assert task_of("shards: {count: 2, list: ls}").requires == ("shards",)


@pytest.mark.parametrize("later", [{"requires": ["steps.uses"]}, {"spec_version": 2}])
def test_a_task_that_only_a_later_release_can_run_is_not_run_in_part(later):
    with pytest.raises(ValidationError):
        Task.model_validate(task_of().model_dump() | later)


def test_a_key_that_nothing_requires_is_ignored():
    stored = task_of().model_dump()
    stored["job"]["colour"] = "blue"

    assert Task.model_validate(stored).job == task_of().job


@pytest.mark.parametrize(
    ("changes", "purpose"),
    [
        ({}, Purpose.VERDICT),
        ({"chosen_tests": ["tests/a.py"]}, Purpose.CHOSEN_TESTS),
        ({"side": {"name": "base", "label": "main", "sha": "b" * 40}}, Purpose.BASELINE_BUILD),
    ],
)
def test_a_task_of_the_first_release_gets_its_purpose(changes, purpose):
    stored = task_of().model_dump(exclude={"purpose", "requires", "spec_version"})

    assert Task.model_validate(stored | changes).purpose is purpose
