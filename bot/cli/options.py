"""Options that several commands take."""

import click

from bot.model import Inputs
from bot.pipeline.inputs import InputError, input_values
from bot.pipeline.schema import Pipeline

input_option = click.option(
    "--input", "inputs", multiple=True, metavar="NAME=VALUE", help="Repeat it for more."
)


def typed_inputs(pipeline: Pipeline, pairs: tuple[str, ...]) -> Inputs:
    """Just the inputs that were given, checked against their declarations."""
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"write {pair} as NAME=VALUE", param_hint="--input")
    given = dict(pair.split("=", 1) for pair in pairs)
    try:
        values = input_values(pipeline.inputs, given)
    except InputError as error:
        raise click.BadParameter(str(error), param_hint="--input") from error
    return {name: value for name, value in values.items() if name.lower() in map(str.lower, given)}
