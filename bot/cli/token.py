"""`flopgate token`."""

import click

from bot.cli.admin import operator_command, transaction


@click.group()
def token() -> None:
    """Make and revoke the tokens that runners sign in with."""


@token.command()
@click.argument("name")
@click.option(
    "--repo",
    "repositories",
    multiple=True,
    default=["*"],
    metavar="GLOB",
    help="The repositories whose jobs it may take, such as 'acme/*'.  [default: all]",
)
@operator_command
async def create(name: str, repositories: tuple[str, ...]) -> None:
    """Print a token for the runner NAME. Each machine needs its own."""
    async with transaction() as tx:
        created = await tx.runners.register(name, list(repositories))
        await tx.leases.void_tokens(name)
    click.echo(created)


@token.command()
@click.argument("name")
@operator_command
async def revoke(name: str) -> None:
    """Shut the runner NAME out. Its jobs go to other runners."""
    async with transaction() as tx:
        if not await tx.runners.revoke(name):
            raise click.ClickException(f"No runner called {name} has a token.")
        await tx.leases.void_tokens(name)


@token.command("list")
@operator_command
async def list_tokens() -> None:
    """Name the runners that have a token."""
    async with transaction() as tx:
        for runner in await tx.runners.all():
            click.echo(f"{runner.name}\t{' '.join(runner.repositories)}")
