"""The split of a list of tests, a shard's order, and which line a JUnit case belongs to."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.results.junit import read_times
from bot.results.listed_tests import results_by_line
from bot.results.splitting import digest_of, key_of, likely_failures_first, split


def loads(milliseconds, count):
    tests = {f"test_{number}": time for number, time in enumerate(milliseconds)}
    times = {key_of(test): time for test, time in tests.items()}
    return sorted(sum(map(tests.get, shard)) for shard in split(list(tests), times, count))


@given(
    st.dictionaries(st.text(min_size=1), st.none() | st.integers(0, 10**6), max_size=30),
    st.integers(1, 9),
    st.integers(),
)
def test_each_test_is_in_one_shard_whatever_the_order_of_the_list(tests, count, seed):
    times = {key_of(test): time for test, time in tests.items() if time is not None}
    listed, shuffled = list(tests), Random(seed).sample(list(tests), len(tests))

    shards = split(listed, times, count)

    assert sorted(test for shard in shards for test in shard) == sorted(listed)
    assert sum(map(bool, shards)) == min(count, len(listed))
    assert all(shard == sorted(shard, key=listed.index) for shard in shards)
    assert digest_of(split(shuffled, times, count)) == digest_of(shards)


@pytest.mark.parametrize(
    ("milliseconds", "count", "expected"),
    [
        ([900, 100, 200, 300, 300], 2, [900, 900]),
        ([300, 300, 200, 200, 200], 2, [600, 600]),
        ([500, 500, 400, 400, 300, 300, 300], 3, [900, 900, 900]),
        ([9000, 10, 10, 10, 10], 3, [20, 20, 9000]),
    ],
)
def test_shards_are_even(milliseconds, count, expected):
    assert loads(milliseconds, count) == expected


def test_a_new_test_counts_as_an_average_one():
    times = {key_of("long"): 3000, key_of("short"): 1000, key_of("deleted"): 10**6}

    assert split(["long", "new", "short"], times, 2) == [["long"], ["new", "short"]]


def test_the_digest_tells_another_list_and_another_split():
    assert len({digest_of(each) for each in (["a", "b"], ["b", "a"], ["a", "c"], ["ab", ""])}) == 4


def test_failed_tests_go_first_and_then_changed_files():
    tests = ["a.py", "./t/b.py", "t/c.py::x", "t/c.py::y", "d.py", "gpu/", "t/c.pyx", "z.py"]
    changed = ["t/b.py", "t/c.py", "python/d.py", "gpu/e.py", "data.py"]

    ordered = likely_failures_first(tests, map(key_of, ["z.py", "t/c.py::y", "gone"]), changed)

    assert ordered == [
        "t/c.py::y",
        "z.py",
        "./t/b.py",
        "t/c.py::x",
        "d.py",
        "gpu/",
        "a.py",
        "t/c.pyx",
    ]


def results(lines, cases, suite="pytest", report="report.xml"):
    text = f'<testsuite name="{suite}">{cases}</testsuite>'
    return results_by_line(lines, read_times(text.encode(), report))


OTHERS = ["tests/test_ab.py", "tests/unit/test_b.py", "test_c.py", "tests/base.py", "Gemm.Fp16"]


@pytest.mark.parametrize(
    ("line", "case"),
    [
        ("tests/test_a.py", 'classname="tests.test_a" name="test_c"'),
        ("./tests/test_a.py", 'classname="tests.test_a.TestX" name="test[tests/test_ab.py]"'),
        ("tests/test_a.py", 'classname="" name="tests.test_a"'),
        ("tests/test_a.py", 'classname="tests.test_a.TestX" name="t" file="tests/base.py"'),
        ("tests/gpu/test_b.py", 'classname="tests.gpu.test_b" name="t"'),
        ("python/tests/test_a.py", 'classname="tests.test_a" name="t"'),
        ("test_a.py", 'classname="prefix.tests.test_a" name="t"'),
        ("tests/v1.2/test a.py", 'classname="tests.v1.2.test a" name="t"'),
        ("tests/gpu/", 'classname="tests.gpu.test_b" name="t"'),
        ("tests/test_a.py::TestX::t", 'classname="tests.test_a.TestX" name="t[1]"'),
        ("tests/test_ab.py::t[a/b::c.d [e]]", 'classname="tests.test_ab" name="t[a/b::c.d [e]]"'),
        ("src/m.py::m.f", 'classname="src.m" name="m.f"'),
        ("test_a.py", 'classname="__main__.TestX" name="test_c" file="/work/test_a.py"'),
        ("tests/gemm.sh", 'name="tests/gemm.sh"'),
        ("tests/gemm.sh", 'classname="scripts" name="gemm"'),
        ("tests/gemm.py --size 1.5", 'name="tests/gemm.py --size 1.5"'),
        ("Gemm.Fp8", 'classname="Gemm" name="Fp8"'),
    ],
)
def test_a_case_belongs_to_its_line(line, case):
    found = results([*OTHERS, line], f'<testcase {case} time="2"><failure/></testcase>')

    assert (found.seconds, found.failed) == ({line: 2}, {line})


@pytest.mark.parametrize("place", [{"suite": "tests/gemm.sh"}, {"report": "reports/gemm.xml"}])
def test_a_case_belongs_to_the_script_that_its_suite_or_its_report_is_named_after(place):
    cases = '<testcase name="small" time="1"/><testcase name="large" time="2"/>'

    assert results([*OTHERS, "tests/gemm.sh"], cases, **place).seconds == {"tests/gemm.sh": 3}


def test_a_case_that_fits_two_lines_equally_belongs_to_neither():
    found = results(["cpu/gemm.sh", "gpu/gemm.sh"], '<testcase name="gemm" time="1"/>')

    assert (found.seconds, found.unmatched) == ({}, 1)


@pytest.mark.parametrize(
    ("time", "seconds"),
    [
        *[("0", 0), (" 1.5 ", 1.5), ("1,234.5", 1234.5), ("1,5", 1.5), ("1e-05", 0.00001)],
        *[(bad, None) for bad in ("", "nan", "inf", "-1", "1e999", "soon")],
    ],
)
def test_a_time_is_read_as_reports_write_it(time, seconds):
    assert results(["a"], f'<testcase name="a" time="{time}"/>').seconds.get("a") == seconds
