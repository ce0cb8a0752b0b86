"""What a regression's profiles are said to show, and which call a case is tied to."""

from bot.results import Measurement
from bot.runner.benchmark.causes import Kernel, differences
from bot.runner.benchmark.timed_calls import CallSources, Observation, TimedCall


def kernel(name="_softmax_fwd", microseconds=100, launches=1, **shape):
    return Kernel(name=name, launches=launches, microseconds=microseconds, **shape)


def test_a_kernels_shape_and_time_are_named_where_they_differ():
    base = [kernel(registers=32, local_bytes=0, grid=[64, 1, 1], block=[256, 1, 1])]
    head = [
        kernel(microseconds=180, registers=168, local_bytes=412, grid=[64, 1, 1], block=[64, 1, 1])
    ]

    assert differences(base, head) == [
        "_softmax_fwd: 32 → 168 registers, 0 → 412 bytes spilled, block 256x1x1 → 64x1x1, "
        "100.0 → 180.0 µs."
    ]


def test_kernels_that_came_and_went_are_listed_by_their_time():
    base = [kernel(), kernel("fused", 10)]
    head = [kernel(microseconds=101), kernel("void at::native::copy<float>()", 30, launches=2)]

    assert differences(base, head) == [
        "copy<float>() is new: 2 launches, 30.0 µs.",
        "fused is gone: 1 launch, 10.0 µs.",
    ]


def test_nothing_is_claimed_that_was_not_seen():
    assert differences([kernel(local_bytes=0)], [kernel()]) == [
        "The profiles show the same kernels, with the same shapes and times."
    ]
    assert differences([], [kernel()]) == []


def seen(seconds, values, unit="ms"):
    calls = {name: TimedCall(False, [each], each, launch=1e-5) for name, each in seconds.items()}
    rows = [
        Measurement(case=case, metric="m", value=each, unit=unit) for case, each in values.items()
    ]
    return Observation(rows, calls)


def test_a_call_is_tied_to_its_case_by_its_value_and_not_by_its_place():
    base = seen({"f": 0.00123456, "g": 0.00456789}, {"large": 4.568, "small": 1.235})
    head = seen({"f": 0.00124444, "g": 0.00499999}, {"large": 5.0, "small": 1.244})

    sources = CallSources(base, head, has_files=True)

    assert (sources.call_of("small", "m"), sources.call_of("large", "launch time")) == ("f", "g")
    assert sources.calls_behind(["large"]) == {"g"}
    found = {(each.case, each.metric) for each in sources.measurements(head, {"small"})}
    assert found == {("small", "m"), ("small", "launch time")}


def test_values_too_coarse_to_tell_apart_tie_no_call_and_skip_none():
    base = seen({"f": 0.001, "g": 0.002}, {"a": 10, "b": 5}, "GB/s")

    sources = CallSources(base, base, has_files=True)

    assert (sources.call_of("a", "m"), sources.calls_behind(["a"])) == (None, {"f", "g"})


def test_a_call_whose_row_was_filtered_out_is_not_judged():
    base = seen({"f": 0.00123456, "g": 0.00456789}, {"small": 1.23456})

    found = CallSources(base, base, has_files=True).measurements(base)

    assert {each.case for each in found} == {"small"}
