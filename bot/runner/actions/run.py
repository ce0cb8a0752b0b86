"""One just-in-time runner, from its registration to the end of its one job."""

import asyncio
import re
from pathlib import Path
from typing import Protocol

import structlog

from bot.asyncutil import first_of, in_thread, within
from bot.protocol import ActionsRelease, Admission, Assignment, JobOrigin, Outcome, Result
from bot.runner.actions import hook
from bot.runner.actions.gpu_access import GpuAccess
from bot.runner.actions.program import LISTENER, ActionsProgram, link_into
from bot.runner.errors import JobError, MachineError, as_job_error
from bot.runner.executors.base import OutputSink, ProcessSpec
from bot.runner.executors.docker.job_containers import JobContainers
from bot.runner.executors.host import HostExecutor
from bot.runner.machine.resources import MachineResources

ADMISSION_SECONDS = 60
"""How long the hook waits for a server that is away, before it refuses the job."""
IDLE_SECONDS = 300
"""For the registration, and then for a job. The server ends an idle runner sooner."""

_JOB_STARTED = re.compile(rb"Z: Running job: ")
_JOB_ENDED = re.compile(rb"completed with result: (\w+)\s*$", re.MULTILINE)
_TOO_OLD = re.compile(rb"deprecated|too old", re.IGNORECASE)
_WANTS_UPDATE = (3, 4, 7)
_OUTCOMES = {
    b"Succeeded": Outcome.PASSED,
    b"Failed": Outcome.FAILED,
    b"Canceled": Outcome.CANCELLED,
}
_KEPT_BYTES = 2**14

log = structlog.get_logger()


class ActionsServices(Protocol):
    """What the server does for a just-in-time runner."""

    async def actions_release(self) -> ActionsRelease: ...

    async def jit_config(self) -> str: ...

    async def admission(self, origin: JobOrigin) -> Admission: ...


class ActionsRun:
    """Await `run`, and then `clean_up`. End it early with `stop`, not by cancelling."""

    current_step = ""
    """Only GitHub knows its steps."""

    def __init__(
        self,
        assignment: Assignment,
        machine: MachineResources,
        services: ActionsServices,
        output: OutputSink,
    ) -> None:
        self._assignment, self._machine, self._services = assignment, machine, services
        self._output = output
        self._stopped: asyncio.Future[JobError] = asyncio.get_running_loop().create_future()
        self._has_job = asyncio.Event()
        self._said = b""
        self._admission: Admission | None = None
        self._folder: Path | None = None
        self._executor: HostExecutor | None = None

    def stop(self, cause: JobError) -> None:
        if not self._stopped.done():
            self._stopped.set_result(cause)

    async def run(self) -> Result:
        try:
            result = await first_of(self._work(), self._until_stopped())
        except Exception as error:
            cause = as_job_error(error)
            result = Result(outcome=cause.outcome, reason=cause.reason)
        self._say(result.reason or "The job passed.")
        return result

    async def clean_up(self) -> None:
        """Raises MachineError while a process or container is left. May be repeated."""
        if self._executor:
            await self._executor.stop()
        if folder := self._folder:
            self._folder = None
            await self._machine.remove_job_folder(folder)

    async def _until_stopped(self) -> Result:
        raise await asyncio.shield(self._stopped)

    async def _work(self) -> Result:
        if (program := self._machine.actions_program) is None:
            raise MachineError(f"The runner {self._machine.config.name} takes no Actions jobs.")
        if program.problem:
            return _declined(program.problem)
        installation = await program.folder(self._services.actions_release)
        code = await self._listen(installation)
        if not self._has_job.is_set() and (code in _WANTS_UPDATE or _TOO_OLD.search(self._said)):
            return await self._too_old(program, installation)
        return self._result(code)

    async def _listen(self, installation: Path) -> int:
        """Runs the program, which ends after one job."""
        machine, task, gpus = self._machine, self._assignment.task, self._assignment.gpus
        folder = self._folder = machine.work.take_job_folder(f"{task.repository_id} {task.name}")
        root, job_id = folder / "runner", machine.new_job_id()
        access = GpuAccess(gpus, task.gpus == "all" and not machine.config.excluded_gpus)
        containers = JobContainers(machine.engine, job_id, [folder]) if machine.engine else None
        tag = f"{machine.process_tag}{job_id}/"
        self._executor = HostExecutor(tag, {}, containers, machine.config.grace_seconds)
        env = {
            "PATH": access.search_path(folder, job_id),
            hook.VARIABLE: str(hook.write_script(folder)),
            "ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE": "1",
        }
        await in_thread(link_into, root, installation)
        try:
            async with asyncio.timeout(IDLE_SECONDS):
                env["ACTIONS_RUNNER_INPUT_JITCONFIG"] = await self._services.jit_config()
        except TimeoutError:
            raise MachineError("The runner could not be registered with GitHub in time.") from None
        names = ", ".join(f"{gpu.name} ({gpu.id})" for gpu in gpus) or "no GPU"
        greeting = f"Flopgate runs this job on {machine.config.name}, with {names}."
        self._say(f"GitHub's runner program starts with {names}. The job's own log is in Actions.")
        spec = ProcessSpec([str(root / LISTENER), "run"], root, env)
        async with hook.answering(folder, self._admit, access.variables, greeting):
            return await first_of(self._executor.run(spec, self._hear), self._fail_if_idle())

    async def _fail_if_idle(self) -> int:
        try:
            await within(self._has_job.wait(), IDLE_SECONDS)
        except TimeoutError:
            raise MachineError("GitHub's runner program was given no job.") from None
        return await asyncio.Future[int]()

    async def _admit(self, origin: JobOrigin | None) -> Admission:
        """Without the server's yes, nothing is admitted."""
        self._has_job.set()
        self._admission = _not_admitted("The runner was stopped.")
        try:
            if origin is None:
                raise MachineError("GitHub's runner program did not say which job this is.")
            async with asyncio.timeout(ADMISSION_SECONDS):
                self._admission = await self._services.admission(origin)
        except TimeoutError:
            self._admission = _not_admitted("Flopgate's server, or GitHub, could not be reached.")
        except JobError as error:
            self._admission = _not_admitted(error.reason)
        return self._admission

    async def _too_old(self, program: ActionsProgram, installation: Path) -> Result:
        await program.note_too_old(installation, self._services.actions_release)
        if program.problem:
            log.warning("Taking no Actions jobs", reason=program.problem)
        return _declined(program.problem or "GitHub's runner program was too old, and is updated.")

    def _result(self, code: int) -> Result:
        """The check goes by GitHub's conclusion. This says whose fault a failure was."""
        admission, endings = self._admission, _JOB_ENDED.findall(self._said)
        if admission and admission.state != "admitted":
            outcome = Outcome.CANCELLED if admission.state == "refused" else Outcome.MACHINE_FAULT
            return Result(outcome=outcome, reason=f"The job was refused. {admission.reason}")
        if not endings or endings[-1] not in _OUTCOMES:
            last = self._said.decode(errors="replace").strip().rpartition("\n")[2][:300]
            raise MachineError(f"GitHub's runner program ended with {code} and no result: {last}")
        if (outcome := _OUTCOMES[endings[-1]]) is Outcome.PASSED:
            return Result(outcome=outcome)
        return Result(outcome=outcome, reason=f"Actions ended the job as {outcome}.")

    def _hear(self, data: bytes) -> None:
        self._output(data)
        self._said = (self._said + data)[-_KEPT_BYTES:]
        if _JOB_STARTED.search(self._said):
            self._has_job.set()

    def _say(self, line: str) -> None:
        self._output(f"{line}\n".encode())


def _declined(reason: str) -> Result:
    return Result(outcome=Outcome.MACHINE_FAULT, declined=True, reason=reason)


def _not_admitted(reason: str) -> Admission:
    return Admission(state="machine_fault", reason=f"{reason} The job runs again by itself.")
