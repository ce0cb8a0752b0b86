"""The traps of each tool's format."""

import json

import pytest

from bot.results import ReadOptions, ResultsError, read_measurements
from bot.results.matching import keys_of


def read(content, **options):
    text = content if isinstance(content, str) else json.dumps(content)
    return read_measurements(text.encode(), "results", ReadOptions(**options), qualify=False)


def values(content, **options):
    return {(each.case, each.metric): each.value for each in read(content, **options)}


def google(*rows):
    return {"benchmarks": [{"time_unit": "us", "cpu_time": 1.5, **row} for row in rows]}


def test_google_repetitions_give_their_median_and_aggregates_are_no_cases():
    times = [("a", 1), ("a", 9), ("a", 2), ("a_mean", 4), ("a_median", 2), ("a_stddev", 4.4)]

    document = google(*({"name": name, "real_time": time} for name, time in times))

    assert values(document) == {("a", "real_time"): 2}


def test_a_google_benchmark_may_be_named_like_an_aggregate():
    document = google({"name": "reduce", "real_time": 1}, {"name": "reduce_mean", "real_time": 2})

    assert [each.case for each in read(document)] == ["reduce", "reduce_mean"]


def test_one_failed_repetition_breaks_the_case_and_a_skip_is_no_error():
    failed, skipped = read(
        google(
            {"name": "a", "real_time": 1},
            {"name": "a", "real_time": 0, "error_occurred": True, "error_message": "no memory"},
            {"name": "b", "real_time": 0, "skipped": True, "skip_message": "needs 2 GPUs"},
        )
    )

    assert (failed.value, failed.problem, failed.skipped) == (None, "no memory", False)
    assert (skipped.problem, skipped.skipped) == ("skipped: needs 2 GPUs", True)


def test_google_counters_are_read_on_request():
    document = google({"name": "a", "real_time": 1, "bytes_per_second": 5e9, "hits": 3})

    rate, hits = read(document, metrics=["bytes_*", "hits"])

    assert (rate.value, rate.unit, rate.better) == (5e9, "bytes/s", "higher")
    assert (hits.value, hits.better) == (3, None)


def test_a_command_that_failed_under_hyperfine_has_no_value():
    entry = {"command": "x", "mean": 0.5, "median": 0.5, "exit_codes": [0, 3]}

    (measurement,) = read({"results": [entry]})

    assert (measurement.value, measurement.discarded) == (None, 0.5)
    assert measurement.problem == "the command exited with 3"


def test_pytest_benchmarks_can_be_filtered_by_their_parameters():
    entries = [
        {"fullname": f"test[{n}]", "params": {"n": n}, "stats": {"median": n}} for n in (1, 2)
    ]

    assert values({"benchmarks": entries}, where={"n": 2}) == {("test[2]", "median"): 2}


def test_nvbench_falls_back_on_the_batch_time_when_there_is_no_cold_one():
    summary = {"tag": "nv/batch/time/gpu/mean", "data": [{"name": "value", "value": "0.25"}]}
    state = {"name": "Device=0", "axis_values": None, "summaries": [summary]}

    document = {"benchmarks": [{"name": "copy", "states": [state]}]}

    assert values(document) == {("copy Device=0", "batch GPU mean"): 0.25}


SERVING = {"model_id": "m", "num_prompts": 10, "completed": 10, "output_throughput": 5.0}


def test_both_spellings_of_an_unlimited_request_rate_name_one_case():
    lines = [json.dumps(SERVING | {"request_rate": rate}) for rate in ("inf", float("inf"))]

    assert values("\n".join(lines)) == {("m rate=inf prompts=10", "output_throughput"): 5}


def test_a_server_that_lost_requests_is_broken():
    (measurement,) = read(SERVING | {"completed": 7})

    assert (measurement.value, measurement.problem) == (None, "only 7 of 10 requests completed")


def test_server_settings_cannot_reach_a_case_name():
    run = SERVING | {"server_info": {"api_key": "hunter2"}}

    assert "hunter2" not in repr(read(run))
    with pytest.raises(ResultsError, match="no column 'server_info'"):
        read(run, keys="server_info")


NCCL = """\
# Collective test starting: all_reduce_perf
#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong
host:1:1 [0] NCCL INFO Launch mode Parallel
      8      2 float sum -1 10.5  0.00  0.00 0 11.5  0.00  0.00 0
1048576 262144 float sum -1 20.5 51.15 76.72 0 21.5 48.77 73.16 {wrong}
# Avg bus bandwidth    : 38.1
"""


def test_small_nccl_messages_are_judged_by_time_alone():
    small = {
        key[1]: value for key, value in values(NCCL.format(wrong=0)).items() if "=8 " in key[0]
    }

    assert small == {"out-of-place time": 10.5, "in-place time": 11.5}


def test_an_nccl_row_with_wrong_results_is_broken():
    broken = {(each.case, each.problem) for each in read(NCCL.format(wrong=4)) if each.problem}

    assert broken == {("all_reduce_perf size=1048576 float", "wrong results in-place")}


def test_an_nccl_log_that_stops_early_is_refused():
    with pytest.raises(ResultsError, match="truncated"):
        read(NCCL.format(wrong=0).partition("# Avg")[0])


def test_an_nccl_row_that_does_not_fit_its_header_is_refused():
    with pytest.raises(ResultsError, match="line 4: the row has more numbers"):
        read(NCCL.format(wrong=0).replace(" root", ""))


ALLREDUCE = """\
rank,shape,dtype,world_size,mode,avg_time_us,acc_res,error
aggregate,"(2, 8)",bf16,2,eager,30.0,passed,
0,"(2, 8)",bf16,2,eager,29.0,,
aggregate,"(2, 8)",bf16,2,cudagraph,10.0,passed,
0,"(2, 8)",bf16,2,cudagraph,0.0,,out of memory
"""


def test_flydsl_allreduce_reads_aggregates_and_a_failed_rank_breaks_its_case():
    assert [(each.case, each.value, each.problem) for each in read(ALLREDUCE)] == [
        ("(2, 8) bf16 world_size=2 eager", 30, None),
        ("(2, 8) bf16 world_size=2 cudagraph", None, "out of memory"),
    ]


def problems(content):
    return {each.case: (each.problem, each.skipped) for each in read(content) if each.problem}


def liger(*rows, version="0.6.0"):
    header = (
        "kernel_name,kernel_provider,kernel_operation_mode,metric_name,metric_unit,x_name,x_label,"
        "x_value,y_value_50,y_value_20,y_value_80,extra_benchmark_config_str,gpu_name,timestamp,"
        "liger_version\n"
    )
    return header + "".join(
        f'norm,liger,full,{metric},H,hidden size,{x},{y},1,9,"{{""M"": 8, ""dtype"": ""{dtype}""}}"'
        f",H100,2026-01-01 10:00:0{second},{version}\n"
        for second, (metric, x, y, dtype) in enumerate(rows)
    )


def test_liger_gives_a_measurement_for_each_row_under_a_short_name():
    rows = [
        ("speed,ms", 64, 1.5, "f16"),
        ("memory,MB", 64, 32, "f16"),
        ("speed,ms", 8, "nan", "f16"),
    ]

    assert [(m.case, m.metric, m.value, m.unit, m.better) for m in read(liger(*rows))] == [
        ("norm liger full H=64", "speed", 1.5, "ms", "lower"),
        ("norm liger full H=64", "memory", 32, "MB", "lower"),
        ("norm liger full H=8", "speed", None, "ms", "lower"),
    ]


def test_a_setting_joins_the_name_where_needed_and_the_case_is_still_matched():
    old, added = ("speed,ms", 64, 1.5, "f16"), ("speed,ms", 64, 9.5, "f32")
    base, head = read(liger(old)), read(liger(added, old, version="0.7.0"))

    at_head, at_base = keys_of([head, base])

    assert [case for case, _ in at_head] == [f"norm liger full H=64 dtype=f{n}" for n in (32, 16)]
    assert at_base == at_head[1:]


CUTLASS = """\
       Arguments: --m=64, --n=64

CSV Results:

Problem,Provider,OperationKind,Operation,Disposition,Status,m,n,k,beta,Bytes,Runtime,GB/s,GFLOPs
1,CUTLASS,gemm,fast,not_verified,success,64,64,8,0,512,0.5,2,30
1,cuBLAS,gemm,fast,passed,success,64,64,8,0,512,0.25,4,60
1,CUTLASS,gemm,wrong,incorrect,success,64,64,8,0,512,0.1,9,90
1,CUTLASS,gemm,crash,not_run,Error: internal,64,64,8,0,512,0.1,,
1,CUTLASS,gemm,newer,not_supported,Error: not supported,64,64,8,0,512,0,,
"""


def test_cutlass_is_read_from_its_printed_report_and_wrong_kernels_are_broken():
    assert values(CUTLASS)["fast m=64 n=64 k=8", "Runtime"] == 0.5
    assert values(CUTLASS)["cuBLAS fast m=64 n=64 k=8", "GFLOPs"] == 60
    assert problems(CUTLASS) == {
        "wrong m=64 n=64 k=8": ("the disposition is 'incorrect'", False),
        "crash m=64 n=64 k=8": ("the status is 'error: internal'", False),
        "newer m=64 n=64 k=8": ("skipped: not supported", True),
    }


def test_flashinfer_repeats_columns_and_writes_zero_for_a_rate_that_it_does_not_count():
    text = (
        "routine,median_time,std_time,tflops,tb_per_sec,backend,top_k,top_k,batch_size\n"
        "sample,0.5,0.01,0,1.5,cuda,4,4,32\n"
        "sample,nan,nan,0,0.0,cuda,8,8,32\n"
    )

    assert values(text) == {
        ("sample cuda top_k=4", "median_time"): 0.5,
        ("sample cuda top_k=4", "tb_per_sec"): 1.5,
        ("sample cuda top_k=8", "median_time"): None,
    }


def test_llama_bench_reads_alike_as_json_json_lines_and_csv():
    tests = [
        {"build_commit": "abc", "model_type": "tiny Q4", "n_threads": threads, "n_prompt": 0}
        | {"n_gen": 16, "n_depth": 512, "test_time": f"0{threads}:00", "avg_ts": 10.5 * threads}
        for threads in (1, 2)
    ]
    rows = [tests[0], *(test.values() for test in tests)]
    as_csv = "\n".join(",".join(map(str, row)) for row in rows)

    for content in (tests, "\n".join(map(json.dumps, tests)), as_csv):
        assert values(content) == {
            ("tiny Q4 n_prompt=0 n_gen=16 n_depth=512 n_threads=1", "avg_ts"): 10.5,
            ("tiny Q4 n_prompt=0 n_gen=16 n_depth=512 n_threads=2", "avg_ts"): 21,
        }


def test_llama_bench_markdown_is_read_among_its_log_unless_that_reports_an_error():
    text = (
        "  Device 0: a GPU, compute capability 9.0, VMM: yes\n"
        "| model | size | ngl | fa | test | t/s |\n| --- | --: | --: | -: | --: | --: |\n"
        "| tiny | 1 GiB | 99 | 0 | pp8 | 70.25 ± 1.50 |\n"
        "| tiny | 1 GiB | 99 | 1 | pp8 | 80.25 ± 1.50 |\n"
    )

    assert values(f"{text}\nbuild: abc (12)\n") == {
        ("tiny pp8 fa=0", "t/s"): 70.25,
        ("tiny pp8 fa=1", "t/s"): 80.25,
    }
    with pytest.raises(ResultsError, match="failed to load model"):
        read(f"{text}main: error: failed to load model 'big.gguf'\n")


def test_the_name_of_an_sglang_run_is_no_part_of_its_cases():
    run = {"run_name": "before", "batch_size": 1, "input_len": 8, "prefill_latency": None}

    assert problems(run) == {"batch=1 in=8": ("no value", False)}


def test_a_markdown_document_gives_the_tables_of_results_under_their_headings():
    text = """# Report
Measured with "care, on one | two GPUs.

## Setup
| package | version |
|---|---|
| torch | 2.9 |

## Forward
| op | time (ms) |
|---|--:|
| a \\| b | **1.5** |

## Backward
|  | time (ms) | GB/s |
|---|--:|--:|
| a | 2.5 | OOM |

That is all.
"""

    assert values(text) == {
        ("Forward a | b", "time (ms)"): 1.5,
        ("Backward a", "time (ms)"): 2.5,
        ("Backward a", "GB/s"): None,
    }


GO = """\
goos: linux
pkg: acme/a
Unit hits better=higher
BenchmarkSum-8   \t 100\t 10.0 ns/op\t 800.50 MB/s\t 7 hits\t 0 B/op\t 0 allocs/op
BenchmarkSum-8   \t 100\t 90.0 ns/op\t 800.50 MB/s\t 7 hits\t 0 B/op\t 0 allocs/op
BenchmarkSum-8   \t 100\t 12.0 ns/op\t 800.50 MB/s\t 7 hits\t 0 B/op\t 0 allocs/op
BenchmarkCopy
BenchmarkCopy/size-64-8 \twarming up
     100\t 5 ns/op
PASS
ok  \tacme/a\t1.2s
goos: linux
pkg: acme/b
BenchmarkCopy/size-64-8 \t 100\t 6 ns/op
PASS
ok  \tacme/b\t1.2s
"""


def test_go_gives_the_median_of_every_unit_and_names_packages_only_where_needed():
    assert [(m.case, m.metric, m.value, m.better) for m in read(GO)] == [
        ("BenchmarkSum", "ns/op", 12, "lower"),
        ("BenchmarkSum", "MB/s", 800.5, "higher"),
        ("BenchmarkSum", "hits", 7, "higher"),
        ("BenchmarkSum", "B/op", 0, "lower"),
        ("BenchmarkSum", "allocs/op", 0, "lower"),
        ("BenchmarkCopy/size-64 pkg=acme/a", "ns/op", 5, "lower"),
        ("BenchmarkCopy/size-64 pkg=acme/b", "ns/op", 6, "lower"),
    ]


def test_go_keeps_the_number_of_processors_where_it_varies():
    text = "BenchmarkA \t 1\t 8 ns/op\nBenchmarkA-4 \t 1\t 2 ns/op\n"

    assert values(text) == {("BenchmarkA", "ns/op"): 8, ("BenchmarkA-4", "ns/op"): 2}


def test_go_failures_are_broken_cases():
    text = """\
pkg: acme/a
BenchmarkLate-8 \t 100\t 5 ns/op
BenchmarkLate-8 \t--- FAIL: BenchmarkLate-8
    a_test.go:9: locked
--- FAIL: BenchmarkTree/leaf
--- FAIL: BenchmarkTree
--- SKIP: BenchmarkArm
    a_test.go:20: needs NEON
BenchmarkFine-8 \t 100\t 5 ns/op
BenchmarkPanic-8 \tpanic: nil map
exit status 2
FAIL\tacme/a\t0.5s
FAIL\tacme/b [build failed]
FAIL
"""

    assert problems(text) == {
        "BenchmarkLate": ("it failed: locked", False),
        "BenchmarkTree/leaf": ("it failed", False),
        "BenchmarkArm": ("skipped: needs NEON", True),
        "BenchmarkPanic": ("it stopped without a result", False),
        "acme/b": ("the package failed to build or to run", False),
    }
