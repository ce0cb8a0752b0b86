"""JUnit in its dialects, against what each tool meant."""

import csv
import json
from collections import Counter

import pytest
from click.testing import CliRunner

from bot.cli.results import results
from bot.results import ResultsError
from bot.results.junit import MAX_JUNIT_BYTES, read_tests, report_tests
from tests.support.needs import shared

FAILING = """<?xml version="1.0" encoding="{}"?>
<testsuite><testcase classname="k" name="größe">
<failure message="off by one">tests/test_k.py:12: AssertionError</failure>
</testcase></testsuite>"""


def test_every_junit_row_of_the_samples_is_read_right():
    with shared("samples/EXPECTED.tsv").open() as table:
        rows = [row for row in csv.reader(table, delimiter="\t") if row[0].startswith("junit/")]
    assert {row[0] for row in rows} == {
        f"junit/{path.name}" for path in shared("samples/junit").iterdir()
    }
    for file, name, what, expected, *_ in rows:
        cases = {
            case.name: case for case in read_tests(shared(f"samples/{file}").read_bytes(), file)
        }
        expected = expected.replace("error", "failed")
        match what.split()[0]:
            case "cases":
                assert len(cases) == int(expected), file
            case "testcase":
                assert sum(case.attempts for case in cases.values()) == int(expected), file
            case "attempts":
                assert cases[name].attempts == int(expected), file
            case "status":
                assert cases[name].outcome == expected, file
            case _:
                wanted = Counter()
                for outcome, count in (pair.split("=") for pair in expected.split()):
                    wanted[outcome] += int(count)
                if file == "junit/gen_ctest.xml":  # Its own row says that ctest fails that test.
                    wanted += Counter(failed=1)
                    wanted -= Counter(skipped=1)
                assert Counter(case.outcome for case in cases.values()) == wanted, file


@pytest.mark.parametrize(
    "data",
    [
        FAILING.format("utf-8").encode(),
        FAILING.format("utf-8").replace("\n", "\r\n").encode("utf-8-sig"),
        FAILING.format("utf-16").encode("utf-16"),
        FAILING.format("iso-8859-1").encode("latin-1"),
        b"\n\n" + FAILING.format("utf-8").encode(),
    ],
)
def test_a_failure_has_its_message_and_place_however_the_file_was_saved(data):
    (case,) = read_tests(data, "report.xml")
    assert (case.name, case.message) == ("k::größe", "off by one")
    assert (case.path, case.line) == ("tests/test_k.py", 12)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"<testsuite><testcase", "not well-formed"),
        (b"", "not well-formed"),
        (b"<html></html>", "no JUnit report"),
        (b'<!DOCTYPE a [<!ENTITY b "c">]><testsuite>&b;</testsuite>', "plain XML"),
        (b" " * (MAX_JUNIT_BYTES + 1), "at most"),
    ],
    ids=["cut", "empty", "html", "entity", "huge"],
)
def test_a_bad_report_is_refused_with_its_name_and_the_cause(data, cause):
    with pytest.raises(ResultsError, match=f"report.xml: .*{cause}"):
        read_tests(data, "report.xml")


def test_a_report_with_a_broken_part_clears_no_test():
    good = b'<testsuite><testcase name="a"/></testsuite>'
    assert report_tests({"1.xml": good}).clears("b")
    assert not report_tests({"1.xml": good, "2.xml": b"<cut"}).clears("b")
    assert not report_tests({}).clears("b")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_results_command_lists_tests(tmp_path, encoding):
    report = tmp_path / "report.xml"
    report.write_text(FAILING.format(encoding), encoding=encoding)
    printed = CliRunner().invoke(results, [str(report), "--json"]).stdout
    tests = [{"name": "k::größe", "outcome": "failed"}]
    assert json.loads(printed) == {"measurements": [], "tests": tests}

    report.write_text("<testsuite><testcase")
    assert CliRunner().invoke(results, [str(report), "--json"]).exit_code == 2
