"""Shows the fleet, and takes runners, GPUs and repositories out of service and back."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from bot.fleet import views
from bot.model.gpu_records import GpuRecord, Quarantine
from bot.operations.base import (
    NotFoundError,
    OperationError,
    Operator,
    Server,
    audit,
    chosen_repositories,
    find_repository,
)
from bot.operations.endpoints import operation
from bot.store.database import Transaction
from bot.store.queries.api_tokens import Role
from bot.store.queries.runners import RunnerRecord

NO_REASON = "no reason given"
DAY_SECONDS = 86_400


@operation("GET /fleet", Role.READ)
async def show_fleet(server: Server, by: Operator) -> views.FleetView:
    """Each runner and GPU, and the paused repositories."""
    whole = await views.fleet_view(server.store, server.clock())
    if not by.is_limited:
        return whole
    async with server.store.transaction() as tx:
        return whole.part_of(await chosen_repositories(tx, by))


@operation("GET /queue", Role.READ)
async def show_queue(server: Server, by: Operator) -> list[views.QueueRow]:
    """The queued jobs, in order."""
    rows = await views.queue_view(server.store, server.clock())
    return [row for row in rows if by.reaches(row.repository)]


@operation("GET /usage", Role.READ)
async def show_usage(
    server: Server,
    by: Operator,
    days: Annotated[float, Field(ge=0, le=36_500)] = 7,
    repo: str | None = None,
) -> views.UsageView:
    """GPU-hours by pull request, author and job."""
    async with server.store.transaction() as tx:
        only = list(await chosen_repositories(tx, by, repo)) if repo or by.is_limited else None
    now = server.clock()
    return await views.usage_view(server.store, now - days * DAY_SECONDS, now, only)


@operation("POST /runners/{runner}/drain", Role.OPERATE, whole_server=True)
async def drain_runner(server: Server, by: Operator, runner: str, reason: str = "") -> int:
    """Gives a runner no new jobs. Returns how many it is still running."""
    async with server.store.transaction() as tx:
        await _lock_runner(tx, runner)
        await tx.runners.change(runner, drained=reason or NO_REASON)
        await audit(tx, by, "drain", f"runner {runner}", reason)
        return len(await tx.leases.active_attempts(runner))


@operation("POST /runners/{runner}/quarantine", Role.OPERATE, whole_server=True)
async def quarantine_gpus(
    server: Server, by: Operator, runner: str, gpus: Sequence[str] = (), reason: str = ""
) -> list[str]:
    """Takes these GPUs out of service, or all if none is named. Returns their ids."""
    async with server.store.transaction() as tx:
        found = await _lock_runner(tx, runner)
        if not (ids := _gpu_ids(found, gpus)):
            raise OperationError(f"{runner} has reported no GPUs. Drain it instead.")
        record = GpuRecord(quarantine=Quarantine(by="operator", reason=reason or NO_REASON))
        await tx.runners.change(runner, records=found.records | dict.fromkeys(ids, record))
        await audit(tx, by, " ".join(["quarantine", *ids]), f"runner {runner}", reason)
    return ids


@operation("POST /runners/{runner}/restore", Role.OPERATE, whole_server=True)
async def restore_runner(
    server: Server, by: Operator, runner: str, gpus: Sequence[str] = ()
) -> None:
    """Puts these GPUs back in service, or if none is named, all of them and the runner itself."""
    async with server.store.transaction() as tx:
        found = await _lock_runner(tx, runner)
        cleared = dict.fromkeys(_gpu_ids(found, gpus), GpuRecord(cleared_at=server.clock()))
        await tx.runners.change(runner, records=found.records | cleared)
        if not gpus:
            await tx.runners.change(
                runner, drained=None, declines=0, backoff_until=0, avoided_nodes={}
            )
        await audit(tx, by, " ".join(["restore", *(cleared if gpus else ())]), f"runner {runner}")


@operation("POST /pauses", Role.OPERATE)
async def pause_repository(server: Server, by: Operator, repo: str, reason: str = "") -> str:
    """Starts no more jobs of a repository. Returns its name as GitHub writes it."""
    async with server.store.transaction() as tx:
        found = await find_repository(tx, by, repo)
        await tx.pauses.set(found.id, reason or NO_REASON, server.clock())
        await audit(tx, by, "pause", f"repository {found.full_name}", reason, found.id)
    return found.full_name


@operation("DELETE /pauses", Role.OPERATE)
async def resume_repository(server: Server, by: Operator, repo: str) -> str:
    """Ends a repository's pause. Returns its name as GitHub writes it."""
    async with server.store.transaction() as tx:
        found = await find_repository(tx, by, repo)
        if (await tx.pauses.of(found.id)).reason is not None:
            await tx.pauses.set(found.id, None, server.clock())
            await audit(tx, by, "resume", f"repository {found.full_name}", repo=found.id)
    return found.full_name


async def _lock_runner(tx: Transaction, name: str) -> RunnerRecord:
    if name not in await tx.runners.names():
        raise NotFoundError(f"No runner is called {name}. `flopgate fleet list` names them.")
    return await tx.runners.lock(name)


def _gpu_ids(runner: RunnerRecord, wanted: Sequence[str]) -> list[str]:
    """A GPU is named by its id or its index."""
    gpus = runner.offer.gpus if runner.offer else []
    ids = {str(gpu.index): gpu.id for gpu in gpus if gpu.index is not None}
    ids |= {gpu.id: gpu.id for gpu in gpus}
    if unknown := [name for name in wanted if name not in ids]:
        has = ", ".join(gpu.id for gpu in gpus) or "none"
        raise NotFoundError(f"{runner.name} has no GPU {unknown[0]}. It has: {has}.")
    return [ids[name] for name in wanted] or [gpu.id for gpu in gpus]
