"""Reads JUnit XML in its many dialects. Header totals are not trusted; elements are counted."""

import codecs
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree
from pydantic import BaseModel, ConfigDict

from bot.results.model import ResultsError
from bot.results.records import COLOUR_CODE, Mask, UniqueNames, shortened

MAX_JUNIT_BYTES = 64 * 2**20
MAX_REPORTED_TESTS = 200
MAX_MESSAGE_LENGTH = 1000

CaseOutcome = Literal["failed", "flaky", "passed", "skipped"]
_WORST_FIRST: tuple[CaseOutcome, ...] = ("failed", "flaky", "passed", "skipped")
_FILE_AND_LINE = re.compile(r"^([\w./+-]+\.\w+):(\d{1,9})\b", re.MULTILINE)
_NAMED_SUITES = 5
_SECONDS = re.compile(r"(\d{1,9}(\.\d*)?|\.\d+)([eE][+-]?\d\d?)?", re.ASCII)
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding=["'](?!(?i:utf))([\w-]+)""")
# Colour codes and control characters: raw, as references, or as pytest spells them.
_NOT_XML = re.compile(
    rf"(?:\x1b|&#0*27;|&#x0*1[bB];|#x1B){COLOUR_CODE}|[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#0*(?:[0-8]|1[124-9]|2\d|3[01]);|&#x0*(?i:[0-8bcef]|1[\da-f]|fff[ef]);"
)
_PYTEST_NAME = re.compile(r"(^|::)test_[^:]*$")
_GENERIC_MESSAGE = re.compile(
    r"((test |assertion )?(failed|failure|error)|exited with (error )?code \d+)?\.?", re.I
)
_ERROR = re.compile(r"(?:error|exception|panic|fatal):", re.I)


class JunitCase(BaseModel):
    """One test of a report, with all its tries merged."""

    model_config = ConfigDict(frozen=True)

    name: str
    outcome: CaseOutcome
    message: str = ""
    path: str | None = None
    line: int | None = None
    attempts: int = 1
    """How often the file lists it: pytest writes a failed try as one more pass."""
    prefix_length: int = 0
    """How much of the name is a suite or a file, put there to tell it from another test."""

    @property
    def own_name(self) -> str:
        return self.name[self.prefix_length :]

    def may_be(self, other: "JunitCase") -> bool:
        """A name has a prefix only in a report that needed one."""
        if self.prefix_length and other.prefix_length:
            return self.name == other.name
        return self.own_name == other.own_name


class TestReport(BaseModel):
    """The summary of a job's JUnit reports. It only informs: the exit code decides the job."""

    __test__ = False  # pytest would go by its name.
    model_config = ConfigDict(frozen=True)

    counts: dict[CaseOutcome, int] = {}
    failed: list[JunitCase] = []
    flaky: list[JunitCase] = []
    problems: list[str] = []

    def clears(self, name: str) -> bool:
        """Whether tests ran, and this one is known not to be among their failures."""
        whole = len(self.failed) == self.counts.get("failed", 0) and not self.problems
        return self.ran > 0 and whole and all(case.name != name for case in self.failed)

    @property
    def ran(self) -> int:
        return sum(self.counts.values()) - self.counts.get("skipped", 0)


@dataclass(frozen=True)
class TimedCase:
    """One try of a test, with its time if the report has one."""

    names: tuple[str, ...]
    """Its class and name, then its file, its suites and the report's name, as they are written."""
    seconds: float | None
    failed: bool


@dataclass(frozen=True)
class _Listed:
    """A test, with its suites and its file."""

    case: JunitCase
    suites: tuple[str, ...]
    file: str


def report_tests(files: Mapping[str, bytes], mask: Mask = str) -> TestReport:
    """`mask` is applied to names and messages before they are shortened."""
    listed: list[_Listed] = []
    problems = [] if files else ["No JUnit report was written."]
    for name, data in files.items():
        try:
            listed += _read(data, name, mask)
        except ResultsError as error:
            problems.append(str(error))
    cases = _with_unique_names(listed)
    return TestReport(
        counts=Counter(case.outcome for case in cases),
        failed=[case for case in cases if case.outcome == "failed"][:MAX_REPORTED_TESTS],
        flaky=[case for case in cases if case.outcome == "flaky"][:MAX_REPORTED_TESTS],
        problems=problems[:20],
    )


def looks_like_xml(data: bytes) -> bool:
    return _decode(data[:1024]).startswith("<")


def read_tests(data: bytes, name: str) -> list[JunitCase]:
    """One case for each test of each suite, however often it was tried."""
    return _with_unique_names(_read(data, name, str))


def read_times(data: bytes, file: str) -> Iterator[TimedCase]:
    """One for each try of a test."""
    for element, suite, suites in _tests_in(_root(data, file, str)):
        name = "::".join(filter(None, [element.get("classname"), element.get("name")]))
        places = [element.get("file") or suite.get("file"), *reversed(suites), file]
        text = element.get("time", "").strip()  # Surefire writes 1,234.5, and some locales 1,5.
        time = _SECONDS.fullmatch(text.replace(",", "" if "." in text else "."))
        failed = _outcome(element)[0] == "failed"
        yield TimedCase((name, *filter(None, places)), float(time[0]) if time else None, failed)


def _root(data: bytes, file: str, mask: Mask) -> Element:
    if len(data) > MAX_JUNIT_BYTES:
        raise ResultsError(f"{file}: a JUnit report may have at most {MAX_JUNIT_BYTES:,} bytes")
    try:
        root: Element = ElementTree.fromstring(_NOT_XML.sub("", _decode(data)))
    except (ParseError, DefusedXmlException, ValueError) as error:
        raise ResultsError(f"{file}: this is not well-formed, plain XML ({error})") from error
    if root.tag not in ("testsuites", "testsuite", "testcase", "testrun"):
        tag = shortened(mask(root.tag), 50)
        raise ResultsError(f"{file}: this is no JUnit report; its root is <{tag}>")
    return root


def _read(data: bytes, file: str, mask: Mask) -> list[_Listed]:
    root = _root(data, file, mask)
    tries: dict[tuple[tuple[str, ...], str], list[JunitCase]] = defaultdict(list)
    names: dict[tuple[str, ...], UniqueNames] = defaultdict(UniqueNames)
    for element, suite, suites in _tests_in(root):
        whole = "::".join(filter(None, [element.get("classname"), element.get("name")]))
        name = names[suites].of(shortened(mask(whole), 500), (whole, element.get("file")))
        tries[suites, name].append(_case(name, element, suite, mask))
    return [
        _Listed(_merge_tries(cases, suites), tuple(shortened(mask(s), 100) for s in suites), file)
        for (suites, _), cases in tries.items()
    ]


def _decode(data: bytes) -> str:
    """A program's output is copied into these files, whatever bytes it holds."""
    encoding = "utf-8-sig"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif declared := _DECLARED_ENCODING.match(data):
        encoding = declared[1].decode()
    try:
        return data.decode(encoding, errors="replace").lstrip()
    except (LookupError, UnicodeError):
        return data.decode(errors="replace").lstrip()


def _tests_in(root: Element) -> Iterator[tuple[Element, Element, tuple[str, ...]]]:
    """Each test with its suite, and the names of the suites around it, outermost first."""
    pending: list[tuple[Element, Element, tuple[str, ...]]] = [(root, root, ())]
    while pending:
        element, parent, suites = pending.pop()
        if element.tag == "testcase":
            yield element, parent, suites
        elif element.tag == "testsuite":
            suites = (*suites, element.get("name", ""))[-_NAMED_SUITES:]
        pending += [(child, element, suites) for child in reversed(element)]


def _merge_tries(tries: list[JunitCase], suites: tuple[str, ...]) -> JunitCase:
    ran = [case for case in tries if case.outcome != "skipped"] or tries
    worst = min(ran, key=lambda case: _WORST_FIRST.index(case.outcome))
    outcome = worst.outcome
    # pytest-rerunfailures writes a failed try as a pass. Go and TestNG repeat tests that pass.
    by_pytest = "pytest" in suites or _PYTEST_NAME.search(worst.name)
    retried = outcome == "failed" or (outcome == "passed" and by_pytest and len(ran) > 1)
    if retried and ran[-1].outcome != "failed":
        outcome = "flaky"
    return worst.model_copy(update={"outcome": outcome, "attempts": len(tries)})


def _with_unique_names(listed: list[_Listed]) -> list[JunitCase]:
    """Tests of one name get their suite in front of it, or else their file."""
    namesakes = defaultdict(list)
    for each in listed:
        namesakes[each.case.name].append(each)
    cases = []
    for name, group in namesakes.items():
        places = ["/".join(each.suites) for each in group]
        if len(set(places)) < len(group):
            one_suite = len(set(places)) == 1
            places = [
                each.file if one_suite else f"{each.file}/{place}"
                for each, place in zip(group, places, strict=True)
            ]
        for each, place in zip(group, places, strict=True):
            renamed = {"name": f"{place}::{name}", "prefix_length": len(place) + 2}
            cases.append(each.case.model_copy(update=renamed) if group[1:] and place else each.case)
    return cases


def _case(name: str, element: Element, suite: Element, mask: Mask) -> JunitCase:
    outcome, cause = _outcome(element)
    if cause is None:
        return JunitCase(name=name, outcome=outcome)
    stated, detail = mask(cause.get("message", "").strip()), mask("".join(cause.itertext()).strip())
    if stated == "collection failure":  # pytest's; the cause is the traceback's last line.
        stated = detail.rpartition("\n")[2].removeprefix("E ").strip()
    message = shortened(stated, MAX_MESSAGE_LENGTH)
    if _GENERIC_MESSAGE.fullmatch(stated):
        # Bazel gives each test a suite of its own, which holds the log.
        is_alone = len(suite) <= 4 and len(suite.findall("testcase")) == 1
        log = detail or mask(_output(element) or (_output(suite) if is_alone else ""))
        message = _error_excerpt(log) or message
    places = [
        (cause.get("file"), cause.get("line")),
        *_FILE_AND_LINE.findall(f"{stated}\n{detail[:100_000]}"),
        (element.get("file"), element.get("line")),
    ]
    for path, line in places:
        inside = path and not path.startswith(("/", "..")) and "lib/python" not in path
        if path and inside and line and re.fullmatch(r"\d{1,9}", line):
            path = shortened(mask(path.removeprefix("./")), 500)
            return JunitCase(name=name, outcome=outcome, message=message, path=path, line=int(line))
    return JunitCase(name=name, outcome=outcome, message=message)


def _outcome(element: Element) -> tuple[CaseOutcome, Element | None]:
    """With the element that gives the cause, if it failed at some time."""
    children = {child.tag: child for child in reversed(element)}
    skipped = children.get("skipped")
    # ctest writes a test whose program was not built as skipped, though it fails the run.
    unbuilt = skipped is not None and skipped.get("message") == "Unable to find executable"
    for tag in ("failure", "error", *(["skipped"] if unbuilt else [])):
        if tag in children:
            return "failed", children[tag]
    for tag in ("flakyFailure", "flakyError"):
        if tag in children:
            return "flaky", children[tag]
    status = element.get("status", "")
    if status in ("fail", "failed", "error"):
        return "failed", Element("failure")
    ran = skipped is None and status not in ("notrun", "disabled", "skipped")
    return "passed" if ran else "skipped", None


def _output(element: Element) -> str:
    streams = [(element.findtext(tag) or "").strip() for tag in ("system-out", "system-err")]
    return "\n".join(filter(None, streams))


def _error_excerpt(log: str) -> str:
    """As much as fits, from shortly before the first error, or else the end."""
    room = MAX_MESSAGE_LENGTH - 2
    error = _ERROR.search(log)
    start = max(min(error.start() - room // 4 if error else len(log), len(log) - room), 0)
    end = start + room
    return f"{'…' if start else ''}{log[start:end]}{'…' if log[end:] else ''}"
