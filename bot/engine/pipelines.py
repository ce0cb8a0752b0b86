"""Reads pipeline files without holding up the event loop: a huge one takes seconds."""

import asyncio

from bot.github.code import Code
from bot.pipeline.load import PipelineError
from bot.pipeline.schema import PIPELINE_PATH, Pipeline
from bot.policy.sources import read


async def read_ahead(*files: bytes | None) -> None:
    """`read` remembers its answers, so the policy then finds these ready."""
    await asyncio.to_thread(lambda: [read(file) for file in files])


async def pipeline_at(code: Code, sha: str) -> Pipeline | PipelineError | None:
    return await asyncio.to_thread(read, await code.file(sha, PIPELINE_PATH))
