"""Real files of every format, against the values that their tools meant."""

import csv
import re

import pytest

from bot.results import ReadOptions, ResultsError, read_measurements
from tests.support.needs import shared

FORMATS = [
    "custom-csv",
    "flydsl",
    "gab-custom",
    "gbench-csv",
    "gbench-json",
    "hyperfine",
    "nccl-tests",
    "nvbench",
    "pytest-benchmark",
    "serving",
    "triton-csv",
]
# What these files cannot say themselves.
OPTIONS = {
    "gab-custom/smaller.json": ReadOptions(better="lower"),
    "triton-csv/fused-attention-fwd.csv": ReadOptions(unit="TFLOPS"),
    "triton-csv/group-gemm-performance.csv": ReadOptions(unit="ms"),
    "triton-csv/matmul-performance-fp16.csv": ReadOptions(unit="TFLOPS"),
    "triton-csv/vector-add-performance.csv": ReadOptions(unit="GB/s"),
}
OUR_NAMES = {
    "exponent=10 n=1024 tableType=HybridTable": "exponent=10 n=1024 HybridTable",
    "(64, 8192) bf16 4 cudagraph": "(64, 8192) bf16 world_size=4 cudagraph",
    "GPU Time (sec)": "cold GPU mean",
}
# Rows of size 0 repeat, and count once.
REPEATED_ROWS = {
    "nccl-tests/allgather_old_columns.log": 4,
    "nccl-tests/allreduce_old_columns.log": 1,
}
FAILED_LOG = "nccl-tests/h100_network_failure.log"


def read(file, corpus="samples"):
    data = shared(f"{corpus}/{file}").read_bytes()
    return read_measurements(data, file, OPTIONS.get(file, ReadOptions()), qualify=False)


def expectations(folder, corpus="samples"):
    with shared(f"{corpus}/EXPECTED.tsv").open(newline="") as stream:
        rows = list(csv.DictReader(stream, delimiter="\t"))
    return [row for row in rows if row["file"].startswith(f"{folder}/")]


def check_count(row, measurements):
    if row["metric"] == "skipped":
        count = len({each.case for each in measurements if each.skipped})
    elif row["file"].startswith("triton-csv"):
        count = len(measurements)
    else:
        count = len({each.case for each in measurements})
    if row["metric"] == "cases (data rows)":
        count += REPEATED_ROWS.get(row["file"], 0)
    assert count == int(row["value"]), row


def check_case(row, measurements):
    name = OUR_NAMES.get(row["name"], row["name"])
    if place := re.fullmatch(r"(?:row|record) (\d+)", name):
        name = [*dict.fromkeys(each.case for each in measurements)][int(place[1]) - 1]
    of_case = {each.metric: each for each in measurements if each.case == name}
    if row["metric"] == "status":
        assert of_case, row
        for each in of_case.values():
            assert (each.value, each.skipped) == (None, row["value"] == "skipped"), row
            assert each.problem, row
        return
    found = of_case[OUR_NAMES.get(row["metric"], re.sub(r" \(median.*", "", row["metric"]))]
    assert (found.value or found.discarded) == pytest.approx(float(row["value"]), rel=1e-8), row
    assert (found.unit, found.better) == (row["unit"], row["better"]), row


@pytest.mark.parametrize("folder", FORMATS)
def test_every_expected_row_is_read_right(folder):
    rows = [row for row in expectations(folder) if row["file"] != FAILED_LOG]

    assert rows
    for row in rows:
        check = check_count if row["name"] == "*" else check_case
        check(row, read(row["file"]))


@pytest.mark.parametrize("folder", ["cutlass", "flashinfer", "llama-bench", "markdown", "serving"])
def test_every_expected_row_of_the_further_samples_is_read_right(folder):
    rows = expectations(folder, "more-samples")

    assert rows
    for row in rows:
        check = check_count if row["name"] == "*" else check_case
        check(row, read(row["file"], "more-samples"))


def test_a_failed_nccl_test_is_refused_with_its_own_message():
    with pytest.raises(ResultsError, match=r"network_failure.log: line 12: .*network error"):
        read(FAILED_LOG)


def test_triton_files_without_a_unit_get_no_direction():
    data = shared("samples/triton-csv/fused-attention-fwd.csv").read_bytes()

    assert {(each.unit, each.better) for each in read_measurements(data, "a.csv")} == {("", None)}


@pytest.mark.parametrize("folder", ["amd-smi", "junit", "nvidia-smi", "rocm-smi"])
def test_files_that_are_no_benchmark_results_are_refused(folder):
    for path in shared(f"samples/{folder}").iterdir():
        with pytest.raises(ResultsError, match=path.name):
            read(f"{folder}/{path.name}")
