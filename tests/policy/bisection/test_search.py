import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.model.bisections import Finding
from bot.policy.bisection.search import MAX_SKIPPED_COMMITS, Answer, next_step
from tests.support.bisection_search import search

GOOD, BAD, SKIPPED, NOISY = Finding


@pytest.mark.parametrize("commits", [1, 2, 3, 7, 8, 9, 33])
def test_the_ends_come_first_and_any_commit_is_found_within_the_bound(commits):
    for first_bad in range(1, commits + 1):
        answer, tried = search(commits, first_bad)

        assert answer == Answer("found", [str(first_bad)])
        assert (tried[:2], tried[-1]) == ([commits, 0], first_bad)
        assert len(tried) <= math.ceil(math.log2(commits)) + 3


@given(st.data(), st.integers(1, 40))
def test_skipped_commits_widen_the_answer_only_as_far_as_they_hide_the_cause(data, commits):
    first_bad = data.draw(st.integers(1, commits))
    unbuilt = data.draw(st.sets(st.integers(0, commits - 1)))

    answer, tried = search(commits, first_bad, unbuilt)

    suspects = list(map(int, answer.suspects))
    assert first_bad in suspects
    assert (answer.kind == "found") == (len(suspects) == 1)
    assert len(unbuilt.intersection(tried)) <= MAX_SKIPPED_COMMITS
    if len(unbuilt.intersection(tried)) < MAX_SKIPPED_COMMITS:
        assert set(suspects[:-1]) <= unbuilt


def test_a_long_stretch_that_does_not_build_is_not_walked_through():
    answer, tried = search(100, 90, unbuilt=range(30, 70))

    assert answer == Answer("found", ["90"])
    assert len(tried) <= 13


@pytest.mark.parametrize(
    ("findings", "kind", "suspects"),
    [
        ({"c": [GOOD]}, "end_is_good", "c"),
        ({"c": [SKIPPED]}, "end_is_skipped", "c"),
        ({"c": [BAD], "a": [BAD]}, "start_is_bad", "a"),
        ({"c": [BAD], "a": [GOOD], "b": [BAD, GOOD]}, "flaky", "b"),
        ({"c": [BAD, GOOD], "a": [GOOD], "b": [GOOD]}, "flaky", "c"),
        ({"c": [BAD], "a": [SKIPPED], "b": [BAD]}, "narrowed", "ab"),
        ({"c": [NOISY, NOISY]}, "end_is_skipped", "c"),
        ({"c": [BAD], "a": [GOOD], "b": [NOISY, NOISY]}, "narrowed", "bc"),
    ],
)
def test_no_commit_is_named_on_doubtful_findings(findings, kind, suspects):
    assert next_step(list("abc"), findings) == Answer(kind, list(suspects))


@pytest.mark.parametrize(
    ("findings", "step"),
    [
        ({"d": [NOISY]}, "d"),
        ({"d": [BAD], "a": [GOOD], "b": [NOISY]}, "c"),
        ({"d": [BAD], "a": [GOOD], "b": [NOISY], "c": [GOOD]}, "d"),
        ({"d": [BAD], "a": [GOOD], "b": [NOISY], "c": [BAD]}, "b"),
        ({"d": [BAD], "a": [GOOD], "b": [NOISY, BAD], "c": [BAD]}, "b"),
    ],
)
def test_a_noisy_commit_is_tried_again_only_if_it_is_in_the_way(findings, step):
    assert next_step(list("abcd"), findings) == step
