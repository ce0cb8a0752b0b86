"""Runs a command's coroutine, with its signals, its logging and its errors."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

import click
import structlog

T = TypeVar("T")

# New objects. At Python's own 700, collecting slows a large reconcile by a fifth.
COLLECT_AFTER = 3000


def run_until_signalled(work: Coroutine[Any, Any, T], *expected: type[Exception]) -> T | None:
    """None if a signal cancelled the work. An expected error is shown as its message."""

    async def guarded() -> T | None:
        task = asyncio.create_task(work)

        def stop() -> None:
            if not task.cancelling():  # A second signal must not cut the clean-up short.
                task.cancel()

        hangup = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
        for number in (signal.SIGTERM, signal.SIGINT, *hangup):  # `nohup` ignores the last.
            asyncio.get_running_loop().add_signal_handler(number, stop)
        await asyncio.wait([task])
        return None if task.cancelled() else task.result()

    gc.set_threshold(COLLECT_AFTER)
    expected += (OSError,)
    try:
        return asyncio.run(guarded())
    except expected as error:
        raise click.ClickException(str(error)) from error


def log_to_stderr(level: int = logging.INFO) -> None:
    """Readable on a terminal, and JSON lines anywhere else."""
    plain = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    json_lines = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    processors: list[Any] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        *([plain] if sys.stderr.isatty() else json_lines),
    ]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
    # What asyncio, aiohttp and SQLAlchemy log has nowhere else to go, and so comes here.
    formatter = structlog.stdlib.ProcessorFormatter
    assert logging.lastResort
    logging.lastResort.setFormatter(
        formatter(processors=[formatter.remove_processors_meta, *processors])
    )
