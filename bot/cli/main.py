"""The `flopgate` command."""

from importlib import import_module
from keyword import iskeyword

import click

# Each is imported only when it is used, so that `flopgate check` need not load a server.
COMMANDS = {
    "audit": "audit",
    "check": "check",
    "compare": "results",
    "demo": "sandbox",
    "doctor": "doctor",
    "fleet": "fleet",
    "import": "importer",
    "plan": "plan",
    "results": "results",
    "run": "run",
    "runner": "runner",
    "sandbox": "sandbox",
    "schema": "check",
    "secret": "secret",
    "serve": "server",
    "setup": "setup",
    "start": "start",
    "token": "token",
    "worker": "server",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"bot.cli.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name + "_" * iskeyword(cmd_name))
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="flopgate")
def main() -> None:
    """CI for projects whose tests need scarce GPUs."""
