"""A job's tests in shards, through the server and a runner. A test file holds its own seconds."""

import re
from collections import Counter
from functools import partial

import pytest
from sqlalchemy import select

from bot.engine.background.retention import delete_before
from bot.store.tables import attempts, flakes, test_times
from tests.service.pipelines import job, pipeline, states
from tests.service.test_bisect import answer, named, pull_of
from tests.support.needs import ROOT
from tests.support.processes import flopgate_in_thread

PUSHES = "on: {pull_request: , push: {branches: [main, release]}}"
SUITE = """
note "$FLOPGATE_SHA $FLOPGATE_SHARD $(xargs < "$FLOPGATE_TESTS_FILE")"
echo '<testsuite>' > report.xml
while read -r test; do
  read -r seconds fails < "$test" || true
  echo "<testcase name='$test' time='$seconds'>${fails:+<failure/>}</testcase>" >> report.xml
done < "$FLOPGATE_TESTS_FILE"
echo '</testsuite>' >> report.xml
! grep -q failure report.xml
"""
ONE = "{count: 1, list: ls t/*}"
AUTO = "{count: auto, minutes: 1, list: ls t/*}"
TWO = "{count: 2, list: ls t/*}"
EVERY_SHARD = "{fail-fast: false}"


def sharded(shards=TWO, script=SUITE, **keys):
    return pipeline(job("test", script, shards=shards, junit="report.xml", **keys), top=PUSHES)


def files(**tests):
    return {f"t/{name}": str(content) for name, content in tests.items()}


def ran(repo, sha):
    """How often a shard has run these tests, in this order."""
    notes = [note.split() for note in repo.notes().elements()]
    return Counter("".join(test[2:] for test in note[2:]) for note in notes if note[0] == sha)


async def on_main(repo, sha, state="success"):
    await repo.check(sha, state, name="flopgate (push)")
    await repo.settled()
    return sha


async def stored(repo, column):
    async with repo.services.store.engine.begin() as connection:
        return list(await connection.scalars(select(column)))


@pytest.mark.core
@pytest.mark.slow
async def test_times_come_from_main_and_a_run_keeps_those_that_it_began_with(repo):
    first = await on_main(repo, await repo.configure(sharded(), files(a=1, b=1, c=1, d=3)))
    assert ran(repo, first) == {"ac": 1, "bd": 1}
    pr = await repo.open_pull_request({"code": ""})
    await pr.check("success")
    assert ran(repo, pr.sha) == {"abc": 1, "d": 1}

    await on_main(repo, await repo.push(files(a=9)))
    await pr.command("/rerun test, shard 1/2")
    await repo.noted(f"{pr.sha} 1 t/d", times=2)
    await pr.command("/rerun-all-ci")
    await repo.noted(f"{pr.sha} 2 t/a t/b t/c", times=2)
    await pr.check("success")
    assert ran(repo, pr.sha) == {"abc": 2, "d": 3}

    await pr.push(files(n=1))
    await pr.check("success")
    assert ran(repo, pr.sha) == {"a": 1, "nbcd": 1}
    results = filter(None, await stored(repo, attempts.c.result))
    assert not any(result.shard.times for result in results if result.shard)

    await repo.settled()
    await delete_before(repo.services.clock() + 1, repo.services)
    assert await stored(repo, test_times.c.id) == []


@pytest.mark.slow
async def test_only_the_default_branch_writes_times_and_auto_goes_by_them(repo):
    auto = sharded("{count: auto, minutes: 1, list: ls t/*}")
    await on_main(repo, await repo.configure(auto, files(a=50, b=30, c=20)))
    before = await stored(repo, test_times.c.times)

    await on_main(repo, await repo.push(files(a=900), "release", start="main"))
    own = await repo.open_pull_request(files(b=900))
    fork = await repo.open_pull_request(files(c=900), by="outsider")
    await fork.command(f"/ok-to-test {fork.sha}")

    for pr in (own, fork):
        assert list(states(await pr.check("success"))) == ["test, shard 1/2", "test, shard 2/2"]
    assert ran(repo, fork.sha) == {"a": 1, "cb": 1}
    assert await stored(repo, test_times.c.times) == before


@pytest.mark.slow
@pytest.mark.long
async def test_a_failure_is_found_in_another_shard_of_main_and_goes_first_on_the_next_push(repo):
    chosen = "{paths: t/*, run: 'note \"chose $(cat $FLOPGATE_TESTS_FILE)\"'}"
    file = sharded(strategy=EVERY_SHARD, rerun_test=chosen)
    base = await repo.configure(file, files(a=9, b=1, c=1, d=1, e="1 fails"))
    await repo.check(base, "failure", name="flopgate (push)", says="shard 2/2` | ✅")
    assert ran(repo, base) == {"ace": 1, "bd": 1}

    pr = await repo.open_pull_request(files(d="1 fails"))
    check = await pr.check("failure", says="shard 1/2` | ✅")
    assert ran(repo, pr.sha) == {"a": 1, "dbce": 1}
    assert f"`t/e` failed. **It also fails on `main`** ({base[:7]})" in check.summary
    assert "`t/d` failed. It does not fail on `main`" in check.summary
    assert "`flopgate run test`" in check.summary

    await pr.command("/rerun-test t/d")
    await pr.check(says="`test, chosen tests 1` | ✅")
    assert repo.notes()["chose t/d"] == 1

    await pr.push(files(c=2, d=1, e=1))
    await pr.check("success")
    assert ran(repo, pr.sha) == {"a": 1, "decb": 1}


@pytest.mark.slow
@pytest.mark.long
async def test_a_flake_is_remembered_in_whichever_shard_the_test_is_next(repo):
    script = f'[ "${{{{ github.run_attempt }}}}" = 2 ] && [ ! -e t/z ] && echo 1 > t/a{SUITE}'
    await repo.configure(pipeline(job("test", script, shards=TWO, junit="report.xml", retries=1)))
    flaky = await repo.open_pull_request(files(a="1 fails", b=1))
    await flaky.check("success", says="both failed and passed on this commit: `t/a`")

    broken = await repo.open_pull_request(files(a="1 fails", b=1, z=1))

    await broken.check("failure", says="It has flaked on 1 commit")
    assert {f"{flaky.sha} 2 t/a", f"{broken.sha} 1 t/a t/z"} <= set(repo.notes())
    assert await stored(repo, flakes.c.job) == ["test"]


async def test_a_failure_stops_the_other_shards(repo):
    await repo.configure(pipeline(job("test", '[ "$FLOPGATE_SHARD" = 2 ] && hold', shards=TWO)))

    pr = await repo.open_pull_request(files(a=1, b=1))

    check = await pr.check("failure", says="Cancelled because test, shard 1/2 failed")
    assert states(check) == {"test, shard 1/2": "failed", "test, shard 2/2": "cancelled"}


async def test_a_rerun_that_lists_other_tests_fails_the_job_until_all_shards_agree(repo):
    (listing := repo.folder / "list").write_text("a\nb\n")
    await repo.configure(pipeline(job("test", shards=f"{{count: 2, list: cat {listing}}}")))
    pr = await repo.open_pull_request({"code": ""})
    await pr.check("success")

    listing.write_text("a\nb\nc\n")
    await pr.command("/rerun test, shard 2/2")

    await pr.check("failure", says="this one listed 2, and test, shard 2/2 3.")
    await pr.command("/rerun-failed-ci")
    await pr.check("success")
    assert repo.notes() == {"test, shard 1/2": 2, "test, shard 2/2": 3}


@pytest.mark.slow
@pytest.mark.long
async def test_shards_are_reused_though_main_has_new_times(repo):
    file = sharded(reuse="true", paths="t/*")
    await on_main(repo, await repo.configure(file, files(a=1, b=1, c=2)))
    pr = await repo.open_pull_request(files(b=2))
    await pr.check("success")
    await on_main(repo, await repo.push(files(a=9)))

    await pr.push({"docs": ""})

    assert (await pr.check("success")).summary.count("Reused from") == 2
    assert ran(repo, pr.sha) == {}


async def test_a_job_gets_the_artifacts_of_all_shards_and_one_without_tests_runs_nothing(repo):
    script = 'note; cp "$FLOPGATE_TESTS_FILE" "ran-$FLOPGATE_SHARD-of-$FLOPGATE_SHARD_COUNT"'
    shards = job("test", script, shards="{count: 3, list: ls t/*}", artifacts="ran-*", junit="x")
    await repo.configure(
        pipeline(shards, job("sum", 'note "$(grep t ran-* | xargs)"', needs="test"))
    )

    pr = await repo.open_pull_request(files(a=1, b=1))

    check = await pr.check("success", says="so this one has none")
    assert check.summary.count("No JUnit report was written") == 2
    assert set(repo.notes()) == {
        "test, shard 1/3",
        "test, shard 2/3",
        "ran-1-of-3:t/b ran-2-of-3:t/a",
    }


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("words", ["test", "test t/c"])
async def test_a_bisection_follows_a_test_from_shard_to_shard(repo, words):
    await repo.configure(sharded(strategy=EVERY_SHARD), files(a=1, b=1, c=1))
    pr, shas = await pull_of(repo, files(x=1), files(c="1 fails"), files(y=1), files(z=1))
    await pr.check("failure", says="✅")

    await pr.command(f"/bisect {words}")

    assert named(await answer(pr)) == [shas[1]]


@pytest.mark.slow
@pytest.mark.long
async def test_trials_have_the_shards_of_the_run_that_failed(repo):
    base = await on_main(repo, await repo.configure(sharded(AUTO), files(a=1, b=1)))
    pr = await repo.open_pull_request(files(a="1 fails"))
    await pr.check("failure")

    await pr.command("/bisect test")

    assert named(await answer(pr)) == [pr.sha]
    assert (ran(repo, pr.sha), ran(repo, base)["ab"]) == ({"ab": 3}, 1)


@pytest.mark.slow
@pytest.mark.long
async def test_every_trial_has_the_tests_in_the_lists_order(repo):
    await repo.configure(pipeline(job("test", SUITE, shards=ONE, junit="report.xml")))
    base = await repo.push(files(a=1, b=1))
    pr = await repo.open_pull_request(files(b="1 fails"))
    await pr.check("failure")

    await pr.command("/bisect test")

    assert named(await answer(pr)) == [pr.sha]
    assert ran(repo, base) == {"ab": 1}


@pytest.mark.slow
@pytest.mark.long
async def test_a_sharded_leg_of_the_default_branch_is_bisected_by_its_name(repo):
    legs = "{matrix: {gpu: [a, broken]}, fail-fast: false}"
    file = sharded(AUTO, f"test ${{{{ matrix.gpu }}}} = a{SUITE}", strategy=legs)

    async def ended(sha):
        check = partial(repo.check, sha, name="flopgate (push)")
        await repo.until(check, lambda found: {*states(found).values()} == {"passed", "failed"})
        return sha

    await ended(await repo.configure(file, files(a=50, b=50)))
    bad = await ended(await repo.push(files(b="50 fails")))

    done = await flopgate_in_thread(
        "bisect", repo.access.repo, "test (a)", "--wait", env=repo.environment
    )

    assert (done.exit_code, named(done.stdout)) == (0, [bad]), done.stderr


async def test_an_older_runner_takes_no_shard(idle_repo, monkeypatch):
    monkeypatch.setattr("bot.runner.agent.claim_loop.CAPABILITIES", ())
    await idle_repo.start_runner()
    await idle_repo.configure(pipeline(job("test", shards=TWO)))

    pr = await idle_repo.open_pull_request(files(a=1))

    await pr.check("queued", says="box is too old for the key shards")
    assert not idle_repo.notes()


def recipe(heading):
    """On this machine, with nothing to install."""
    text = (ROOT / "docs/recipes.md").read_text().partition(heading)[2]
    file = re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1]
    return (
        file.replace("h100", "box").replace("gpus: 1", "gpus: 0").replace("pip install .", "exit")
    )


PYTEST_FILE = """
import subprocess, pytest

class TestKernel:
    @pytest.mark.parametrize("shape", ["2 x 3", "a/b.c::d", "ü"])
    def test_shape(self, shape, request):
        subprocess.run(["note", request.node.name], check=True)
"""


@pytest.mark.slow
@pytest.mark.long
async def test_the_pytest_recipe_runs_and_times_each_test_and_fails_on_a_broken_file(
    repo, monkeypatch
):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    file = recipe("## Split a pytest suite").replace("count: auto\n      minutes: 10", "count: 2")

    await on_main(repo, await repo.configure(file, {"tests/test_a.py": PYTEST_FILE}))

    assert list(repo.notes().values()) == [1, 1, 1]
    assert [len(times) for times in await stored(repo, test_times.c.times)] == [3]
    pr = await repo.open_pull_request({"tests/test_b.py": "import absent"})
    await pr.check("failure", says="No module named 'absent'")


@pytest.mark.slow
@pytest.mark.long
async def test_the_recipe_for_scripts_runs_and_times_each_and_names_a_failure(repo):
    scripts = {f"tests/{name}.py": f"import os; os.system('note {name}')" for name in "abcde"}

    await on_main(repo, await repo.configure(recipe("## Split a list of test scripts"), scripts))

    assert repo.notes() == dict.fromkeys("abcde", 1)
    assert [len(times) for times in await stored(repo, test_times.c.times)] == [5]
    pr = await repo.open_pull_request({"tests/c.py": "raise SystemExit(3)"})
    await pr.check("failure", says="`tests/c.py` failed. It does not fail on `main`")
