import re
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from bot.protocol import MAX_LOG_BYTES
from bot.runner.console import Console, StepOutput
from bot.runner.masking import Masker
from bot.runner.spool import LogSpool

KEY = "-----BEGIN KEY-----\nfirst-dummy-line\nsecond-dummy-line"


def shown(pieces, secrets=()):
    log = bytearray()
    console = Console(log.extend, Masker(secrets))
    output = StepOutput(console)
    for piece in pieces:
        output.feed(piece)
    output.feed(b"", final=True)
    return log.decode(), console


async def test_no_secret_leaves_the_runner(rig):
    attempt = await rig.run(
        {
            "id": "leak",
            "name": "Use ${{ secrets.TOKEN }}",
            "run": """
                echo "$KEY"; echo "$KEY" | tac; echo "$KEY" >> $GITHUB_STEP_SUMMARY
                printf %s "${TOKEN:0:4}"; sleep 0.05; echo "${TOKEN:4}"
                echo "::error title=$TOKEN,file=$TOKEN::$TOKEN"
                echo "::add-mask::late-dummy"; echo late-dummy; echo "[$CLOSED]"
                echo "token=$TOKEN" >> $GITHUB_OUTPUT; exit 1
            """,
        },
        job={
            "env": {name: "${{ secrets." + name + " }}" for name in ("KEY", "TOKEN", "CLOSED")},
            "outputs": {"token": "${{ steps.leak.outputs.token }}", "safe": "yes"},
        },
        secrets={"KEY": KEY, "TOKEN": "a-dummy,%0Atoken"},
        withheld=["CLOSED"],
    )

    assert not re.search("dummy|Atoken", attempt.log + attempt.result.model_dump_json())
    assert attempt.result.reason == 'Step "Use ***" exited with code 1.'
    assert attempt.result.outputs == {"safe": "yes"}
    assert "[]" in attempt.lines
    assert [(each.level, each.message) for each in attempt.result.annotations] == [
        ("notice", "The secret CLOSED is empty, because it is not set."),
        ("failure", "***"),
        ("warning", "The output token is dropped, because it holds a secret."),
    ]


async def test_an_enormous_line_is_cut_in_the_middle_and_the_ending_kept(rig):
    attempt = await rig.run(
        "echo start; head -c 350000000 /dev/zero; printf '\\nFAILED test_x\\n'; exit 1",
        secrets={"KEY": KEY},
    )

    assert attempt.result.outcome == "failed"
    assert attempt.result.log_tail.endswith("FAILED test_x")
    assert len(attempt.raw_log) <= MAX_LOG_BYTES
    assert b"\nstart\n" in attempt.raw_log[:1000]
    assert b" bytes of this log were cut here ...]\n" in attempt.raw_log
    assert b"\nFAILED test_x\n" in attempt.raw_log[-1000:]


def test_memory_stays_bounded_for_a_line_that_looks_like_a_command(tmp_path):
    spool = LogSpool(tmp_path)
    output = StepOutput(Console(spool.write, Masker([KEY])))
    tracemalloc.start()
    for _ in range(1500):
        output.feed(b"::error::" + b"x" * 2**16)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    spool.close()

    assert peak < 16 * 2**20


def test_commands_are_obeyed_and_groups_stay_in_the_log():
    log, console = shown(
        [
            b"::group::Build\n",
            b"  ::Warning file=a%2Cb.py,line=3,title=T::one%0Atwo\r\n::endgroup::\n",
            b"::stop-commands::pause\n::error::quoted\n::pause::\n",
            b"say ::error::no\n::unknown::x\n::notice line=x::unfinished",
        ]
    )

    assert log.splitlines() == [
        *("::group::Build", "Warning: one", "two", "::endgroup::", "::error::quoted"),
        *("say ::error::no", "::unknown::x", "Notice: unfinished"),
    ]
    assert [tuple(each.model_dump().values()) for each in console.annotations] == [
        ("warning", "one\ntwo", "T", "a,b.py", 3),
        ("notice", "unfinished", None, None, None),
    ]


def test_a_flood_of_warnings_is_bounded_and_keeps_the_error():
    _, console = shown([b"::warning::again\n" * 200, b"::error::the cause\n"])

    assert len(console.annotations) == 50
    assert console.annotations[-1].message == "the cause"


@given(st.lists(st.binary(max_size=8)))
def test_odd_bytes_cost_nothing_but_themselves(pieces):
    log, _ = shown([b"<", *(piece.replace(b":", b"") for piece in pieces), b">\n"], ["", " \n"])

    assert log == "<" + b"".join(pieces).replace(b":", b"").decode(errors="replace") + ">\n"


@given(
    secrets=st.lists(st.text("ab.é\n", min_size=1, max_size=6), max_size=3),
    text=st.text("ab.é\n", max_size=40),
    size=st.integers(1, 7),
)
def test_masking_does_not_depend_on_how_output_is_split(secrets, text, size):
    data = f"{text}\n".encode()

    log, _ = shown([data[n : n + size] for n in range(0, len(data), size)], secrets)

    assert log == Masker(secrets).mask(f"{text}\n")
    assert not any(secret.strip() in log for secret in secrets if secret.strip())
