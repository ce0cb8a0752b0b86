"""Who may send the forms, and from where."""

import re
from unittest.mock import patch

from bot.github.client import GitHubError
from bot.github.pulls import Pulls
from handlers.pages.forms import MAX_FORM_BYTES
from tests.devtools.fake_github import controls
from tests.handlers.pages.test_access import person
from tests.service.pipelines import job, pipeline

START, CANCEL, RERUN = "/repos/acme/kernels/start", "/runs/1/cancel", "/runs/1/rerun"


async def signed_in(someone, login):
    """Returns the token that their forms carry."""
    await someone.sign_in(login)
    return re.search(r'name="csrf" value="(\w+)"', (await someone.get("/runs/1"))[1])[1]


async def post(someone, path, headers=None, **fields):
    url = f"{someone.world.access.bot_url}{path}?format=json"
    async with someone.session.post(url, data=fields, headers=headers, allow_redirects=False) as r:
        return r.status, r.headers.get("Location") or (await r.json())["error"]


async def test_only_a_writers_own_form_changes_anything(idle_repo):
    repo, home = idle_repo, idle_repo.access.bot_url
    await repo.configure(pipeline(job("test"), top="inputs: {long: {type: boolean}}"))
    pr = await repo.open_pull_request({"a.py": "1"})
    await pr.check("queued")

    async def audited():
        repository = await repo.stored_repository()
        async with repo.services.store.transaction() as tx:
            entries = await tx.audit_log.latest(repository.id, 10)
        return [(each.who, each.how, each.what) for each in entries if each.how != "operator"]

    async def refused(status, cause, someone, paths=(START, CANCEL, RERUN), **sent):
        for path in paths:
            found, error = await post(someone, path, **sent)
            assert (found, cause in error) == (status, True), (path, error)

    async with person(repo) as writer, person(repo) as reader:
        await refused(401, "Sign in", reader)
        theirs, csrf = await signed_in(reader, "triager"), await signed_in(writer, "writer")
        await refused(403, "needs write access", reader, csrf=theirs)
        assert await reader.status(START) == 403
        for wrong in ({}, {"csrf": theirs}, {"csrf": "é"}):
            await refused(403, "not of this sign-in", writer, **wrong)
        for headers in (
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "same-site"},
            {"Sec-Fetch-Site": "cross-site", "Origin": home},
        ):
            await refused(403, "was not sent from", writer, headers=headers, csrf=csrf)
        await refused(413, "at most", writer, csrf=csrf, job="x" * MAX_FORM_BYTES)
        await refused(400, "no finished job", writer, [RERUN], csrf=csrf, job="test")
        await refused(409, "no finished job", writer, [RERUN], csrf=csrf)
        await refused(404, "no such page", writer, ["/runs/9/cancel"], csrf=csrf)
        for status, cause, fields in [
            (400, "no branch, tag or commit", {"ref": "nowhere"}),
            (400, "no branch, tag or commit", {"ref": "../../kernels/commits/main"}),
            (400, "Use `true` or `false`", {"input.long": "very"}),
            (403, "Only an admin", {"ref": pr.sha}),
        ]:
            await refused(status, cause, writer, [START], csrf=csrf, **fields)
        with patch.object(Pulls, "role", side_effect=GitHubError("down", 502)):
            await refused(502, "GitHub did not answer", writer, csrf=csrf)
        repo.github.set_role("acme/kernels", "writer", "read")
        await refused(403, "needs write access", writer, csrf=csrf)
        repo.github.set_role("acme/kernels", "writer", "write")
        assert await audited() == []

        own = {"Origin": home, "Sec-Fetch-Site": "same-origin"}
        assert await post(writer, CANCEL, own, csrf=csrf) == (303, f"{home}/runs/1")
        await pr.check("cancelled", says="Cancelled by writer")

        controls.revoke_authorizations(repo.github)
        await refused(401, "ended your sign-in", writer, csrf=csrf)
    assert await audited() == [("writer", "page", "cancel-run")]
