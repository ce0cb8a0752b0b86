"""What the tests of the fleet share."""

import asyncio
import json
from unittest.mock import patch

from click.testing import CliRunner

from bot.cli.main import main
from bot.fleet.views import fleet_view

NOTE_GPUS = 'note "$FLOPGATE_JOB on $FLOPGATE_GPUS"'


async def fleet(world, *arguments, exit_code=0):
    """Runs `flopgate fleet` on a connection of its own, as an operator would."""

    def run():
        # Only the main thread may handle signals.
        with patch("bot.cli.admin.run_until_signalled", asyncio.run):
            return CliRunner().invoke(main, ["fleet", *arguments], env=world.environment)

    result = await asyncio.to_thread(run)
    assert result.exit_code == exit_code, result.output
    return result.output


async def listed(world, command="list"):
    return json.loads(await fleet(world, command, "--json"))


async def gpu_states(world):
    view = await fleet_view(world.parts.store, world.parts.clock())
    return {gpu.id: gpu.state for runner in view.runners for gpu in runner.gpus}
