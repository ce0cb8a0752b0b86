from bot.pipeline.load import parse
from bot.policy.commands.table import commands_of
from bot.render import macro
from tests.service.pipelines import gated
from tests.support.needs import ROOT


def test_the_guide_shows_the_command_table():
    commands = list(commands_of(parse(gated().encode())).values())
    table = macro("replies.md.j2", "help", commands=commands, aliases={}).partition("\n\n")[0]

    assert table in (ROOT / "docs/pull-requests.md").read_text(), f"Paste this in:\n{table}"


def test_a_gate_keeps_a_name_that_a_later_release_gave_to_a_command():
    file = gated().replace("run-ci-extra", "bisect")

    assert "bisect" in commands_of(parse(file.encode()))["bisect"].labels
