"""The serving, throughput and latency benchmarks of vLLM and sglang."""

import re
from collections.abc import Mapping
from typing import Any

from bot.results.records import Reading, Record, label, scalars

_MARKS = ("output_throughput", "tokens_per_second", "avg_latency")
_RATES = {
    "request_throughput": "req/s",
    "requests_per_second": "req/s",
    "request_goodput": "req/s",
    "input_throughput": "tok/s",
    "output_throughput": "tok/s",
    "total_token_throughput": "tok/s",
    "tokens_per_second": "tok/s",
}
_RENAMED = {"total_throughput": "total_token_throughput", "request_goodput:": "request_goodput"}
_LATENCY = re.compile(r"(mean|median|p[\d.]+)_\w+_ms")
_NAMES = ("model_id", "tag", "label", "deployment", "dataset_name")
_SETTINGS = {
    "request_rate": "rate",
    "max_concurrency": "concurrency",
    "batch_size": "batch",
    "input_len": "in",
    "random_input_len": "in",
    "output_len": "out",
    "random_output_len": "out",
    "sharegpt_output_len": "out",
    "num_prompts": "prompts",
    "num_requests": "prompts",
}
_OTHER_SETTINGS = ("burstiness", "random_range_ratio")
_SERVER_SETTINGS = ("tp_size", "dp_size", "ep_size", "pp_size", "attention_backend", "quantization")
_NOT_A_SETTING = re.compile(r"date|time|(^|_)(run|id|uuid|seed|rep|repeat|trial)(_|$)", re.I)
_ONE_BATCH = re.compile(r"(prefill|(median|avg)_decode|total|overall)_(latency|throughput)")


def recognises_one_batch(document: Any) -> bool:
    """sglang's `bench_one_batch`. Its `bench_one_batch_server` is read as a serving run."""
    return not recognises(document) and any(
        isinstance(run, dict) and {"prefill_latency", "batch_size"} <= run.keys()
        for run in _runs(document)
    )


def read_one_batch(document: Any) -> list[Record]:
    return [
        Record(
            " ".join(_sizes(run)),
            [
                Reading(key, value, "s" if key.endswith("latency") else "tok/s")
                for key, value in run.items()
                if _ONE_BATCH.fullmatch(key)
            ],
            scalars(run),
            needs_file_name=True,
            # People call one side's run `before`, and the other's `after`.
            settings={"run_name": run.get("run_name")},
        )
        for run in _runs(document)
    ]


def recognises(document: Any) -> bool:
    return any(isinstance(run, dict) and run.keys() & _MARKS for run in _runs(document))


def read(document: Any) -> list[Record]:
    return [_record(run) for run in _runs(document)]


def _runs(document: Any) -> list[Any]:
    return document if isinstance(document, list) else [document]


def _record(run: Any) -> Record:
    fields = {_RENAMED.get(key, key): value for key, value in scalars(run).items()}
    fields |= {mark: None for mark in _MARKS if run.get(mark, 0) is None}
    server = run.get("server_info") or {}
    if model := fields.get("model") or server.get("model_path"):
        fields.setdefault("model_id", model)
    words = [label(fields[key]) for key in _NAMES if fields.get(key)]
    return Record(
        " ".join(words + _sizes(fields)),
        [reading for key, value in fields.items() if (reading := _reading(key, value))],
        fields,
        error=_lost_requests(fields, run.get("errors")),
        needs_file_name="model_id" not in fields,
        identity=_unnamed_settings(fields, server),
        # sglang does not say how many it sent, so only the other side's count shows a loss.
        completed=None if "num_prompts" in fields else _count(fields.get("completed")),
    )


def _sizes(run: Mapping[str, Any]) -> list[str]:
    return [f"{short}={label(run[key])}" for key, short in _SETTINGS.items() if key in run]


def _unnamed_settings(fields: Mapping[str, Any], server: Mapping[str, Any]) -> str:
    """What else tells two runs apart, such as the backend or vLLM's `--metadata`."""
    settings = {
        key: value
        for key, value in fields.items()
        if (isinstance(value, str) or key in _OTHER_SETTINGS)
        and not (key in _SETTINGS or _NOT_A_SETTING.search(key) or _reading(key, value))
    }
    return repr((sorted(settings.items()), [server.get(key) for key in _SERVER_SETTINGS]))


def _count(value: Any) -> int | None:
    """vLLM's `--metadata` writes numbers as text."""
    return int(label(value)) if re.fullmatch(r"[0-9]{1,18}", label(value)) else None


def _reading(key: str, value: Any) -> Reading | None:
    if key in _RATES:
        return Reading(key, value, _RATES[key], main=key != "request_goodput")
    if _LATENCY.fullmatch(key):
        return Reading(key, value, "ms", main=key.startswith("median"))
    if key in ("avg_latency", "latency", "last_ttft"):
        return Reading(key, value, "s", main=key == "avg_latency")
    return Reading(key, value, "tok/s", main=False) if key == "overall_throughput" else None


def _lost_requests(fields: Mapping[str, Any], errors: Any) -> str | None:
    """A server that drops requests looks faster for it."""
    completed, sent = _count(fields.get("completed")), _count(fields.get("num_prompts"))
    if completed is not None and sent is not None and completed < sent:
        return f"only {completed} of {sent} requests completed"
    listed = sum(map(bool, errors)) if isinstance(errors, list) else 0
    if failed := _count(fields.get("failed")) or listed:
        return f"{failed} of its requests failed"
    return "no request completed" if completed == 0 else None
