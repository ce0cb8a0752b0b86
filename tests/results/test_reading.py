"""Any CSV, the read options, and bad input."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from bot.results import (
    MAX_RESULTS_BYTES,
    Measurement,
    ReadOptions,
    ResultsError,
    read_measurements,
    units,
)
from bot.runner.logs.masking import Masker
from tests.results.test_formats import ALLREDUCE, NCCL, SERVING, google, read, values

CLEAN = "op,N,time_ms,tflops\ngemm,256,1.50,80.5\nsoftmax,512,0.25,-\n"


def test_columns_left_of_the_first_metric_name_the_case():
    assert [(m.case, m.metric, m.value, m.unit, m.better) for m in read(CLEAN)] == [
        ("gemm N=256", "time_ms", 1.5, "ms", "lower"),
        ("gemm N=256", "tflops", 80.5, "TFLOPS", "higher"),
        ("softmax N=512", "time_ms", 0.25, "ms", "lower"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("256", "256.000000"),
        CLEAN.replace("softmax", "op,N,time_ms,tflops\nsoftmax"),
        CLEAN.replace("256", "2.56E+02"),
        CLEAN.rstrip(),
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("gemm", "\x1b[32mgemm\x1b[0m"),
        CLEAN.replace("gemm", "---,--:,--:,--:\ngemm").replace(",", " | "),
        "\ufeff" + CLEAN,
        "Nightly results\n\n" + CLEAN,
        "Nightly results,,,\n" + CLEAN,
        "Results, nightly\n" + CLEAN.replace(",", ";"),
        "Results, nightly\n" + CLEAN,
    ],
)
def test_an_untidy_file_reads_like_the_clean_one(text):
    assert read(text) == read(CLEAN)


def test_a_long_table_names_metric_and_unit_in_each_row():
    text = "case,metric,value,unit\na,latency,10,ms\na,speed,99,req/s\n"

    assert [(m.case, m.metric, m.better) for m in read(text)] == [
        ("a", "latency", "lower"),
        ("a", "speed", "higher"),
    ]


def test_without_units_the_whole_numbers_are_parameters():
    assert values("M,K,ours,theirs\n8.0,16.0,1.5,2\n") == {
        ("M=8 K=16", "ours"): 1.5,
        ("M=8 K=16", "theirs"): 2,
    }
    assert values("M,Triton,Torch\n8,3,2\n") == {("M=8", "Triton"): 3, ("M=8", "Torch"): 2}


def test_words_name_the_case_when_the_metrics_come_first():
    assert values("tflops,tbps,op\n1.5,-,gemm\n") == {("gemm", "tflops"): 1.5}


def test_without_units_a_first_column_that_is_named_like_a_result_is_one():
    assert values("Torch,N,Triton\n1.5,8,2.5\n1.5,16,3\n")["N=16", "Triton"] == 3


def test_colour_codes_are_dropped_from_json_too():
    assert values([{"name": "\x1b[32ma\x1b[0m", "value": 1}]) == {("a", "value"): 1}


def test_repeated_rows_give_their_median():
    assert values("run,op,time_us\n1,a,1\n2,a,9\n3,a,2\n") == {("a", "time_us"): 2}


def test_rows_that_differ_in_a_later_column_need_keys():
    text = "op,time_us,dtype\na,1,fp8\na,2,bf16\n"

    with pytest.raises(ResultsError, match=r"lines 2 and 3 .* 'dtype'.*`keys`"):
        read(text)
    assert values(text, keys=["op", "dtype"]) == {
        ("a fp8", "time_us"): 1,
        ("a bf16", "time_us"): 2,
    }


def test_the_status_column_tells_skips_from_failures():
    skipped, failed = read("op,time_us,status\na,-,skip\nb,5,mismatch\n")

    assert skipped.skipped
    assert (failed.value, failed.skipped) == (None, False)


def test_metrics_and_rows_can_be_chosen():
    assert values(CLEAN, metrics="time_*", where={"N": [128, 512]}) == {
        ("softmax N=512", "time_ms"): 0.25
    }


def test_brackets_in_a_glob_are_plain_text():
    text = "N,Triton [FP8],Triton [FP16]\n1,2.5,1.5\n"

    assert values(text, metrics="* [FP8]") == {("N=1", "Triton [FP8]"): 2.5}


def test_one_direction_does_not_overrule_units_but_a_map_does():
    def directions(better):
        rows = [{"name": unit, "unit": unit, "value": 1} for unit in ("ms", "MB")]
        return [each.better for each in read(rows, better=better)]

    assert directions(None) == ["lower", None]
    assert directions("higher") == ["lower", "higher"]
    assert directions({"ms": "higher"}) == ["higher", None]


def test_tables_from_two_files_do_not_collide():
    first, second = (read_measurements(CLEAN.encode(), name)[0] for name in ("a.csv", "out/b.csv"))

    assert (first.case, second.case) == ("a gemm N=256", "out/b gemm N=256")


@pytest.mark.parametrize(
    ("raw", "problem"),
    [
        ("NaN", "the value is NaN"),
        ("0", "the value is zero"),
        ("-1", "the value is negative"),
        ("Infinity", "the value is inf"),
        ("1.7e308", "the value is 1.7e+308"),
        ("null", "no value"),
        ('"OOM"', "the value is 'OOM'"),
    ],
)
def test_a_number_that_cannot_be_a_result_becomes_a_problem(raw, problem):
    (measurement,) = read(f'[{{"name": "a", "unit": "ms", "value": {raw}}}]')

    assert (measurement.value, measurement.problem, measurement.skipped) == (None, problem, False)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"Segmentation fault\n", "unknown format"),
        (b"Sorry, no GPU\nTry again, later\n", "unknown format"),
        (b"Loading kernels, please wait\nDone\n", "unknown format"),
        (b"Warming up, please wait\nRan 3 cases, 2 passed, 1 failed\n", "unknown format"),
        (b"gemm, 1.5 ms\nsoftmax, 2.5 ms\nDone\n", "unknown format"),
        (b"goos: linux\nBenchmarkA-8 \t 100\t 12.5 ns/op\n", "truncated"),
        (b"BenchmarkA-8 \t 100\t 12.5 ns/op\nBenchmarkB-8 \t", "truncated"),
        (b"BenchmarkA-8 \t 100\t 12.5 ns/op\t 16", "line 1: the row is truncated"),
        (b"BenchmarkA-8 \t 100\t 12.5 ns/o", "line 1: the row is truncated"),
        (b"| op | time_ms |\n|--|--|\n| a | 1.5 |\n| b | 2", "line 4 is truncated"),
        (b"| op | N | time_ms |\n|--|--|--|\n| a | 1 |\n\nDone\n", "line 3 is truncated"),
        (b'[{"name": null, "value": 1}]', "needs a name"),
        (b'[{"name": " ", "value": 1}]', "needs a name"),
        (b'{"benchmarks": [{"name": null, "real_time": 1}]}', "needs a name"),
        (b'{"benchmarks": [{"fullname": null, "stats": {"median": 1}}]}', "needs a name"),
        (b'{"benchmarks": [{"name": null, "states": [{"name": "a"}]}]}', "needs a name"),
        (b'{"results": [{"command": [], "mean": 1, "median": 1}]}', "needs a name"),
        (b"op,N,time_ms\na,1", "line 2 is truncated"),
        (b"N,ours,theirs\n1,1.5,2.5\n2,1.5", "line 3 is truncated"),
        (b'{"hello": 1}', "unknown format"),
        (b'{"benchmarks": []}', "no results"),
        (b'[{"name": "a", "value": 1}, {"name": "b"}]', "lacks 'value'"),
        (b'[{"name": "a", "value": 1}, {"na', "truncated"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
        (b"op,time_ms\n", "no rows"),
        (b"op,N,time_ms\na,1,1.5\nb,2", "line 3 is truncated"),
        (b"op,time_ms\na,1.5\nb,2.5\nc,1,5\n", "line 4 has 3 fields"),
        (b"op;time_ms\na;1,5\n", "line 2: '1,5' in 'time_ms' is not a plain number"),
        (b"N;ours\n1.024.000,0;1,5\n2.048.000,0;2,5\n", "line 2: '1,5' in 'ours'"),
        (b"op,time_ms,time_ms\na,1,2\n", "2 columns are named 'time_ms'"),
        pytest.param(b"a,1\n" * 200_000, "over the limit of 250,000 cells", id="long"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        pytest.param(b" " * (MAX_RESULTS_BYTES + 1), "over the limit of 16 MiB", id="large"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(data, cause):
    with pytest.raises(ResultsError, match=f"^out.txt: .*{cause}"):
        read_measurements(data, "out.txt")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keys": "opp"}, "no column 'opp'; there are op, N"),
        ({"metrics": "speed"}, "no metric matches"),
        ({"where": {"op": "conv"}}, "no row matches"),
    ],
)
def test_an_option_that_matches_nothing_is_refused(options, cause):
    with pytest.raises(ResultsError, match=cause):
        read(CLEAN, **options)


def test_an_unknown_option_is_refused():
    with pytest.raises(ValidationError, match="key"):
        ReadOptions.model_validate({"key": "op"})


FILES = [
    CLEAN,
    ALLREDUCE,
    NCCL.format(wrong=0),
    json.dumps(SERVING),
    json.dumps(google({"name": "a", "real_time": 1})),
]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(FILES),
    st.integers(0, 300),
    st.integers(0, 9),
    st.text('01.,"\n []-e', max_size=3),
)
def test_a_damaged_file_is_refused_or_gives_storable_measurements(text, start, length, noise):
    start %= len(text)
    with contextlib.suppress(ResultsError):
        for each in read(text[:start] + noise + text[start + length :]):
            assert Measurement.model_validate_json(each.model_dump_json()) == each
            assert each.problem if each.value is None else each.value >= 0


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("avgTimeMs", "ms"),
        ("Time(us)", "us"),
        ("latency [µs]", "µs"),
        ("wall_s", "s"),
        ("Triton (GB/s)", "GB/s"),
        ("tokens_per_second", "tokens/s"),
        ("tbps", "TB/s"),
        ("CK_TFLOPS", "TFLOPS"),
        ("Triton [FP16]", ""),
        ("Fly/CK_TFLOPS%", ""),
        ("S", ""),
        ("BLOCK_S", ""),
        ("time_min", ""),
        ("items", ""),
        ("op", ""),
        ("num_ops", ""),
    ],
)
def test_units_are_found_in_column_names(name, unit):
    assert units.in_name(name) == unit


@pytest.mark.parametrize(
    ("source", "target", "factor"),
    [
        ("ms", "µs", 1000),
        ("ns/iter", "us/iter", 0.001),
        ("TB/s", "GB/s", 1000),
        ("GiB/s", "MiB/s", 1024),
        ("TFLOPS", "GFLOP/s", 1000),
        ("tokens/sec", "tok/s", 1),
        ("Megabytes", "kB", 1000),
        ("Gb/s", "GB/s", None),
        ("ms", "GB/s", None),
    ],
)
def test_units_convert_within_a_dimension_only(source, target, factor):
    assert units.factor(source, target) == pytest.approx(factor)


SECRET = "hf_9\\" + "Q" * 32


@pytest.mark.parametrize("times", [1, 40])
@pytest.mark.parametrize(
    ("template", "options"),
    [
        ("op,time_ms\na,error: bad token {}\n", {}),
        ("op,time_ms,status\na,1,error: bad token {}\n", {}),
        ("op,time_ms,{}\na,1,2\n", {"keys": ["absent"]}),
        (NCCL.format(wrong=0) + "Test NCCL failure {}\n", {}),
    ],
    ids=["value", "status", "header", "log"],
)
def test_a_secret_is_masked_before_a_message_is_cut(template, options, times):
    data = template.format(f"{SECRET} {'.' * 20}" * times).encode()
    try:
        found = read_measurements(data, "out", ReadOptions(**options), mask=Masker([SECRET]).mask)
        message = found[0].problem
    except ResultsError as error:
        message = str(error)

    assert "***" in message
    assert "Q" not in message
    assert len(message) < 700


@pytest.mark.parametrize(
    ("column", "value"),
    [("spills", 0), ("peak (MB)", 0), ("time_ms", None), ("tflops", None), ("latency", None)],
)
def test_zero_is_a_result_unless_it_is_a_time_or_a_rate(column, value):
    assert values(f"op,{column}\na,0\n") == {("a", column): value}
