import pytest

from bot.pipeline.job import Defaults
from bot.runner.gpus.discovery import discover

VALUE = "${{ env.VALUE }}"


async def test_steps_hand_on_variables_paths_outputs_and_a_summary(either_rig):
    attempt = await either_rig.passes(
        {
            "id": "first",
            "run": """
                echo COLOUR=blue >> $GITHUB_ENV
                printf 'text<<END\\none\\ntwo\\nEND\\n' >> $GITHUB_OUTPUT
                echo '# Fine' >> $GITHUB_STEP_SUMMARY
                echo 'echo from the tool' > $RUNNER_TEMP/tool; chmod +x $RUNNER_TEMP/tool
                echo $RUNNER_TEMP >> $GITHUB_PATH
            """,
        },
        {"name": "Use them", "run": "echo $COLOUR ${{ env.COLOUR }}; tool; cat $GITHUB_EVENT_PATH"},
        job={"outputs": {"text": "${{ steps.first.outputs.text }}"}},
    )

    start = attempt.lines.index("==> Use them") + 1
    assert attempt.lines[start : start + 3] == ["blue blue", "from the tool", '{"number": 7}']
    assert attempt.result.outputs == {"text": "one\ntwo"}
    assert attempt.result.summary == "# Fine\n"
    assert either_rig.job_folders() == []


async def test_set_output_still_sets_an_output(rig):
    script = "echo ::set-output name=gpu::true; printf '50%%\\r::set-output name=text::a%%0Ab'"
    attempt = await rig.passes(
        {"id": "plan", "run": script},
        {"if": "steps.plan.outputs.gpu == 'true'", "run": "echo it ran"},
        job={"outputs": {"text": "${{ steps.plan.outputs.text }}"}},
    )

    assert "it ran" in attempt.lines
    assert attempt.result.outputs == {"text": "a\nb"}


async def test_a_failure_names_its_step_and_skips_all_but_the_steps_that_ask(either_rig):
    attempt = await either_rig.run(
        {"id": "lax", "run": "exit 9", "continue-on-error": True},
        {"name": "Test", "run": "seq 100; printf '\\033[31mFAILED\\033[0m\\n' >&2; exit 3"},
        "echo plain step",
        {"if": "failure()", "run": "echo ${{ steps.lax.outcome }} ${{ steps.lax.conclusion }}"},
    )

    assert attempt.result.outcome == "failed"
    assert attempt.result.reason == 'Step "Test" exited with code 3.'
    assert attempt.result.log_tail.splitlines() == [*map(str, range(72, 101)), "FAILED"]
    assert "plain step" not in attempt.log
    assert "failure success" in attempt.lines


async def test_a_job_sees_its_commit_and_only_its_gpus(rig, monkeypatch):
    monkeypatch.setenv("FLOPGATE_PRIVATE_KEY", "the server's")
    monkeypatch.setenv("INHERITED", "yes")
    job = {"env": {"CUDA_VISIBLE_DEVICES": "0"}}
    with_gpu = await rig.passes("env", gpus=discover(simulated=2)[1:], job=job)
    without = await rig.passes("env")

    assert {
        "CI=true",
        "CUDA_VISIBLE_DEVICES=sim-1",
        "FLOPGATE_GPUS=sim-1",
        "FLOPGATE_JOB=test",
        f"FLOPGATE_SHA={rig.repo.head}",
        f"GITHUB_SHA={rig.repo.head}",
        "GITHUB_REF=refs/heads/main",
        "INHERITED=yes",
    } <= {*with_gpu.lines}
    assert {"CUDA_VISIBLE_DEVICES=", "FLOPGATE_GPUS="} <= {*without.lines}
    assert "FLOPGATE_PRIVATE_KEY" not in without.log


async def test_the_nearest_setting_wins(rig):
    rig.repo.commit({"a/name": "in a\n", "b/name": "in b\n"})
    attempt = await rig.passes(
        "cat name; false | true; echo $ONE $TWO",
        {"run": "cat name; echo $ONE $TWO", "working-directory": "b", "env": {"TWO": "step"}},
        job={"env": {"TWO": "job-${{ env.ONE }}"}, "defaults": {"run": {"shell": "sh"}}},
        env={"ONE": "file", "TWO": "file"},
        defaults=Defaults.model_validate({"run": {"shell": "bash", "working-directory": "a"}}),
    )

    assert {"in a", "file job-file", "in b", "file step"} <= {*attempt.lines}


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ({"run": "false | true", "shell": "${{ 'bash' }}"}, "exited with code 1"),
        ({"run": "false; true"}, "exited with code 1"),
        ({"run": "kill -9 $$"}, "exited with code 137"),
        ({"run": "true", "working-directory": "nowhere"}, "exited with code 127"),
        ({"run": "echo ${{ fromJSON('{') }}"}, "An expression cannot be evaluated"),
        ({"run": "true", "timeout-minutes": "${{ 'soon' }}"}, "must be a positive number"),
        ({"run": "echo ::set-env name=A::b"}, "Write to $GITHUB_ENV"),
        ({"run": "echo ::add-path::bin"}, "Write to $GITHUB_PATH"),
        ({"run": "echo ::set-output::b"}, "has no name"),
        ({"run": "printf '::set-output name=a::%03000000d' 0"}, "more than 1 MiB"),
        ({"run": "echo nonsense > $GITHUB_ENV"}, "GITHUB_ENV cannot be read: line 1"),
        ({"run": "echo 'a<<END' > $GITHUB_OUTPUT"}, "never ends"),
        ({"run": "head -c 2000000 /dev/zero > $GITHUB_ENV"}, "GITHUB_ENV is larger than 1 MiB"),
        ({"run": "ln -sf $PWD/README.md $GITHUB_OUTPUT"}, "leads out of the job's folder"),
        ({"run": "rm $GITHUB_ENV; mkfifo $GITHUB_ENV"}, "GITHUB_ENV is not a regular file"),
    ],
)
async def test_a_broken_step_is_the_jobs_own_failure(rig, step, reason):
    result = (await rig.run(step)).result

    assert result.outcome == "failed"
    assert reason in result.reason


async def test_chosen_tests_replace_the_last_step_and_stay_data(rig):
    attempt = await rig.passes(
        "echo set-up; echo changed > README.md",
        "echo whole suite",
        job={
            "rerun-test": {"paths": "**", "run": "printf '<%s>\\n' \"$@\""},
            "artifacts": "missing",
            "autofix": {"message": "Lint"},
            "benchmark": {"run": "false", "results": "none.json"},
        },
        chosen_tests=["a.py::test[1 2]", "$(echo run)"],
    )

    assert {"set-up", "<a.py::test[1 2]>", "<$(echo run)>"} <= {*attempt.lines}
    assert "whole suite" not in attempt.log


async def test_a_full_disk_is_the_machines_fault(rig, monkeypatch):
    monkeypatch.setattr("bot.runner.machine.resources.FULL_DISK_BYTES", 2**80)

    result = (await rig.run("false")).result

    assert result.outcome == "machine_fault"
    assert "disk filled up" in result.reason


async def test_the_runner_itself_keeps_forks_off_the_host(rig):
    rig.configure(fork_host_jobs=False)

    attempt = await rig.run("echo it ran", fork=True)

    assert attempt.result.outcome == "machine_fault"
    assert "it ran" not in attempt.log


@pytest.mark.parametrize(
    ("step", "job", "value", "reason"),
    [
        ({"shell": VALUE}, {}, "/bin/bash", "There is no shell `/bin/bash`"),
        ({}, {"defaults": {"run": {"shell": VALUE}}}, "", "There is no shell"),
        ({"run": VALUE}, {}, " ", "`run` comes out empty"),
        ({"timeout-minutes": VALUE}, {}, "1e308", "up to 43200"),
        ({"run": "false", "continue-on-error": VALUE}, {}, "false", "exited with code 1"),
        ({"run": "false", "continue-on-error": VALUE}, {}, "no", "`true` or `false`"),
    ],
)
async def test_what_an_expression_gives_a_step_is_held_to_the_rules(rig, step, job, value, reason):
    result = (await rig.run({"run": "true", **step}, job=job, env={"VALUE": value})).result

    assert result.outcome == "failed"
    assert reason in result.reason


async def test_steps_are_reported_with_their_place_in_the_log_and_without_secrets(rig):
    attempt = await rig.run(
        {"name": "Use ${{ secrets.KEY }} and later-secret", "run": "printf é"},
        {"name": "Skipped", "if": "false", "run": "true"},
        {"name": "Try", "run": "echo ::add-mask::later-secret; false", "continue-on-error": True},
        {"name": "Hang", "run": "sleep 100", "timeout-minutes": 0.002},
        secrets={"KEY": "first-secret"},
    )

    checkout, *steps = attempt.result.steps
    assert checkout.name == "Check out topic"  # The same for every commit.
    assert f"Commit {attempt.assignment.task.side.sha}" in attempt.lines
    assert [(step.name, step.outcome) for step in steps] == [
        ("Use *** and ***", "passed"),
        ("Try", "excused"),
        ("Hang", "failed"),
    ]
    log = attempt.log.encode()
    assert [log[step.offset :][:7] for step in steps] == [b"==> Use", b"==> Try", b"==> Han"]
    assert steps[-1].seconds >= 0.12
    assert attempt.result.log_times.size == len(log)
