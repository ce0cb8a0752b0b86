"""What a job's reason says of the machines that it met."""

from collections.abc import Sequence

from bot.model import Attempt
from bot.protocol import Outcome


def where(attempt: Attempt) -> str:
    if not attempt.gpus:
        return str(attempt.runner)
    return f"{attempt.runner} ({', '.join(gpu_called(gpu.id) for gpu in attempt.gpus)})"


def gpu_called(gpu_id: str) -> str:
    """NVIDIA's ids begin with the word themselves."""
    return gpu_id if gpu_id.startswith("GPU-") else f"GPU {gpu_id}"


def was_declined(attempt: Attempt) -> bool:
    return attempt.result is not None and attempt.result.declined


def may_blame_its_gpus(attempt: Attempt) -> bool:
    """A diff that a formatter made says nothing of the GPUs."""
    broke = attempt.outcome in (Outcome.FAILED, Outcome.TIMED_OUT)
    return bool(broke and attempt.gpus and attempt.result and attempt.result.changes is None)


def faults_of(attempts: Sequence[Attempt]) -> str:
    """A sentence to append, naming the latest fault of a machine; empty if there was none."""
    for attempt in reversed(attempts):
        if attempt.runner and attempt.result and attempt.outcome is Outcome.MACHINE_FAULT:
            reason = attempt.result.reason
            return f" Earlier the machine {where(attempt)} failed, not this commit: {reason}"
    return ""
