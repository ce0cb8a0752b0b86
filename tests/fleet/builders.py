"""Hosts and queued jobs for the pure tests. The time is 0."""

from itertools import count

from benchmarks.fleet_simulation import offer_of
from bot.fleet.hosts import Host, Tenant
from bot.fleet.scheduler import Waiting
from bot.policy.shapes import Priority, Shape

_turns = count()


def host(name, gpus=8, busy=(), *, unusable=None, absence=None, listening=True, **offered):
    """`busy` has the GPUs and the expected seconds of each running job."""
    offer, tenants = offer_of(gpus).model_copy(update=offered), []
    free = (gpu.id for gpu in offer.gpus)
    for taken, seconds in busy:
        tenants.append(Tenant(tuple(next(free) for _ in range(taken)), 0, seconds))
    return Host(name, offer, ("acme/*",), tenants, unusable or {}, absence, listening)


def waiting(name, gpus, seconds=600, *, priority=Priority.NORMAL, avoid=None, **shape):
    """Its turn comes after that of the one before."""
    shape = Shape(**{"repository": "acme/kernels", "gpus": gpus} | shape)
    return Waiting(name, shape, next(_turns), priority, seconds, avoid)
