import asyncio
import signal

import click
from click.testing import CliRunner

from bot.cli.admin import operator_command


def test_a_command_that_a_signal_cuts_short_does_not_claim_success():
    @click.command()
    @operator_command
    async def interrupted():
        signal.raise_signal(signal.SIGTERM)
        await asyncio.Event().wait()

    result = CliRunner().invoke(interrupted)

    assert (result.exit_code, result.output) == (1, "Aborted!\n")
