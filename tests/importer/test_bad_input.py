import pytest

from tests.importer.conftest import flopgate

GOOD = (
    "name: é\non: push\njobs:\n  a:\n    runs-on: x\n    steps:\n      - run: |\n          make\n"
)
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))

BAD = {
    "empty": ("", 1, "not an Actions workflow"),
    "compose file": ("services:\n  db: {image: postgres}\n", 1, "not an Actions workflow"),
    "list": ("- on\n- jobs\n", 1, "not an Actions workflow"),
    "open quote": ('on: push\nname: "x\njobs: {}\n', 2, "never closed"),
    "flattened": ("on: push\njobs:\na:\nruns-on: x\nb:\nruns-on: x\n", 6, "lost its indentation"),
    "flattened, yet YAML": ("on: push\njobs:\na:\nruns-on: x\n", 2, "lost its indentation"),
    "page title": ("Fix it #1\n\nWorkflow file\n" + GOOD, 3, "starts on line 4"),
    "alias bomb": (BOMB, 6, "once any aliases are expanded"),
    "oversized": (GOOD + "#" * 1_000_000, 1, "over 1 MB"),
    "not UTF-8": ("\n" + GOOD.replace("é", "\udce9"), 2, "not UTF-8"),
    "same job twice": (GOOD + "  a: {}\n", 9, "Duplicate key `a`"),
    "steps as text": ("on: push\njobs:\n  a:\n    steps: make\n", 4, "`steps` must be a list"),
    "unknown need": (GOOD + "    needs: b\n", 9, "`b`, which is no job"),
    "cycle": (GOOD + "    needs: a\n", 9, "cycle"),
}


@pytest.mark.parametrize(("text", "line", "cause"), BAD.values(), ids=BAD)
def test_a_bad_file_is_refused_by_line_and_nothing_is_printed(tmp_path, text, line, cause):
    (good := tmp_path / "good.yml").write_text(GOOD)
    (bad := tmp_path / "bad.yml").write_text(text, errors="surrogateescape")

    result = flopgate("import", good, bad)

    assert (result.exit_code, result.stdout) == (2, "")
    assert f"{bad}:{line}: " in result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize("name", ["missing.yml", "."])
def test_an_unreadable_file_exits_2(tmp_path, name):
    result = flopgate("import", tmp_path / name)

    assert result.exit_code == 2
    assert f"Cannot read {tmp_path / name}" in result.stderr


def test_a_file_saved_on_windows_reads_like_a_clean_one(imported):
    clean = imported(GOOD).text

    assert imported("\N{BYTE ORDER MARK}" + GOOD.replace("\n", "\r\n")).text == clean
