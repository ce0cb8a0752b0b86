"""The traps of each tool's format."""

import json

import pytest

from bot.results import ReadOptions, ResultsError, read_measurements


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
