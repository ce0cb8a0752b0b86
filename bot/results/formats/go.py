"""The text that `go test -bench` prints."""

import re
from collections.abc import Iterator
from dataclasses import replace

from bot.results.model import Direction
from bot.results.records import FormatError, Reading, Record, is_number

_NAME = r"Benchmark(?![a-z])\S*"
_MARK = re.compile(rf"^({_NAME}[ \t]+\d+[ \t]+[\d.]+ \S+/\S|goos: \w+\s*$|--- FAIL: {_NAME})", re.M)
_START = re.compile(rf"({_NAME})(?= *\t| +\d+(?: |$))")
_FIGURES = re.compile(r"\s*\d+\s+[\d.]+ \S+/\S")
_OUTCOME = re.compile(rf"--- (FAIL|SKIP): ({_NAME})")
_END = re.compile(r"(PASS|FAIL)\s*$|(ok|FAIL)\s+(\S+)\s+(?:[\d.]+s|[(\[])")
_LOGGED = re.compile(r"\s+\S+\.go:\d+: (.*)")
_PROCESSORS = re.compile(r"-\d+$|$")
_BETTER = re.compile(r"^Unit (\S+) .*\bbetter=(lower|higher)\b", re.M)
_USUAL_UNITS = ("ns/op", "B/op", "allocs/op", "MB/s")


def recognises(text: str) -> bool:
    return bool(_MARK.search(text))


def read(text: str) -> list[Record]:
    better: dict[str, Direction] = {"B/op": "lower", "allocs/op": "lower"}
    better |= dict(_BETTER.findall(text))
    found = list(_records(text.splitlines(), better))
    # Go reports the parents of a benchmark that failed as failed too.
    parents = {(each.fields["pkg"], each.case.rpartition("/")[0]) for each in found if each.error}
    found = [each for each in found if (each.fields["pkg"], each.case) not in parents]
    # `-8` is the number of processors. It belongs in the name only where `-cpu` varied it.
    measured = (each.case for each in found if not each.error and each.skip is None)
    suffixes = {suffix[0] for name in measured if (suffix := _PROCESSORS.search(name))}
    shared = suffixes.pop() if len(suffixes) == 1 else ""
    return [
        replace(each, case=name, settings={"pkg": each.fields["pkg"], "name": name + shared})
        for each in found
        for name in [each.case.removesuffix(shared)]
    ]


def _records(lines: list[str], better: dict[str, Direction]) -> Iterator[Record]:
    package, running, is_open, has_failure = "", "", False, False
    # What a benchmark logged follows its outcome. With `-v`, which announces each, it precedes it.
    log_offset = -2 if any(re.fullmatch(_NAME, line) for line in lines) else 0

    def record(name: str, readings: list[Reading] | None = None, **more: str) -> Record:
        readings = readings or [Reading("ns/op", None, "ns/op")]
        fields = {"name": name, "pkg": package}
        return Record(name, readings, fields, more.get("error"), more.get("skip"), line=number)

    for number, line in enumerate(lines, 1):
        start, end = _START.match(line), _END.match(line)
        if outcome := _OUTCOME.search(line):
            logged = _LOGGED.match("".join(lines[number + log_offset : number + log_offset + 1]))
            said = logged[1].strip() if logged else ""
            has_failure |= outcome[1] == "FAIL"
            if outcome[1] == "FAIL":
                yield record(outcome[2], error=f"it failed: {said}" if said else "it failed")
            else:
                yield record(outcome[2], skip=said)
            running = ""
            continue
        if running and (start or end) and not (start and start[1] == running):
            has_failure = True
            yield record(running, error="it stopped without a result")
            running = ""
        if start:
            running, line = start[1], line[start.end() :]
        # What a benchmark prints comes between its name and its figures.
        if running and (_FIGURES.match(line) or (start and _is_result(line))):
            yield record(running, _readings(line.split()[1:], number, better))
            running = ""
        elif line.startswith(("goos: ", "pkg: ")):
            package = line[5:].strip() if line.startswith("pkg") else ""
            is_open |= line.startswith("goos")
        elif end:
            if end[2] == "FAIL" and not has_failure:
                yield record(end[3], error="the package failed to build or to run")
            is_open, has_failure = False, has_failure and not end[2]
    if running or is_open:
        raise FormatError("the log is truncated: it ends before `PASS`, `ok` or `FAIL`")


def _is_result(line: str) -> bool:
    words = line.split()
    return len(words) > 1 and words[0].isdigit() and is_number(words[1])


def _readings(words: list[str], line: int, better: dict[str, Direction]) -> list[Reading]:
    is_cut = any(unit != words[-1] and unit.startswith(words[-1]) for unit in _USUAL_UNITS)
    if len(words) % 2 or (is_cut and "/" in words[-1]) or not all(map(is_number, words[::2])):
        raise FormatError(f"line {line}: the row is truncated, or other output broke into it")
    # Two decimals round a slow benchmark's MB/s to zero.
    return [
        Reading(unit, value, unit, (value, unit) != ("0.00", "MB/s"), better.get(unit))
        for value, unit in zip(words[::2], words[1::2], strict=True)
    ]
