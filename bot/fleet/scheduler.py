"""Decides which jobs start now, and where. It is pure, so a simulation can drive it.

The plan covers the whole fleet, and each runner takes only its own part of it. Jobs are visited in
the order of the queue. One that fits goes to the fullest host that has room. One that does not fit
reserves the host that will have room first, and a later job may start there only if it is expected
to be over by then, or leaves enough for the reservation. Emptying a host wastes GPU time, so each
shape reserves one host at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from bot.fleet.hosts import Host, Tenant, suits
from bot.fleet.links import all_linked, pick
from bot.policy.shapes import Avoid, Priority, Shape
from bot.policy.turns import GUESSED_SECONDS

FRONT = 32
"""How many jobs of each shape the scheduler needs to see."""


@dataclass(frozen=True)
class Waiting:
    id: str
    shape: Shape
    turn: float
    priority: Priority = Priority.NORMAL
    expected_seconds: float | None = None
    avoid: Avoid | None = None


@dataclass(frozen=True)
class Placement:
    job: Waiting
    host: str
    gpus: tuple[str, ...]


def plan(hosts: Sequence[Host], queue: Sequence[Waiting], now: float) -> list[Placement]:
    rooms = [_Room(host, now) for host in hosts]

    @cache
    def suitable(shape: Shape) -> list[_Room]:
        return [room for room in rooms if suits(room.host, shape)]

    placements, reserved_for = [], set()
    for job in sorted(queue, key=lambda job: (job.priority, job.turn)):
        options, shunned = _options(job, suitable(job.shape), now)
        if fitting := [room for room in options if room.admits(job, shunned)]:
            placements.append(_start_in_best(job, fitting, shunned))
        elif job.shape not in reserved_for and (
            unreserved := [room for room in options if room.reservation is None]
        ):
            reserved_for.add(job.shape)
            min(unreserved, key=lambda room: room.opening(job.shape).at).reserve(job.shape)
    return placements


def still_fits(placement: Placement, host: Host, now: float) -> bool:
    """Whether the host, as it is now, has room for what an earlier plan gave it."""
    room, job = _Room(host, now), placement.job
    is_free = set(placement.gpus) <= set(room.free)
    return is_free and suits(host, job.shape) and room.admits(job, None)


@dataclass
class _Opening:
    """When a host will have room for a job, and what it will have left over."""

    at: float
    spare_gpus: int
    spare_slots: int


class _Room:
    """What is left of a host as the plan fills it."""

    def __init__(self, host: Host, now: float) -> None:
        self.host, self.now = host, now
        self.tenants = list(host.tenants)
        taken = {gpu for tenant in host.tenants for gpu in tenant.gpus}
        self.free = [gpu for gpu in host.usable if gpu not in taken]
        self.slots = host.offer.slots - sum(map(host.slots_for, host.tenants))
        self.reservation: _Opening | None = None
        self._openings: dict[Shape, _Opening] = {}

    def admits(self, job: Waiting, shunned: Avoid | None) -> bool:
        host, reserved = self.host, self.reservation
        gpus, slots = host.gpus_for(job.shape), host.slots_for(job.shape)
        if not host.listening or slots > self.slots or gpus > len(self.without(shunned, self.free)):
            return False
        if reserved is None or self._is_over_by(job, reserved.at):
            return True
        return gpus <= reserved.spare_gpus and slots <= reserved.spare_slots

    def without(self, shunned: Avoid | None, gpus: list[str]) -> list[str]:
        if shunned is None or shunned.host != self.host.name:
            return gpus
        return [gpu for gpu in gpus if gpu not in shunned.gpus]

    def gpus_for(self, job: Waiting, shunned: Avoid | None) -> tuple[str, ...]:
        free = self.without(shunned, self.free)
        return pick(free, self.host.gpus_for(job.shape), self.host.offer.links)

    def start(self, job: Waiting, gpus: tuple[str, ...]) -> Placement:
        slots = self.host.slots_for(job.shape)
        self.tenants.append(Tenant(gpus, self.now, job.expected_seconds, job.shape.exclusive))
        self.free = [gpu for gpu in self.free if gpu not in gpus]
        self.slots -= slots
        self._openings.clear()
        if self.reservation and not self._is_over_by(job, self.reservation.at):
            self.reservation.spare_gpus -= len(gpus)
            self.reservation.spare_slots -= slots
        return Placement(job, self.host.name, gpus)

    def reserve(self, shape: Shape) -> None:
        self.reservation = self.opening(shape)

    def opening(self, shape: Shape) -> _Opening:
        if shape not in self._openings:
            self._openings[shape] = self._first_opening(shape)
        return self._openings[shape]

    def _first_opening(self, shape: Shape) -> _Opening:
        host = self.host
        gpus, slots = len(self.free) - host.gpus_for(shape), self.slots - host.slots_for(shape)
        opening = _Opening(self.now, gpus, slots)
        for tenant in sorted(self.tenants, key=self._end_of):
            if opening.spare_gpus >= 0 and opening.spare_slots >= 0:
                break
            opening.at = self._end_of(tenant)
            opening.spare_gpus += sum(gpu not in host.unusable for gpu in tenant.gpus)
            opening.spare_slots += host.slots_for(tenant)
        return opening

    def _end_of(self, tenant: Tenant) -> float:
        """One that is overdue may end any moment, so nothing is squeezed in beside it."""
        return max(self.now, tenant.started_at + (tenant.expected_seconds or GUESSED_SECONDS))

    def _is_over_by(self, job: Waiting, time: float) -> bool:
        return job.expected_seconds is not None and self.now + job.expected_seconds <= time


def _options(job: Waiting, rooms: list[_Room], now: float) -> tuple[list[_Room], Avoid | None]:
    """For a while a retry holds out for another machine, or at least for other GPUs."""
    avoid = job.avoid
    if avoid is None or now > avoid.until:
        return rooms, None
    if avoid.whole_host and (others := [room for room in rooms if room.host.name != avoid.host]):
        return others, None
    with_other_gpus = [
        room
        for room in rooms
        if len(room.without(avoid, room.host.usable)) >= room.host.gpus_for(job.shape)
    ]
    return (with_other_gpus, avoid) if with_other_gpus else (rooms, None)


def _start_in_best(job: Waiting, fitting: list[_Room], shunned: Avoid | None) -> Placement:
    """The fullest host whose GPUs are linked, else the fullest: whole hosts stay whole."""
    fitting.sort(key=lambda room: (len(room.free), len(room.host.usable), -room.slots))
    linked = (
        room for room in fitting if all_linked(room.gpus_for(job, shunned), room.host.offer.links)
    )
    best = next(linked, fitting[0])
    return best.start(job, best.gpus_for(job, shunned))
