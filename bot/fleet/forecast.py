"""Where each queued job stands, and when it is likely to start. Pure."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from bot.fleet.hosts import Host, suits, why_none_suits
from bot.fleet.scheduler import Waiting
from bot.policy.shapes import Shape

ESTIMATED_PLACES = 500
EXACT_PLACES = 5
PLACE_STEPS = (10, 20, 50, 100, 200, 500, 1000)
WAIT_STEPS = {2: "2 minutes", 5: "5 minutes", 15: "15 minutes", 30: "30 minutes", 60: "an hour"}
WAIT_STEPS |= {60 * hours: f"{hours} hours" for hours in (2, 4, 8)}


@dataclass(frozen=True)
class Outlook:
    place: int | None = None
    """Among the jobs that want the same machines."""
    wait_seconds: float | None = None
    obstacle: str | None = None

    @property
    def words(self) -> str:
        """Coarse, because each change of wording is a request to GitHub."""
        if self.place is None:
            return self.obstacle or ""
        if self.wait_seconds is None:
            return f"It is {_place_words(self.place)}."
        return f"It is {_place_words(self.place)}, and {_wait_words(self.wait_seconds / 60)}."


def forecast(hosts: Sequence[Host], queue: Sequence[Waiting], now: float) -> dict[str, Outlook]:
    """Plays the queue, which is in order, through once. It does not foresee gaps being filled."""
    calendars = {host.name: _Calendar(host, now) for host in hosts}
    shapes = {job.shape for job in queue}
    takers = {shape: {host.name for host in hosts if suits(host, shape)} for shape in shapes}
    rivals = {one: [other for other in shapes if takers[one] & takers[other]] for one in shapes}
    obstacles = {shape: why_none_suits(hosts, shape) for shape in shapes if not takers[shape]}
    ahead: Counter[Shape] = Counter()
    outlooks = {}
    for job in queue:
        if job.shape in obstacles:
            outlooks[job.id] = Outlook(obstacle=obstacles[job.shape])
            continue
        place, start = 1 + sum(ahead[rival] for rival in rivals[job.shape]), math.inf
        ahead[job.shape] += 1
        if place <= ESTIMATED_PLACES:
            start, first = min((calendars[n].opening(job.shape), n) for n in takers[job.shape])
            calendars[first].book(job, start)
        outlooks[job.id] = Outlook(place, start - now if start < math.inf else None)
    return outlooks


class _Calendar:
    """When each GPU and each slot of a host comes free, soonest first. Infinity means unknown."""

    def __init__(self, host: Host, now: float) -> None:
        self.host, self.now = host, now
        gpus, slots = dict.fromkeys(host.usable, now), [now] * host.offer.slots
        for tenant in host.tenants:
            end = max(now, tenant.started_at + (tenant.expected_seconds or math.inf))
            gpus |= {gpu: end for gpu in tenant.gpus if gpu in gpus}
            slots = _booked(slots, host.slots_for(tenant), end)
        self.gpus, self.slots = sorted(gpus.values()), slots

    def opening(self, shape: Shape) -> float:
        gpus, slots = self.host.gpus_for(shape), self.host.slots_for(shape)
        return max(self.gpus[:gpus] + self.slots[:slots], default=self.now)

    def book(self, job: Waiting, start: float) -> None:
        end = start + (job.expected_seconds or math.inf)
        self.gpus = _booked(self.gpus, self.host.gpus_for(job.shape), end)
        self.slots = _booked(self.slots, self.host.slots_for(job.shape), end)


def _booked(free_at: list[float], count: int, end: float) -> list[float]:
    return sorted(free_at[count:] + [end] * count)


def _place_words(place: int) -> str:
    if place <= EXACT_PLACES:
        return "next in the queue" if place == 1 else f"number {place} in the queue"
    step = next((step for step in PLACE_STEPS if place <= step), None)
    if step is None:
        return f"behind {PLACE_STEPS[-1]:,} jobs or more in the queue"
    return f"among the first {step:,} in the queue"


def _wait_words(minutes: float) -> str:
    for step, words in WAIT_STEPS.items():
        if minutes <= step:
            return f"should start within {words}"
    return f"may wait more than {WAIT_STEPS[max(WAIT_STEPS)]}"
