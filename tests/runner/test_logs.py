import base64
import re
import subprocess
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.protocol import MAX_LOG_BYTES
from bot.runner.agent.attempt import LogBuffer
from bot.runner.logs.job_log import JobLog, StepOutput
from bot.runner.logs.masking import Masker

KEY = "-----BEGIN KEY-----\nfirst-dummy-line\nsecond-dummy-line"
TOKEN = "hf_Dummy?Token>For'Tests/0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOP"


def shown(pieces, secrets=()):
    log = bytearray()
    job_log = JobLog(log.extend, Masker(secrets))
    output = StepOutput(job_log)
    for piece in pieces:
        output.feed(piece)
    output.feed(b"", final=True)
    return log.decode(), job_log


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


@pytest.mark.slow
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


@pytest.mark.slow
def test_memory_stays_bounded_for_a_line_that_looks_like_a_command(tmp_path):
    buffer = LogBuffer(tmp_path)
    output = StepOutput(JobLog(buffer.write, Masker([KEY])))
    tracemalloc.start()
    for _ in range(1500):
        output.feed(b"::error::" + b"x" * 2**16)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    buffer.close()

    assert peak < 16 * 2**20


def test_commands_are_obeyed_and_groups_stay_in_the_log():
    log, job_log = shown(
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
    assert [tuple(each.model_dump().values()) for each in job_log.annotations] == [
        ("warning", "one\ntwo", "T", "a,b.py", 3),
        ("notice", "unfinished", None, None, None),
    ]


def test_a_flood_of_warnings_is_bounded_and_keeps_the_error():
    _, job_log = shown([b"::warning::again\n" * 200, b"::error::the cause\n"])

    assert len(job_log.annotations) == 50
    assert job_log.annotations[-1].message == "the cause"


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


def printed_by(script):
    env = {"T": TOKEN, "PATH": "/usr/bin:/bin"}
    return subprocess.check_output(["bash", "-c", f"exec 2>&1; {script}"], env=env)


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(
    "script",
    [
        'echo "$T" | base64',
        'printf "user:%s" "$T" | base64',
        'printf "u:%s:rest" "$T" | base64 -w 64 | tr +/ -_',
        'printf "%054d:%s" 0 "$T" | base64',
        'printf "%040d:%s" 0 "$T" | base64 | sed "s/$/\r/"',
        'printf "%040d:%s" 0 "$T" | base64 | sed "s/^/  /"',
        "env | grep --color=always hf_",
        "env | grep --color=always '[0-9a-f]'",
        'echo "$T" | iconv -t UTF-16LE',
        'printf "\\e]8;;https://%s@example.com\\alink\\n" "$T"',
        'printf %s "$T" | od -An -v -tx1 -w30 | tr -d " "',
        'set -x; : "$T"',
    ],
)
def test_a_secret_is_masked_however_a_tool_prints_it(script, size):
    data = printed_by(script)

    log, _ = shown([data[n : n + size] for n in range(0, len(data), size)], [TOKEN])

    readable = re.sub(r"\x1b\[[\d;]*[mK]|[\0\n]", "", log).replace("-", "+").replace("_", "/")
    raw = TOKEN.encode()
    forms = [TOKEN, raw.hex(), *(base64.b64encode(raw[n:]).decode() for n in range(3))]
    assert "***" in log
    assert not any(form[n : n + 6] in readable for form in forms for n in range(len(form) - 5))


@given(
    secrets=st.lists(st.text("ab", min_size=2, max_size=6), max_size=3),
    parts=st.lists(st.sampled_from(["a", "b", "\x1b[1m", "\x1b[K", "\0", "\n"]), max_size=30),
    size=st.integers(1, 7),
    others=st.sampled_from([0, 30]),
)
def test_terminal_codes_hide_no_secret_among_few_masks_or_many(secrets, parts, size, others):
    text = "".join(parts) + "\n"
    pieces = [text[n : n + size].encode() for n in range(0, len(text), size)]

    log, _ = shown(pieces, [*secrets, *(f"other-mask-{n}" for n in range(others))])

    assert log == Masker(secrets).mask(text)
    assert not any(secret in re.sub(r"\x1b\[1?.|\0", "", log) for secret in secrets)


@pytest.mark.parametrize(
    "redraw",
    [
        "\r{n} of 3000",
        "{n} of 3000\r",
        "\x1b[2K\x1b[1G\x1b[32m{n} of 3000",
        "layer\n{n} of 3000\n\x1b[2A",
        "\router\n\r{n} of 3000\x1b[A",
        "{n} of 3000.",
    ],
)
@pytest.mark.parametrize("size", [7, 2**16])
def test_a_progress_bar_does_not_push_the_error_out_of_the_excerpt(redraw, size):
    text = "error: no kernel image\r\n" + "".join(redraw.format(n=n) for n in range(3000))
    output = StepOutput(JobLog(lambda _: None, Masker()))

    for n in range(0, len(text), size):
        output.feed(text[n : n + size].encode())

    assert output.tail().startswith("error: no kernel image\n")
    assert " 1500 of" not in f" {output.tail()}".replace(".", " ").replace("\n", " ")


async def test_an_annotation_lands_on_its_file_however_its_path_is_written(either_rig):
    either_rig.repo.commit(dict.fromkeys(["src/k.cu", "src/pkg/a.py", "k.cu", "lib/only.h"], ""))
    paths = {
        "$GITHUB_WORKSPACE/src/k.cu": "src/k.cu",
        "$GITHUB_WORKSPACE/k.cu": "k.cu",
        "$GITHUB_WORKSPACE/made.cu": "made.cu",
        "./k.cu": "src/k.cu",
        "src/k.cu": "src/k.cu",
        "../lib/only.h": "lib/only.h",
        "../../../src/k.cu": "src/k.cu",
        "only.h": "lib/only.h",
        "/other/mount/src/pkg/a.py": "src/pkg/a.py",
        "/usr/lib/python3/site-packages/pkg/a.py": "src/pkg/a.py",
        "/usr/include/cub/k.cu": "/usr/include/cub/k.cu",
    }
    script = "\n".join(f"echo ::error file={path},line=1::bad" for path in paths)

    attempt = await either_rig.passes({"run": script, "working-directory": "src"})

    assert [each.path for each in attempt.result.annotations] == list(paths.values())


def test_a_labelled_line_without_an_end_is_not_held_for_ever():
    log = bytearray()
    output = StepOutput(JobLog(log.extend, Masker([TOKEN])), label="base")

    output.feed(b"." * 2**16 + TOKEN[:9].encode())
    assert not log
    output.feed(TOKEN[9:].encode() + b"!")

    assert log.decode() == f"[base] {'.' * 2**16}***!\n"
    assert "[base]" not in output.tail()
