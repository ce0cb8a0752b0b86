import json

import pytest

from bot.policy.decide import decide
from bot.protocol import Task
from tests.pipeline.files import FULL, load, with_job
from tests.policy.situations import facts_of
from tests.support.needs import ROOT

FILES = {
    "every key": FULL,
    "bare baselines": with_job("benchmark: {run: a, results: b, against: [base, latest-tag]}"),
    **{file.parent.name: file.read_text() for file in ROOT.glob("examples/*/flopgate.yml")},
}


def plain_task():
    facts = facts_of(with_job("strategy: {matrix: {shard: [1, 2]}}"))
    return decide(facts).jobs[0].standing.order.task


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FILES)
def test_a_runner_reads_each_job_as_it_was_written(name):
    for job in load(FILES[name]).jobs.values():
        sent = plain_task().model_copy(update={"job": job}).model_dump_json()

        read = Task.model_validate_json(sent).job

        assert read.model_dump(exclude={"strategy"}) == job.model_dump(exclude={"strategy"})


def test_a_job_is_sent_without_the_keys_that_it_does_not_use():
    assert set(json.loads(plain_task().model_dump_json())["job"]) == {"runs-on", "steps"}
