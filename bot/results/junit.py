"""Reads JUnit XML in its many dialects. Header totals are not trusted; elements are counted."""

import codecs
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Literal
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree
from pydantic import BaseModel, ConfigDict

from bot.results.model import ResultsError

MAX_JUNIT_BYTES = 64 * 2**20
MAX_REPORTED_TESTS = 200
MAX_MESSAGE_LENGTH = 1000

CaseOutcome = Literal["failed", "flaky", "passed", "skipped"]
_WORST_FIRST: tuple[CaseOutcome, ...] = ("failed", "flaky", "passed", "skipped")
_PLACE = re.compile(r"^([\w./+-]+\.\w+):(\d{1,9})\b", re.MULTILINE)


class Case(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    outcome: CaseOutcome
    message: str = ""
    path: str | None = None
    line: int | None = None
    attempts: int = 1
    """How often the file lists it: pytest writes a failed try as one more pass."""


class TestReport(BaseModel):
    """What a job's reports come to. It is evidence only: the exit code decides the job."""

    __test__ = False  # pytest would go by its name.
    model_config = ConfigDict(frozen=True)

    counts: dict[CaseOutcome, int] = {}
    failed: list[Case] = []
    flaky: list[Case] = []
    problems: list[str] = []

    def clears(self, name: str) -> bool:
        """Whether tests ran, and this one is known not to be among their failures."""
        whole = len(self.failed) == self.counts.get("failed", 0) and not self.problems
        return self.ran > 0 and whole and all(case.name != name for case in self.failed)

    @property
    def ran(self) -> int:
        return sum(self.counts.values()) - self.counts.get("skipped", 0)


def report_tests(files: Mapping[str, bytes]) -> TestReport:
    cases: list[Case] = []
    problems = [] if files else ["No JUnit report was written."]
    for name, data in files.items():
        try:
            cases += read_tests(data, name)
        except ResultsError as error:
            problems.append(str(error))
    return TestReport(
        counts=Counter(case.outcome for case in cases),
        failed=[case for case in cases if case.outcome == "failed"][:MAX_REPORTED_TESTS],
        flaky=[case for case in cases if case.outcome == "flaky"][:MAX_REPORTED_TESTS],
        problems=problems[:20],
    )


def looks_like_xml(data: bytes) -> bool:
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf-16" if is_wide else "utf-8-sig"
    return data[:1024].decode(encoding, errors="replace").lstrip().startswith("<")


def read_tests(data: bytes, name: str) -> list[Case]:
    """One case for each name, with the worst of its outcomes."""
    if len(data) > MAX_JUNIT_BYTES:
        raise ResultsError(f"{name}: a JUnit report may have at most {MAX_JUNIT_BYTES:,} bytes")
    try:
        root = ElementTree.fromstring(data.lstrip())
    except (ParseError, DefusedXmlException, ValueError, LookupError) as error:
        raise ResultsError(f"{name}: this is not well-formed, plain XML ({error})") from error
    if root.tag not in ("testsuites", "testsuite", "testcase", "testrun"):
        raise ResultsError(f"{name}: this is no JUnit report; its root is <{root.tag[:50]}>")
    tries = defaultdict(list)
    for case in map(_case, root.iter("testcase")):
        tries[case.name].append(case)
    return [
        min(cases, key=lambda case: _WORST_FIRST.index(case.outcome)).model_copy(
            update={"attempts": len(cases)}
        )
        for cases in tries.values()
    ]


def _case(element: Element) -> Case:
    name = "::".join(filter(None, [element.get("classname"), element.get("name")]))[:500]
    children = {child.tag: child for child in reversed(element)}
    skipped = children.get("skipped")
    # ctest writes a test whose program was not built as skipped, though it fails the run.
    unbuilt = skipped is not None and skipped.get("message") == "Unable to find executable"
    for tag in ("failure", "error", *(["skipped"] if unbuilt else [])):
        if tag in children:
            return _with_cause(name, "failed", element, children[tag])
    for tag in ("flakyFailure", "flakyError"):
        if tag in children:
            return _with_cause(name, "flaky", element, children[tag])
    status = element.get("status", "")
    if status in ("fail", "failed", "error"):
        return _with_cause(name, "failed", element, Element("failure"))
    ran = skipped is None and status not in ("notrun", "disabled", "skipped")
    return Case(name=name, outcome="passed" if ran else "skipped")


def _with_cause(name: str, outcome: CaseOutcome, case: Element, cause: Element) -> Case:
    stated, detail = cause.get("message", "").strip(), "".join(cause.itertext()).strip()
    if stated == "collection failure":  # pytest's; the cause is the traceback's last line.
        stated = detail.rpartition("\n")[2].removeprefix("E ").strip()
    output = (case.findtext("system-out") or "").strip()[-MAX_MESSAGE_LENGTH:]
    message = (stated or detail or output)[:MAX_MESSAGE_LENGTH]
    places = [
        (cause.get("file"), cause.get("line")),
        *_PLACE.findall(f"{stated}\n{detail[:100_000]}"),
        (case.get("file"), case.get("line")),
    ]
    for path, line in places:
        inside = path and not path.startswith(("/", "..")) and "lib/python" not in path
        if path and inside and line and re.fullmatch(r"\d{1,9}", line):
            path = path.removeprefix("./")[:500]
            return Case(name=name, outcome=outcome, message=message, path=path, line=int(line))
    return Case(name=name, outcome=outcome, message=message)
