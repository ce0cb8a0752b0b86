from tests.service.pipelines import job, pipeline, states
from tests.support.processes import flopgate_in_thread

MANUAL = "flopgate (manual)"
INPUTS = """
inputs:
  arch: {type: choice, options: [mi325, mi300]}
  fast: {type: boolean}
  filter: {default: all}
"""


async def start(repo, *arguments):
    return await flopgate_in_thread("start", repo.access.repo, *arguments, env=repo.environment)


async def test_the_chosen_jobs_run_at_the_ref_with_typed_inputs_and_every_gate_open(repo):
    show = 'note "$GITHUB_REF $GITHUB_REF_NAME ${{ inputs.arch }} ${{ !inputs.fast }} $FILTER"'
    env = "{FILTER: '${{ inputs.filter }}'}"
    jobs = job("build"), job("kernels", show, gate="extra", needs="build", env=env), job("test")
    tagged = await repo.configure(pipeline(*jobs, top=INPUTS))
    await repo.git("push", "-q", repo.access.git_urls["repo"], "main:refs/tags/v1")
    await repo.push({"a.py": ""})
    inputs = ["--input=arch=mi300", "--input=fast=false", "--input=filter=a=b; $(exit)"]

    done = await start(repo, "--ref=v1", "--job=kern*", *inputs)

    assert done.stdout.splitlines() == [
        f'Started. Look for the check "{MANUAL}" on {tagged}.',
        f"{repo.access.bot_url}/runs/1",
    ]
    check = await repo.check(tagged, "success", name=MANUAL)
    assert states(check) == {"build": "passed", "kernels": "passed", "test": "skipped"}
    assert repo.notes()["refs/tags/v1 v1 mi300 true a=b; $(exit)"] == 1


async def test_a_second_start_on_the_default_branch_cancels_the_first_if_asked_to(idle_repo):
    top = "on: {workflow_dispatch: {cancel-in-progress: true}}"
    first = await idle_repo.configure(pipeline(job("test"), top=top))
    await start(idle_repo)
    await idle_repo.check(first, "queued", name=MANUAL)
    second = await idle_repo.push({"a.py": ""})

    await start(idle_repo)

    await idle_repo.check(first, "cancelled", name=MANUAL)
    await idle_repo.check(second, "queued", name=MANUAL)


async def test_a_mistake_is_named_and_starts_nothing(idle_repo):
    await idle_repo.configure(pipeline(job("test"), top=INPUTS))
    mistakes = {
        "--input=arch=h100": "`mi325` or `mi300`",
        "--job=tset": "matches none of test",
        "--ref=absent": "no branch, tag or commit absent",
    }

    for mistake, words in mistakes.items():
        done = await start(idle_repo, mistake)
        assert (done.exit_code, done.stdout) == (2, "")
        assert words in done.stderr
    await idle_repo.settled()
    assert await idle_repo.checks("main") == {}
