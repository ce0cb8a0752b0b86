import pytest

from bot.pipeline.job import Job
from bot.pipeline.spec import JobSpec
from bot.runner.job import known_ahead
from tests.support.jobs import plain_task

SECRET, WORKSPACE = "${{ secrets.TOKEN }}", "${{ github.workspace }}"
HASH = "${{ hashFiles('*.lock') }}"


def task_of(shared_env=None, **keys):
    job = JobSpec.model_validate(Job.model_validate({"steps": [{"run": "make"}], **keys}))
    return plain_task("box", 1).model_copy(update={"job": job, "env": shared_env or {}})


@pytest.mark.parametrize(
    ("cache", "is_known"),
    [
        ({"key": HASH}, True),
        ({"key": "${{ env.PLAIN }}-${{ runner.os }}"}, True),
        ({"key": SECRET}, False),
        ({"path": f"build/{SECRET}"}, False),
        ({"key": "${{ env.NEAR }}"}, False),
        ({"key": "${{ toJSON(env) }}"}, False),
        ({"key": WORKSPACE}, False),
        ({"restore-keys": "${{ runner.temp }}"}, False),
    ],
)
def test_a_cache_is_not_looked_up_by_a_key_that_would_differ_at_the_start(cache, is_known):
    env = {"PLAIN": "1", "NEAR": "${{ env.FAR }}"}
    task = task_of({"FAR": SECRET}, env=env, cache={"key": "k", "path": "build"} | cache)

    assert known_ahead.is_known(task, task.job.cache[0]) is is_known


@pytest.mark.parametrize(
    ("keys", "is_needed"),
    [
        ({"cache": {"key": HASH, "path": "build"}, "container": {"image": "dev"}}, False),
        ({"env": {"LOCK": HASH}}, True),
        ({"shared_env": {"LOCK": HASH.lower()}}, True),
        ({"container": {"image": f"dev:{HASH}"}}, True),
        ({"container": {"image": "dev", "dockerfile": "Dockerfile"}}, True),
        ({"benchmark": {"run": "bench", "results": "out.json"}}, True),
    ],
)
def test_nothing_is_restored_ahead_of_what_reads_the_bare_checkout(keys, is_needed):
    assert known_ahead.needs_bare_checkout(task_of(**keys)) is is_needed
