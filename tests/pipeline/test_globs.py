import random
import re

import pytest

from bot.pipeline.globs import GlobError, admits, check_pattern, matches


@pytest.mark.parametrize(
    ("patterns", "matching", "others"),
    [
        ("*.cu", "a.cu .cu", "src/a.cu a.cuh A.CU"),
        ("**.cu", "a.cu src/deep/a.cu", "a.cuh"),
        ("*.cuh?", "a.cu a.cuh", "a.cux a.cuhh"),
        ("docs/*", "docs/a", "docs/a/b docs src/docs/a"),
        ("docs/**", "docs/a docs/a/.b", "docs docs2/a"),
        ("docs/**/*.md", "docs/a.md docs/a/b/c.md", "docsa.md a.md"),
        ("**/setup.py", "setup.py a/b/setup.py", "mysetup.py"),
        ("v[0-9]+.[0-9x]", "v1.0 v12.x", "v.0 v1.y"),
        (r"c\+\+/\*", "c++/*", "c/a c++/a"),
        ("*.md !README.md", "a.md", "README.md docs/a.md"),
        ("*.md !README.md README*", "README.md README.txt", "a.txt"),
        ("größe/**", "größe/ü.py", "grosse/u.py"),
    ],
)
def test_patterns_follow_the_rules_of_actions(patterns, matching, others):
    paths = matching.split() + others.split()
    assert [path for path in paths if matches(patterns.split(), path)] == matching.split()


@pytest.mark.parametrize(
    ("include", "ignore"), [(["**", "!docs/**", "!**/*.md"], None), (None, ["docs/**", "**/*.md"])]
)
def test_two_exclusions_both_hold_also_at_the_root(include, ignore):
    changed = ["docs/a.png", "README.md", "src/k.cu"]
    assert [path for path in changed if admits(include, ignore, path)] == ["src/k.cu"]


def test_no_filter_admits_everything():
    assert admits(None, None, "any\nname")


def test_many_stars_do_not_backtrack():
    assert not matches(["**a*" * 60 + "b"], "a" * 4000)


@pytest.mark.parametrize(
    "pattern",
    ["", "!", "/src", "./src", "src/", "*.{c,h}", "c++/**", "*?", "[a", "[!a]", "[z-a]", r"a\b"],
)
def test_a_pattern_that_cannot_mean_what_it_says_is_refused(pattern):
    with pytest.raises(GlobError):
        check_pattern(pattern)


AS_REGEX = {
    **{piece: piece for piece in ("a", "b", "/", "a?", "b+", "/?", "[a-b]", "[ab]+", r"\+")},
    ".": r"\.",
    "*a": "[^/]*a",
    "*/": "[^/]*/",
    "**b": ".*b",
    "/**/": "/(.*/)?",
}


def random_pattern(rng):
    start = rng.choice([("", ""), ("**/", "(.*/)?")])
    middle = rng.choices(list(AS_REGEX.items()), k=rng.randint(1, 3))
    end = rng.choice([("", ""), ("*", "[^/]*"), ("**", ".*")])
    glob, regex = map("".join, zip(start, *middle, end, strict=True))
    return rng.choice(["", "", "!"]) + glob, regex


@pytest.mark.parametrize("seed", range(4))
def test_matching_agrees_with_regular_expressions(seed):
    rng = random.Random(seed)
    for _ in range(150):
        patterns = [random_pattern(rng) for _ in range(rng.randint(1, 3))]
        globs = [glob for glob, _ in patterns]
        for _ in range(30):
            path = "".join(rng.choices("aabb//.+", k=rng.randint(0, 6)))
            hits = [glob for glob, regex in patterns if re.fullmatch(regex, path)]
            expected = bool(hits) and not hits[-1].startswith("!")
            assert matches(globs, path) == expected, (globs, path)
