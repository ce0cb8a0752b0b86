"""Rewrites the paths in `flopgate bench`'s command, so that each side runs its own copy."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import click

from bot.cli.checkout import LocalCheckout
from bot.cli.common import BadInputError


def command_for_copies(checkout: LocalCheckout, command: Sequence[str], builds: bool) -> list[str]:
    """`builds` says that there is a --setup, which can make a program that git ignores."""
    words: list[str] = []
    for word in command:
        option = found[0] if (found := re.match(r"[\w-]+=", word)) else ""
        words.append(option + _path_for_copies(checkout, word[len(option) :], builds, not words))
    return words


def _path_for_copies(checkout: LocalCheckout, word: str, builds: bool, is_program: bool) -> str:
    if os.sep not in word:
        return word
    # A program's own link is not followed, or a venv's Python would become the system's.
    folder, name = (word, "") if os.path.isdir(word) else os.path.split(word)  # noqa: PTH112
    path = Path(os.path.realpath(folder), name)
    if path.is_relative_to(checkout.root):
        if checkout.ignores(path):
            if _is_in_an_environment(path):
                return str(path)
            if is_program or (path.is_file() and os.access(path, os.X_OK)):
                if not builds:
                    raise BadInputError(
                        f"{word} is not copied, since git ignores it. Build it with --setup."
                    )
            elif word.startswith(os.sep):
                click.echo(f"Both sides share {word}, since git ignores it.", err=True)
                return word
        if word.startswith(os.sep):
            word = os.path.join(os.curdir, os.path.relpath(path))  # noqa: PTH118
    if re.search(rf"{re.escape(str(checkout.root))}(?![\w.-])", word):
        raise BadInputError(
            f"{word} would lead both sides to the working tree. Use a relative path."
        )
    return word


def _is_in_an_environment(program: Path) -> bool:
    return any((program.parent.parent / name).exists() for name in ("pyvenv.cfg", "conda-meta"))
