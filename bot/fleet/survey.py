"""Reads the fleet and the queue from the store, in the scheduler's terms."""

from collections import defaultdict
from collections.abc import Sequence

from bot.fleet.hosts import Host, Tenant
from bot.fleet.scheduler import FRONT, Waiting
from bot.policy.shapes import Shape
from bot.store.database import Transaction
from bot.store.leases import Occupant
from bot.store.queue import Ticket
from bot.store.runners import Machine

ONLINE_SECONDS = 60


async def all_hosts(tx: Transaction, now: float) -> list[Host]:
    occupants = defaultdict(list)
    for occupant in await tx.leases.occupants():
        occupants[occupant.runner].append(occupant)
    machines = [machine for machine in await tx.runners.all() if machine.offer]
    return [host_of(machine, occupants[machine.name], now) for machine in machines]


async def front_of_queue(tx: Transaction) -> list[Waiting]:
    shapes = await tx.queue.shapes()
    paused = await tx.pauses.reasons() if shapes else {}
    tickets = [
        ticket
        for shape_id, shape in shapes.items()
        if shape.repository not in paused
        for ticket in await tx.queue.front(shape_id, FRONT)
    ]
    tickets.sort(key=lambda ticket: ticket.place)
    return [waiting_of(ticket, shapes[ticket.shape_id]) for ticket in tickets]


def host_of(machine: Machine, occupants: Sequence[Occupant], now: float) -> Host:
    assert machine.offer
    return Host(
        machine.name,
        machine.offer,
        machine.repositories,
        tenants=[_tenant_of(occupant) for occupant in occupants],
        unusable=unusable_gpus(machine),
        absence=_absence(machine, now),
        listening=machine.resting_until <= now < machine.listening_until,
    )


def waiting_of(ticket: Ticket, shape: Shape) -> Waiting:
    return Waiting(
        ticket.id, shape, ticket.turn, ticket.priority, ticket.expected_seconds, ticket.avoid
    )


def is_online(machine: Machine, now: float) -> bool:
    return machine.seen_at is not None and machine.seen_at > now - ONLINE_SECONDS


def unusable_gpus(machine: Machine) -> dict[str, str]:
    why = {
        gpu.id: _in_words(gpu.state, gpu.detail)
        for gpu in machine.health.gpus
        if gpu.state != "ready"
    }
    for gpu_id, record in machine.records.items():
        if record.bench:
            why[gpu_id] = _in_words("out of service", record.bench.reason)
    offered = machine.offer.gpus if machine.offer else []
    return {gpu.id: why[gpu.id] for gpu in offered if gpu.id in why}


def _absence(machine: Machine, now: float) -> str | None:
    if not is_online(machine, now):
        return "is offline"
    if machine.drained is not None:
        return _in_words("is drained", machine.drained)
    if problem := machine.health.problem:
        return _in_words("takes no jobs", problem)
    return None


def _in_words(state: str, detail: str) -> str:
    return f"{state} ({detail.rstrip('.')})" if detail else state


def _tenant_of(occupant: Occupant) -> Tenant:
    gpus = tuple(gpu.id for gpu in occupant.gpus)
    return Tenant(gpus, occupant.started_at, occupant.expected_seconds, occupant.shape.exclusive)
