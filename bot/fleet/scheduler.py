"""The scheduler: it decides which jobs start now, and where. It is pure.

The plan covers the whole fleet, and each runner takes only its own part of it. Jobs are visited in
the order of the queue. One that fits goes to the fullest host that has room. One that does not fit
reserves the host that will have room first, and a later job may start there only if it is expected
to be over by then, or leaves enough for the reservation. Emptying a host wastes GPU time, so each
resource request reserves one host at a time.

The jobs that have to wait are prepared by the hosts that they are likely to get. That binds
nobody: where a job starts never depends on who has prepared it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice

from bot.fleet.fair_share import GUESSED_SECONDS
from bot.fleet.hosts import Allocation, Host, suits
from bot.fleet.topology import all_linked, pick
from bot.model.resources import AntiAffinity, Priority, ResourceRequest

FRONT = 32
"""How many jobs of each resource request the scheduler needs to see."""
PREPARING_HOSTS = 4
"""How many hosts prepare one job, since nobody knows which of them will have room first."""


@dataclass(frozen=True)
class QueuedJob:
    id: str
    resources: ResourceRequest
    virtual_time: float
    priority: Priority = Priority.NORMAL
    expected_seconds: float | None = None
    anti_affinity: AntiAffinity | None = None


@dataclass(frozen=True)
class Placement:
    """A job, and the host and GPUs on which it is to start."""

    job: QueuedJob
    host: str
    gpus: tuple[str, ...]


def plan(hosts: Sequence[Host], queue: Sequence[QueuedJob], now: float) -> list[Placement]:
    capacities = [_HostCapacity(host, now) for host in hosts]

    @cache
    def suitable(resources: ResourceRequest) -> list[_HostCapacity]:
        return [capacity for capacity in capacities if suits(capacity.host, resources)]

    placements, reserved_for = [], set()
    for job in _in_order(queue):
        options, avoided = _options(job, suitable(job.resources), now)
        if fitting := [capacity for capacity in options if capacity.admits(job, avoided)]:
            placements.append(_start_in_best(job, fitting, avoided))
        elif job.resources not in reserved_for and (
            unreserved := [capacity for capacity in options if capacity.reservation is None]
        ):
            reserved_for.add(job.resources)
            min(unreserved, key=lambda capacity: capacity.earliest(job.resources).at).reserve(
                job.resources
            )
    return placements


def plan_preparations(
    hosts: Sequence[Host], queue: Sequence[QueuedJob], placed: Sequence[Placement], now: float
) -> dict[str, list[str]]:
    """The jobs that each host is to prepare. A host keeps what it has, while that is still next."""
    capacities = [_HostCapacity(host, now) for host in hosts]
    room = {capacity: capacity.host.offer.prepares for capacity in capacities}
    preparing = defaultdict(list)
    for capacity in capacities:
        for job_id in capacity.host.preparing:
            preparing[job_id].append(capacity)

    @cache
    def soonest_first(resources: ResourceRequest) -> list[_HostCapacity]:
        suitable = (capacity for capacity in capacities if suits(capacity.host, resources))
        return sorted(suitable, key=lambda capacity: capacity.earliest(resources).at)

    starting = {(placement.job.id, placement.host) for placement in placed}
    chosen = {
        host.name: [job for job in host.preparing if (job, host.name) in starting] for host in hosts
    }
    not_waiting = {job for job, _ in starting}
    for job in _in_order(queue):
        # Only GitHub's program knows what an Actions job needs, and it may not be admitted.
        if job.id in not_waiting or job.resources.for_actions:
            continue
        options, _ = _options(job, soonest_first(job.resources), now)
        begun = [each for each in preparing[job.id] if room[each] and each in options]
        others = (each for each in options if room[each] and not each.quiet and each not in begun)
        for capacity in islice(chain(begun, others), PREPARING_HOSTS):
            chosen[capacity.host.name].append(job.id)
            room[capacity] -= 1
    return chosen


def _in_order(queue: Sequence[QueuedJob]) -> list[QueuedJob]:
    return sorted(queue, key=lambda job: (job.priority, job.virtual_time))


def still_fits(placement: Placement, host: Host, now: float) -> bool:
    """Whether the host, as it is now, has room for what an earlier plan gave it."""
    capacity, job = _HostCapacity(host, now), placement.job
    is_free = set(placement.gpus) <= set(capacity.free)
    return is_free and suits(host, job.resources) and capacity.admits(job, None)


@dataclass
class _Reservation:
    """When a host will have room for a job, and what it will have left over."""

    at: float
    spare_gpus: int
    spare_slots: int


class _HostCapacity:
    """What is left of a host as the plan fills it."""

    def __init__(self, host: Host, now: float) -> None:
        self.host, self.now = host, now
        self.allocations = list(host.allocations)
        taken = {gpu for allocation in host.allocations for gpu in allocation.gpus}
        self.free = [gpu for gpu in host.usable if gpu not in taken]
        self.slots = host.offer.slots - sum(map(host.slots_for, host.allocations))
        self.quiet = [allocation for allocation in host.allocations if allocation.quiet]
        self.reservation: _Reservation | None = None
        self._reservations: dict[ResourceRequest, _Reservation] = {}

    def admits(self, job: QueuedJob, avoided: AntiAffinity | None) -> bool:
        host, reserved = self.host, self.reservation
        gpus, slots = host.gpus_for(job.resources), host.slots_for(job.resources)
        if not host.listening or slots > self.slots or gpus > len(self.without(avoided, self.free)):
            return False
        if job.resources.quiet and host.uploading:
            return False
        if reserved is None or self._is_over_by(job, reserved.at):
            return True
        return gpus <= reserved.spare_gpus and slots <= reserved.spare_slots

    def without(self, avoided: AntiAffinity | None, gpus: list[str]) -> list[str]:
        if avoided is None or avoided.host != self.host.name:
            return gpus
        return [gpu for gpu in gpus if gpu not in avoided.gpus]

    def gpus_for(self, job: QueuedJob, avoided: AntiAffinity | None) -> tuple[str, ...]:
        free = self.without(avoided, self.free)
        return pick(free, self.host.gpus_for(job.resources), self.host.offer.links)

    def start(self, job: QueuedJob, gpus: tuple[str, ...]) -> Placement:
        slots = self.host.slots_for(job.resources)
        self.allocations.append(
            Allocation(gpus, self.now, job.expected_seconds, job.resources.exclusive)
        )
        self.free = [gpu for gpu in self.free if gpu not in gpus]
        self.slots -= slots
        self._reservations.clear()
        if self.reservation and not self._is_over_by(job, self.reservation.at):
            self.reservation.spare_gpus -= len(gpus)
            self.reservation.spare_slots -= slots
        return Placement(job, self.host.name, gpus)

    def reserve(self, resources: ResourceRequest) -> None:
        self.reservation = self.earliest(resources)

    def earliest(self, resources: ResourceRequest) -> _Reservation:
        if resources not in self._reservations:
            self._reservations[resources] = self._earliest_reservation(resources)
        return self._reservations[resources]

    def _earliest_reservation(self, resources: ResourceRequest) -> _Reservation:
        host = self.host
        gpus, slots = (
            len(self.free) - host.gpus_for(resources),
            self.slots - host.slots_for(resources),
        )
        found = _Reservation(self.now, gpus, slots)
        for allocation in sorted(self.allocations, key=self._end_of):
            if found.spare_gpus >= 0 and found.spare_slots >= 0:
                break
            found.at = self._end_of(allocation)
            found.spare_gpus += sum(gpu not in host.unusable for gpu in allocation.gpus)
            found.spare_slots += host.slots_for(allocation)
        if resources.quiet and host.uploading:
            if self.quiet:  # The uploads wait for these.
                found.at = max(found.at, *map(self._end_of, self.quiet))
            elif found.at <= self.now:  # Or new jobs could keep the host uploading for ever.
                found.spare_gpus = found.spare_slots = 0
        return found

    def _end_of(self, allocation: Allocation) -> float:
        """One that is overdue may end any moment, so nothing is squeezed in beside it."""
        return max(
            self.now, allocation.started_at + (allocation.expected_seconds or GUESSED_SECONDS)
        )

    def _is_over_by(self, job: QueuedJob, time: float) -> bool:
        return job.expected_seconds is not None and self.now + job.expected_seconds <= time


def _options(
    job: QueuedJob, capacities: list[_HostCapacity], now: float
) -> tuple[list[_HostCapacity], AntiAffinity | None]:
    """For a while a retry holds out for another machine, or at least for other GPUs."""
    anti_affinity = job.anti_affinity
    if anti_affinity is None or now > anti_affinity.until:
        return capacities, None
    if anti_affinity.whole_host and (
        others := [capacity for capacity in capacities if capacity.host.name != anti_affinity.host]
    ):
        return others, None
    with_other_gpus = [
        capacity
        for capacity in capacities
        if len(capacity.without(anti_affinity, capacity.host.usable))
        >= capacity.host.gpus_for(job.resources)
    ]
    return (with_other_gpus, anti_affinity) if with_other_gpus else (capacities, None)


def _start_in_best(
    job: QueuedJob, fitting: list[_HostCapacity], avoided: AntiAffinity | None
) -> Placement:
    """The fullest host whose GPUs are linked, else the fullest: whole hosts stay whole.

    A cluster comes last, since the job may have to wait there.
    """
    fitting = [each for each in fitting if not each.host.offer.cluster] or fitting
    fitting.sort(
        key=lambda capacity: (len(capacity.free), len(capacity.host.usable), -capacity.slots)
    )
    linked = (
        capacity
        for capacity in fitting
        if all_linked(capacity.gpus_for(job, avoided), capacity.host.offer.links)
    )
    best = next(linked, fitting[0])
    return best.start(job, best.gpus_for(job, avoided))
