"""Turns GitHub Actions workflows into one pipeline file."""

from bot.importer.convert import Imported, convert
from bot.importer.workflow import Note, WorkflowError, read_workflow

__all__ = ["Imported", "Note", "WorkflowError", "convert", "read_workflow"]
