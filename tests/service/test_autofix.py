"""What the server does with the changes that a job hands back."""

import re

from tests.service.pipelines import job, pipeline

SQUEEZE = "sed -i 's/  */ /g' kernel.py"
UNTIDY = {"kernel.py": "tile  =  64\n"}


def fixing(script, name="format"):
    return job(name, script, autofix="{message: Tidy up}")


async def tip_of(repo, branch, remote="repo"):
    await repo.git("fetch", "-q", repo.access.git_urls[remote], branch)
    return await repo.git("rev-parse", "FETCH_HEAD")


async def test_changes_of_every_kind_are_committed_once_and_never_in_a_loop(repo):
    script = "echo again >> kernel.py; rm -f old.py; chmod +x tool; printf '\\377\\0' > new.bin"
    await repo.configure(pipeline(fixing(script)), {"old.py": "", "tool": "", "kernel.py": ""})
    pr = await repo.open_pull_request({"a.py": ""})

    check = await pr.check("failure", says="Committed as")

    fix = await tip_of(repo, pr.branch)
    assert fix in check.summary
    assert await repo.git("log", "-1", "--format=%s %P", fix) == f"Tidy up {pr.sha}"
    changed = await repo.git("diff", "--no-renames", "--name-status", pr.sha, fix)
    assert changed.split() == ["M", "kernel.py", "A", "new.bin", "D", "old.py", "M", "tool"]
    await repo.check(fix, "failure", says="could loop for ever")
    await repo.settled()
    assert await tip_of(repo, pr.branch) == fix


async def test_nothing_is_committed_over_a_push_that_the_server_has_not_heard_of(repo):
    await repo.configure(pipeline(fixing(f"hold; {SQUEEZE}"), top="on: {push: {branches: wip}}"))
    first = await repo.push(UNTIDY, "wip", start="main")
    await repo.noted("format")
    with repo.github.webhooks.held():
        second = await repo.push({"a.py": ""}, "wip")

    repo.release()

    await repo.check(first, "failure", name="flopgate (push)", says="The branch has moved on")
    assert await tip_of(repo, "wip") == second


async def test_a_commit_whose_answer_is_lost_is_made_once_and_owned_up_to(repo):
    await repo.configure(pipeline(fixing(SQUEEZE), top="on: {push: {branches: wip}}"))
    repo.github.faults.fail("PATCH", "/git/refs/heads/wip", after_applying=True)

    sha = await repo.push(UNTIDY, "wip", start="main")

    check = await repo.check(sha, "failure", name="flopgate (push)")
    fix = await tip_of(repo, "wip")
    assert await repo.git("rev-parse", f"{fix}^") == sha
    assert f"Committed as {fix}" in check.summary


async def test_a_fork_gets_a_patch_that_applies(repo):
    await repo.configure(pipeline(fixing(SQUEEZE)))
    pr = await repo.open_pull_request({"kernel.py": 'doc  =  """```"""\n'}, by="outsider")
    await pr.command(f"/ok-to-test {pr.sha}")

    check = await pr.check("failure", says="cannot commit to a fork")

    assert await tip_of(repo, pr.branch, "fork") == pr.sha
    patch = repo.folder / "fix.patch"
    patch.write_text(re.search(r"^(`+)diff\n(.*?)^\1$", check.summary, re.M | re.S)[2])
    await repo.git("apply", str(patch))
    assert (repo.clone / "kernel.py").read_text() == 'doc = """```"""\n'


async def test_a_fix_does_not_wait_for_the_jobs_that_it_makes_moot(repo):
    until_told = f"until [ -e {repo.folder}/go ]; do sleep 0.02; done; {SQUEEZE}"
    await repo.configure(pipeline(fixing(until_told), job("long", "hold")))
    pr = await repo.open_pull_request(UNTIDY)
    await repo.noted("long")
    await repo.settled()

    (repo.folder / "go").touch()

    await repo.until(lambda: tip_of(repo, pr.branch), lambda tip: tip != pr.sha)
    await repo.noted("long", times=2)
