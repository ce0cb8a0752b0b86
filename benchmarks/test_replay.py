import json

import pytest
from click.testing import CliRunner

from benchmarks import replay
from tests.support.judge_trials import RECORDINGS


@pytest.mark.parametrize("more", [[], ["--history"]])
@pytest.mark.parametrize("name", ["h200_liger.csv", "h200_liger_lockstep.csv"])
def test_a_replay_gives_json_for_either_format(name, more):
    arguments = ["--json", "--trials", "2", *more, str(RECORDINGS / name)]

    figures = json.loads(CliRunner().invoke(replay.main, arguments).stdout)

    assert [*figures, *figures["caught"]] == ["false_alarms", "rounds", "caught", "3", "5", "10"]


@pytest.mark.parametrize("text", ["", "a,b\n1,2\n", "run,case,median_us\n0,a,0\n1,a,1\n2,a,1\n"])
def test_a_file_that_is_no_recording_is_refused(text, tmp_path):
    (tmp_path / "file.csv").write_text(text)

    result = CliRunner().invoke(replay.main, ["--json", str(tmp_path / "file.csv")])

    assert (result.exit_code, "is no recording" in result.stderr) == (2, True)
