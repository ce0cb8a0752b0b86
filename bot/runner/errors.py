"""The errors that end a job, each with a sentence for the pull request's author."""

import structlog

from bot.protocol import Outcome

log = structlog.get_logger()


class RunnerError(Exception):
    """The runner itself cannot start or go on. The message is for its operator."""


class FolderInUseError(RunnerError):
    """Another runner has locked the work folder."""


class JobError(Exception):
    """The commit's own fault, unless a subclass says otherwise."""

    outcome = Outcome.FAILED

    def __init__(self, reason: str, log_tail: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.log_tail = log_tail


class TimedOutError(JobError):
    outcome = Outcome.TIMED_OUT


class MergeConflictError(JobError):
    outcome = Outcome.CONFLICT


class MachineError(JobError):
    """The machine's fault, so the job may be tried on another."""

    outcome = Outcome.MACHINE_FAULT


class CancelledByServerError(JobError):
    outcome = Outcome.CANCELLED

    def __init__(self) -> None:
        super().__init__("The job was cancelled.")


def as_job_error(error: BaseException) -> JobError:
    if isinstance(error, JobError):
        return error
    if isinstance(error, OSError):
        return MachineError(f"The runner's machine failed: {error}.")
    log.error("A job broke the runner", exc_info=error)
    return MachineError(f"The runner met an internal error, {type(error).__name__}.")
