"""The `flopgate` command."""

import gc
import sys
from importlib import import_module
from importlib.util import find_spec
from keyword import iskeyword
from types import ModuleType

import click
from click.shell_completion import CompletionItem

# Each command's module and summary. A module is imported only to run its command.
COMMANDS = {
    "adopt": ("adopt", "Print a pipeline file that serves Actions workflows as they are."),
    "api-token": ("access", "Make and revoke the tokens of the API and the remote command line."),
    "artifacts": ("outputs", "Fetch what a run's jobs saved."),
    "audit": ("access", "Print the latest commands and operators' changes, as JSON lines."),
    "backup": ("backup", "Copy the database, logs and artifacts to FOLDER, while the server runs."),
    "bench": ("bench", "Compare the working tree's speed with a commit's, by running COMMAND."),
    "bisect": ("bisect", "Find the commit of the default branch that broke or slowed JOB."),
    "check": ("check", "Report every mistake in a pipeline file, by line."),
    "compare": ("results", "Judge head's benchmark results against base's."),
    "completion": ("completion", "Print a script that completes commands and options in a shell."),
    "demo": ("sandbox", "Play one pull request, from a closed gate to a benchmark table."),
    "doctor": (
        "doctor",
        "Check a server, a GPU machine or a cluster, and say how to fix each fault.",
    ),
    "fleet": ("fleet", "Show and manage the runners, their GPUs and the queue."),
    "import": ("importer", "Print a pipeline file that does what Actions workflows do."),
    "logs": ("outputs", "Print the log of a run's JOB."),
    "notify": ("notify", "Manage where notifications are sent."),
    "plan": ("plan", "Say, job by job, what would run on a trusted commit, and why."),
    "restore": ("backup", "Fill an empty database and store from the back-up in FOLDER."),
    "results": ("results", "Show a benchmark FILE's measurements, or a JUnit report's tests."),
    "run": ("run", "Run JOB, and the jobs it needs, on a copy of the working tree."),
    "runner": ("runner", "Run jobs on this machine, or in a cluster."),
    "runs": ("runs", "Show, follow, cancel and rerun the server's runs."),
    "sandbox": ("sandbox", "Serve a fake GitHub, the bot and a runner on this machine."),
    "schema": ("check", "Print the pipeline file's JSON schema, for editors."),
    "secret": ("credentials", "Manage the values that jobs read as ${{ secrets.NAME }}."),
    "serve": ("server", "Answer GitHub's webhooks and the runners."),
    "setup": ("setup", "Register the GitHub App, and write its settings to flopgate.env."),
    "start": ("start", "Start a run by hand, with every gate open."),
    "token": ("credentials", "Make and revoke the tokens that runners sign in with."),
    "worker": ("server", "Do the server's work in a separate process, woken through Redis."),
}
RUNNER_COMMANDS = ("completion", "doctor", "runner")
IS_RUNNER_ONLY = find_spec("bot.service") is None
INSTALLED = RUNNER_COMMANDS if IS_RUNNER_ONLY else tuple(COMMANDS)


def _load(name: str) -> ModuleType:
    """Modules last as long as the process, and collecting among them takes a third of the time."""
    if name not in sys.modules:
        gc.disable()
        try:
            import_module(name)
        finally:
            gc.freeze()
            gc.enable()
    return sys.modules[name]


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(INSTALLED)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        if cmd_name not in INSTALLED:
            raise click.ClickException(
                f"This is the runner-only install. `flopgate {cmd_name}` needs the whole one."
            )
        module = _load(f"bot.cli.{COMMANDS[cmd_name][0]}")
        name = cmd_name.replace("-", "_") + "_" * iskeyword(cmd_name)
        command: click.Command = getattr(module, name)
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """Click's own would import every command, for its summary."""
        names = [name for name in INSTALLED if name.startswith(incomplete)]
        commands = [CompletionItem(name, help=COMMANDS[name][1]) for name in names]
        options = [name for option in self.get_params(ctx) for name in option.opts]
        wanted = [name for name in options if incomplete and name.startswith(incomplete)]
        return commands + list(map(CompletionItem, wanted))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, COMMANDS[name][1]) for name in INSTALLED])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="flopgate-runner" if IS_RUNNER_ONLY else "flopgate")
def main() -> None:
    """CI for projects whose tests need scarce GPUs."""
