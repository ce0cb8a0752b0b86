"""Searching a log, finding its first error, and placing steps and times in it."""

import tracemalloc
from itertools import repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.model import Attempt, Phase
from bot.protocol import MAX_LOG_BYTES, MAX_STEPS, MAX_TIME_STAMPS, Outcome, Result
from bot.runner.agent.attempt import LogBuffer
from bot.runner.logs.timing import LogTimer
from handlers.pages.log_search import CONTEXT_BYTES, MAX_MATCHES, first_error, pattern_of, search
from handlers.pages.log_text import line_of
from handlers.pages.log_timing import LogTiming


async def stream(chunks):
    for chunk in chunks:
        yield chunk


def cut(data, size):
    return stream(data[at : at + size] for at in range(0, len(data), size))


@given(
    st.lists(st.text("aAb.*é", max_size=12).map(lambda text: text * 9), max_size=40),
    st.text("aAb.*é", min_size=1, max_size=3),
    st.integers(7, 1500),
    st.booleans(),
)
async def test_each_matching_line_is_found_wherever_the_chunks_end(lines, wanted, size, case):
    log, expected, fold = b"", [], bytes if case else bytes.lower
    for line in map(str.encode, lines):
        if fold(wanted.encode()) in fold(line):
            expected.append((len(log), line))
        log += line + b"\n"

    assert await search(cut(log, size), wanted, case) == (expected, None)


async def test_a_search_goes_on_where_it_stopped():
    log = b"".join(b"loss %d\n" % number for number in range(MAX_MATCHES + 2)).rstrip()

    first, start = await search(cut(log, 100), "LOSS")
    rest, end = await search(cut(log[start:], 100), "LOSS")

    assert [match.text for match in first + rest] == log.splitlines()
    assert end is None


async def test_an_endless_line_is_searched_in_flat_memory():
    filler = b"x" * 2**20
    tracemalloc.start()
    try:
        [match], _ = await search(stream([*repeat(filler, 20), b"Na", b"N", filler]), "nan")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert match == (20 * 2**20 - CONTEXT_BYTES, b"NaN".center(2 * CONTEXT_BYTES + 3, b"x"))
    assert peak < 6 * 2**20


async def test_a_match_is_shown_and_marked_though_a_progress_bar_drew_over_it():
    [match], _ = await search(cut(b"1%\r2% \x1b[31mloss=(NaN)\r3%\n", 4), "(nan")

    line = line_of(*match, pattern_of("(nan"), lambda _: None)

    assert [(span.text, span.found) for span in line.spans] == [
        ("2% ", False),
        ("loss=", False),
        ("(NaN", True),
        (")", False),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "E       assert 1 == 2",
        "\x1b[1m\x1b[31mE       assert 1 == 2",
        "gemm.cu(7): error: no such type",
        "Traceback (most recent call last):",
        "Error: from a workflow command",
    ],
)
async def test_the_first_error_is_not_a_mere_mention(line):
    harmless = b"cc -Werror errors.c\ntest_error PASSED\n0 failed\nSIZE   4\n"

    assert await first_error(cut(harmless, 9)) is None
    assert await first_error(cut(harmless + f"{line}\nFAILED\n".encode(), 9)) == len(harmless)


def timing_of(timer, size):
    result = Result(outcome=Outcome.FAILED, steps=timer.steps, log_times=timer.times)
    times = {"created_at": 0, "started_at": 1000}
    attempt = Attempt(id="a", run_id=1, job="a", number=1, phase=Phase.DONE, result=result, **times)
    return LogTiming(attempt, size)


def test_a_long_job_gets_coarser_time_stamps_and_keeps_its_failed_step():
    now = [0]
    timer = LogTimer(lambda: now[0])
    for now[0] in range(3 * MAX_TIME_STAMPS):
        with timer.step("A round"):
            timer.wrote(10)
    now[0] += 3600
    with pytest.raises(ValueError, match="wrong"), timer.step("The last"):
        timer.wrote(10)
        raise ValueError("wrong")
    size = timer.times.size

    timing = timing_of(timer, size)

    assert len(timer.steps) == MAX_STEPS
    assert timing.failed_step() == (size - 10, size)
    assert {1000 + n - timing.time_at(10 * n) for n in range(3 * MAX_TIME_STAMPS)} == {0, 1, 2, 3}
    assert timing.time_at(size - 1) == 1000 + now[0]


def test_steps_are_found_in_a_log_that_has_lost_its_middle(tmp_path):
    timer, buffer = LogTimer(), LogBuffer(tmp_path)
    for name, size in {"first": 9, "flood": MAX_LOG_BYTES, "lost": 2**22, "last": 9}.items():
        with timer.step(name):
            buffer.write(name.encode().ljust(size))
            timer.wrote(size)
    buffer.finish()

    first, flood, lost, last = timing_of(timer, buffer.size).step_offsets

    assert [buffer.read(at, 5) for at in (first, flood, last)] == [b"first", b"flood", b"last "]
    assert buffer.read(lost - 18, 18) == b"ere cut here ...]\n"
    buffer.close()


def test_an_attempt_of_the_first_release_has_no_times():
    result = Result.model_validate_json('{"outcome": "failed"}')
    times = {"created_at": 0, "started_at": 1}
    attempt = Attempt(id="a", run_id=1, job="a", number=1, phase=Phase.DONE, result=result, **times)

    timing = LogTiming(attempt, 50)

    assert (timing.time_at(7), timing.failed_step(), timing.step_offsets) == (None, (0, 50), [])
