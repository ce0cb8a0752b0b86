"""Splits a list of tests into shards of equal time, and orders a shard's tests.

Times are whole milliseconds, so that every machine comes to the same split.
"""

import heapq
import json
from bisect import bisect_left, insort
from collections.abc import Collection, Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import accumulate

_CLOSE_ENOUGH = 1.002
_MOST_SWAPS = 200
_DEEPEST = 16

_Timed = tuple[int, str]
_NO_TEST = (0, "")


def key_of(test: str) -> str:
    """What stands for a test outside the runner. It is short, and shows no secret."""
    return sha256(test.encode()).hexdigest()[:12]


def expected_times(keys: Collection[str], times: Mapping[str, int]) -> list[int]:
    """A test without a time is taken for an average one."""
    known = [times[key] for key in keys if key in times]
    mean = sum(known) // len(known) if known else 0
    return [max(1, times.get(key, mean)) for key in keys]


def split(tests: Sequence[str], times: Mapping[str, int], count: int) -> list[list[str]]:
    """Each shard's tests, in the list's order, which has no say in who gets which."""
    timed = zip(expected_times([key_of(test) for test in tests], times), tests, strict=True)
    shards: list[list[_Timed]] = [[] for _ in range(count)]
    lightest = [(0, number) for number in range(count)]
    for each in sorted(timed, reverse=True):
        load, number = lightest[0]
        shards[number].append(each)
        heapq.heapreplace(lightest, (load + each[0], number))
    _even_out(shards)
    places = {test: place for place, test in enumerate(tests)}
    return [sorted((test for _, test in shard), key=places.__getitem__) for shard in shards]


def digest_of(shards: Sequence[Sequence[str]]) -> str:
    return sha256(json.dumps([sorted(shard) for shard in shards]).encode()).hexdigest()[:24]


def likely_failures_first(
    tests: Sequence[str], failed: Collection[str], changed: Collection[str]
) -> list[str]:
    """Those whose keys are in `failed`, then those in a changed file, then the rest."""
    failed, touched = set(failed), {part for path in changed for part in _parts_of(path)}

    def rank(test: str) -> int:
        file = test.partition("::")[0].removeprefix("./").rstrip("/")
        return 0 if key_of(test) in failed else 1 if file in touched else 2

    return sorted(tests, key=rank)


def _even_out(shards: list[list[_Timed]]) -> None:
    """Longest first can be a third off with few tests, so the longest shard swaps some away."""
    for shard in shards:
        shard.append(_NO_TEST)  # A swap with this is a move.
        shard.sort()
    loads = [sum(time for time, _ in shard) for shard in shards]
    for _ in range(_MOST_SWAPS):
        longest = loads.index(max(loads))
        if loads[longest] * len(loads) <= sum(loads) * _CLOSE_ENOUGH:
            break
        gain, other, given, taken = max(_swaps(shards, loads, longest))
        if gain <= 0:
            break
        for source, target, test in ((longest, other, given), (other, longest, taken)):
            if test != _NO_TEST:
                shards[source].remove(test)
                insort(shards[target], test)
                loads[source] -= test[0]
                loads[target] += test[0]
    for shard in shards:
        shard.remove(_NO_TEST)


def _swaps(
    shards: list[list[_Timed]], loads: list[int], longest: int
) -> Iterator[tuple[int, int, _Timed, _Timed]]:
    """What the longer of two shards would gain, the other shard, and the tests that change."""
    for other, shard in enumerate(shards):
        gap = loads[longest] - loads[other]
        for given in shards[longest]:
            near = bisect_left(shard, (given[0] - gap // 2, ""))
            for taken in shard[max(0, near - 1) : near + 1]:
                moved = given[0] - taken[0]
                yield min(moved, gap - moved), other, given, taken


def _parts_of(path: str) -> Iterator[str]:
    """What a list may call the file or a folder of it, from any working directory."""
    names = path.split("/")[-_DEEPEST:]
    for start in range(len(names)):
        yield from accumulate(names[start:], "{}/{}".format)
