"""Which earlier runs tell a benchmark of its cases' noise. The figures here are made up."""

import pytest

from bot.fleet.leases import LeaseService
from bot.protocol import Gpu
from tests.service.pipelines import job, pipeline
from tests.support import world

pytestmark = [pytest.mark.usefixtures("shell_benchmarks"), pytest.mark.slow]

RUN = "'sh bench.sh > out.csv'"
JOBS = pipeline(
    job("bench", "true", gpus=1, benchmark=f"{{run: {RUN}, results: out.csv}}"),
    top="on: {pull_request: , push: {branches: [main]}}",
)
STEADY = {"bench.sh": "echo case,time_us; echo gemm,1000"}
ERRATIC = {"bench.sh": "echo case,time_us; echo gemm,$((1400 - FLOPGATE_ROUND * 200))"}


@pytest.fixture
def sent(monkeypatch):
    """The noise in each assignment."""
    found, claim = [], LeaseService.claim

    async def watched(self, runner):
        if assignment := await claim(self, runner):
            found.append([(each.case, round(each.noise, 3)) for each in assignment.noise])
        return assignment

    monkeypatch.setattr(LeaseService, "claim", watched)
    return found


@pytest.mark.long
async def test_only_the_default_branch_on_the_same_gpus_writes_it(idle_repo, sent, monkeypatch):
    repo = idle_repo
    await repo.start_runner(gpus=1)
    await repo.check(await repo.configure(JOBS, STEADY), "success", name="flopgate (push)")

    async def push(number):
        await repo.check(await repo.push({"a.py": str(number)}), "success", name="flopgate (push)")

    fork = await repo.open_pull_request(ERRATIC, by="outsider")
    own = await repo.open_pull_request(ERRATIC)
    await own.check("success")
    for number in range(3):
        if number:
            await fork.push({"b.py": str(number)})
        await fork.command(f"/ok-to-test {fork.sha}")
        await fork.check("success")
    for number in range(3):
        await push(number)
    assert len(sent) >= 7
    assert not any(sent[:-1])

    await fork.push({"b.py": "last"})
    await fork.command(f"/ok-to-test {fork.sha}")
    await fork.check("success")
    assert sent[-1] == [("gemm", 0.005)]

    await repo.stop_runner()
    monkeypatch.setattr(world, "discover", lambda _: [Gpu(id="other", name="Other GPU", index=0)])
    await repo.start_runner("second", gpus=1)
    await push(3)
    assert sent[-1] == []
