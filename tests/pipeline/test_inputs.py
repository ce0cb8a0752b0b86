import pytest

from bot.pipeline.inputs import InputError, input_values
from bot.pipeline.schema import Input

DECLARED = {
    "pool": Input(type="choice", options=["h100", "b200"]),
    "fast": Input(type="boolean", default="true"),
    "quiet": Input(type="boolean"),
    "filter": Input(),
}


def test_defaults_are_filled_in_and_typed():
    assert input_values(DECLARED, {}) == {
        "pool": "h100",
        "fast": True,
        "quiet": False,
        "filter": "",
    }


def test_given_values_take_the_declared_type():
    given = {"pool": "b200", "fast": "False", "quiet": True, "filter": True}
    expected = {"pool": "b200", "fast": False, "quiet": True, "filter": "true"}
    assert input_values(DECLARED, given) == expected


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"pol": "h100"}, "Did you mean `pool`"),
        ({"pool": "a100"}, "`h100` or `b200`"),
        ({"fast": "maybe"}, "`true` or `false`"),
        ({"filter": "x" * 1001}, "1,000 characters"),
        ({"filter": "a\nB=c"}, "control character"),
        ({"filter": "\ud800"}, "control character"),
    ],
)
def test_a_bad_value_is_refused_with_what_would_do(given, words):
    with pytest.raises(InputError, match=words):
        input_values(DECLARED, given)
