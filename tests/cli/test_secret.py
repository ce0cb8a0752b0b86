import asyncio

import pytest
from click.testing import CliRunner

from bot.cli.secret import secret
from tests.service.pipelines import job, pipeline
from tests.support.commands import flopgate


async def test_a_secret_is_stored_encrypted_reaches_its_job_and_can_be_removed(repo):
    async def run(verb, *arguments, **options):
        return await flopgate(repo, "secret", verb, repo.access.repo, *arguments, **options)

    await repo.configure(pipeline(job("test", 'note "[${{ secrets.HF_TOKEN }}]"')))
    await repo.set_secret("HF_TOKEN", "dummy-old")
    await repo.set_secret("SPARE", "dummy-spare")

    await run("set", "hf_token", "--forks", stdin=b"\xef\xbb\xbfdummy-new\r\n")
    await run("remove", "spare")

    listed, again, keyless = await asyncio.gather(
        run("list"), run("remove", "SPARE"), run("set", "A", stdin=b"a", FLOPGATE_SECRET_KEY="")
    )
    assert listed.stdout == "HF_TOKEN\topen to forks\n"
    assert (again.returncode, again.stderr) == (1, "Error: acme/kernels has no secret SPARE.\n")
    assert keyless.stderr == "Error: FLOPGATE_SECRET_KEY is not set, and secrets need it.\n"
    pr = await repo.open_pull_request({"a.py": ""})
    await pr.check("success")
    assert repo.notes() == {"[dummy-new]": 1}
    files = [path for path in (repo.folder / "server").rglob("*") if path.is_file()]
    assert not any(b"dummy-" in path.read_bytes() for path in files)


async def test_a_changed_key_is_named_and_no_job_runs_without_its_secret(idle_repo):
    repo = idle_repo
    await repo.configure(pipeline(job("test", 'note "[${{ secrets.HF_TOKEN }}]"')))
    await repo.set_secret("HF_TOKEN", "dummy")
    await repo.restart_server(secret_key="another" * 5)
    await repo.start_runner()

    pr = await repo.open_pull_request({"a.py": ""})

    await pr.check("action_required", says="HF_TOKEN was stored under another")
    assert repo.notes() == {}


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("1st", b"a", "no digit first"),
        ("A", b"\n", "empty"),
        ("A", b"a\0b", "NUL"),
        ("A", b"\xff", "UTF-8"),
        ("A", b"a" * 50_000, "at most 49,152 bytes"),
    ],
    ids=["name", "empty", "nul", "binary", "large"],
)
def test_an_unfit_secret_is_refused(name, value, words):
    result = CliRunner().invoke(secret, ["set", "acme/kernels", name], input=value)

    assert result.exit_code != 0
    assert words in result.stderr
