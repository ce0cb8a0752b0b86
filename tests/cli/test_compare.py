"""The flags of `flopgate compare`. tests/results has its verdicts."""

import pytest
from click.testing import CliRunner

from bot.cli.results import compare


@pytest.mark.parametrize("threshold", ["5%,50%", "gemm=1us,9us"])
def test_a_second_limit_of_one_kind_does_not_replace_the_first(tmp_path, threshold):
    file = tmp_path / "out.csv"
    file.write_text("name,time_us\ngemm,100\n")

    result = CliRunner().invoke(
        compare, [f"--base={file}", f"--head={file}", f"--threshold={threshold}"]
    )

    assert result.exit_code == 2
    assert "at most one percentage and one amount" in result.stderr
