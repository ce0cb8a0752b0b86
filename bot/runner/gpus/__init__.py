"""The machine's GPUs: finding them, judging their health, and giving a job only its own."""

from bot.runner.gpus.discovery import discover

__all__ = ["discover"]
