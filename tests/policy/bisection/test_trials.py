"""Which jobs a trial starts."""

from bot.model import Pause
from bot.model.bisections import Bisection, BisectionPlan, CommitRange, Target, Trial
from bot.policy.bisection.trials import trial_state
from bot.policy.jobs.decide import decide
from tests.policy.builders import HEAD, ended, state_of
from tests.service.pipelines import job, pipeline

START = "b" * 40


def trial_of(file, **target):
    origin = state_of(file)
    subject = origin.snapshot.subject
    plan = BisectionPlan(
        target=Target(**target),
        commits=CommitRange(shas=[START, HEAD]),
        spec=origin.run.spec.model_copy(
            update={"base_file": file.encode(), "head_file": file.encode()}
        ),
        origin=subject,
        pull=origin.snapshot.pull,
        started_by="writer",
    )
    bisection = Bisection(subject_id=1, plan=plan, trials=[Trial(run_id=1, sha=START)])
    return trial_state(bisection, subject.repository, [], Pause(), 0)


def tasks(state):
    jobs = decide(state, state.assumption).jobs
    assert [each.name for each in jobs if each.state == "failed"] == []
    return {each.name: each.status.action.task for each in jobs if each.status.action}


def test_a_job_that_the_trigger_reached_only_as_a_need_runs_by_itself():
    file = pipeline(
        job("build"), job("test", needs="build"), top="on: {pull_request: {jobs: test}}"
    )

    assert list(tasks(trial_of(file, job_id="build", leg="build"))) == ["build"]


def test_a_leg_that_inputs_added_runs_with_those_and_without_the_default_ones():
    build = job("build", "make ${{ inputs.arch }}")
    top = "inputs: {arch: {type: choice, options: [a, b]}}"
    file = pipeline(build, job("test", needs="build"), top=top)

    [task] = tasks(trial_of(file, job_id="test", leg="test", inputs={"arch": "b"})).values()

    assert (task.name, task.contexts["inputs"], task.side.sha) == ("build", {"arch": "b"}, START)


def test_a_leg_of_a_computed_matrix_is_found_by_its_name_though_a_value_differs():
    legs = "{matrix: '${{ fromJSON(needs.list.outputs.legs) }}'}"
    test = job("test", needs="list", strategy=legs, name_="'on ${{ matrix.gpu }}'")
    file = pipeline(job("list", outputs="{legs: x}"), test)
    state = trial_of(file, job_id="test", leg="on b", matrix={"gpu": "b", "tag": "new"})
    assert list(tasks(state)) == ["list"]

    state = ended(state, "list", legs='{"gpu": ["a", "b"], "tag": ["old"]}')

    assert list(tasks(state)) == ["on b"]
