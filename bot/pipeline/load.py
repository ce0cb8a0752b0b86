"""Turns the bytes of a pipeline file into a `Pipeline`, or into every mistake that it has."""

from pydantic import ValidationError

from bot.pipeline.document import read_document
from bot.pipeline.order import job_order
from bot.pipeline.problems import PipelineError, Problem
from bot.pipeline.schema import Pipeline

__all__ = ["MAX_PIPELINE_BYTES", "PipelineError", "Problem", "job_order", "parse"]

MAX_PIPELINE_BYTES = 1_000_000


def parse(data: bytes) -> Pipeline:
    if len(data) > MAX_PIPELINE_BYTES:
        raise PipelineError([Problem(1, "The file is over 1 MB. Move scripts into files.")])
    document = read_document(data.decode("utf-8-sig"))
    try:
        return Pipeline.model_validate(document.root.plain())
    except ValidationError as error:
        raise PipelineError(
            Problem(document.line_of(e["loc"]), f"{e['loc']}: {e['msg']}") for e in error.errors()
        ) from None
