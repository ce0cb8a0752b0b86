"""One side of a job: its checkout, and the executor that runs its steps."""

from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import docker

from bot.asyncutil import in_thread
from bot.pipeline import value_rules
from bot.pipeline.container import image_name, written_part
from bot.pipeline.spec import ContainerSpec, Spec
from bot.protocol import Side
from bot.runner.benchmark.side_executors import (
    HostSideExecutor,
    ReadOnlySideExecutor,
    SideExecutor,
    VolumeSideExecutor,
)
from bot.runner.errors import JobError, MachineError
from bot.runner.executors.base import Executor
from bot.runner.executors.docker.client import DockerClient
from bot.runner.executors.docker.container import CONTAINER_FOLDERS
from bot.runner.executors.docker.executor import DockerExecutor
from bot.runner.executors.docker.images import ImageResolver
from bot.runner.executors.docker.job_containers import JOB_LABEL, JobContainers
from bot.runner.executors.docker.options import ContainerOptions
from bot.runner.executors.host import HostExecutor
from bot.runner.executors.runtime import ContainerRequest, RunningContainer
from bot.runner.git.checkout import update_submodules
from bot.runner.gpus.isolation import ContainerGpuAccess, host_variables
from bot.runner.job import known_ahead
from bot.runner.job.context import JobContext
from bot.runner.job.folders import MountedSideFolders, SideFolders
from bot.runner.job.junit import JUnitReports
from bot.runner.job.steps import StepRunner
from bot.runner.job.variables import JobVariables, checked
from bot.runner.logs.job_log import JobLog
from bot.runner.transfers import restored_paths
from bot.runner.transfers.artifacts_and_caches import WorkspaceTransfers


@dataclass(frozen=True)
class PreparedWorkspace:
    """A checkout that was made while its job was queued, with what was restored into it."""

    path: Path
    commit: str
    transfers: WorkspaceTransfers
    log: list[str]


class JobEnvironment:
    """Call `check_out`, `run_steps`, `stop` and `destroy`. After `stop` it can start over."""

    commit: str
    variables: JobVariables
    transfers: WorkspaceTransfers

    def __init__(self, context: JobContext, side: Side, job_log: JobLog, folder: Path) -> None:
        self.context = context
        self.side = side
        self.job_log = job_log
        runtime = context.machine.container_runtime
        self.shared_container = runtime if isinstance(runtime, RunningContainer) else None
        self._folders = (
            MountedSideFolders(
                context, side, folder, self.shared_container.mounted(int(folder.name))
            )
            if self.shared_container
            else SideFolders(context, side, folder)
        )
        self.steps: StepRunner | None = None
        self.reports: JUnitReports | None = None
        self.is_benchmark_side = False
        self.side_executor: SideExecutor | None = None
        self._options_used: ContainerOptions | None = None
        self._id = context.machine.new_job_id()
        self._executor: Executor | None = None

    @property
    def workspace(self) -> Path:
        return self._folders.workspace

    @property
    def scratch(self) -> Path:
        return self._folders.scratch

    async def prepare(self) -> None:
        """All that comes before the steps and needs no secret. It runs none of the job's code."""
        task = self.context.task
        self._folders.uses_pool = False
        await self._check_out(None)
        with suppress(JobError):  # The job's own try has its credentials, and its Dockerfile.
            declared, container = task.job.container, self._container()
            if declared and container and known_ahead.is_known(task, declared.image):
                pulled_only = container.model_copy(update={"dockerfile": None, "credentials": None})
                await self._image(pulled_only, JobLog(lambda _: None, self.job_log.masker))
        if not known_ahead.needs_bare_checkout(task):
            await self.transfers.restore_artifacts(self.side.artifacts)
            caches = takewhile(partial(known_ahead.is_known, task), task.job.cache)
            await self.transfers.restore_first_caches(caches)

    async def check_out(self, prepared: PreparedWorkspace | None = None) -> None:
        # The commit is not in the step's name, by which idle GPU time is added up.
        with self.job_log.step(f"Check out {self.side.label}"):
            self.job_log.info(f"Commit {self.side.sha}")
            await self._check_out(prepared)

    def moved_to(self, folder: Path) -> None:
        """After `destroy`, when the side's folder has been renamed. It can then only save."""
        self._folders.root = folder
        self.variables.actual = replace(self.variables.actual, workspace=self.workspace)
        self.transfers.move(self.context, self.job_log, self.variables, self.scratch)

    async def _check_out(self, prepared: PreparedWorkspace | None) -> None:
        actual = await self._folders.make_empty()
        if prepared:
            prepared.path.rename(self.workspace)
            self.job_log.info("\n".join(["Prepared while the job was queued.", *prepared.log]))
        self.commit = prepared.commit if prepared else await self._fetch()
        context = self.context
        seen, runtime = actual, context.machine.container_runtime
        if context.job.container:
            seen = runtime.folders(actual) if runtime else CONTAINER_FOLDERS
        variables = await in_thread(JobVariables, context, self.side, self.commit, actual, seen)
        variables.fixed["FLOPGATE_JOB_ID"] = self._id
        self.variables = variables
        if prepared:
            self.transfers = prepared.transfers
            self.transfers.move(context, self.job_log, variables, self.scratch)
        else:
            self.transfers = WorkspaceTransfers(context, self.job_log, variables, self.scratch)

    async def run_steps(self) -> None:
        """Restores artifacts and caches, starts the container if any, and runs the steps."""
        assert self._folders.tool_cache
        container = self._container()
        image = await self._image(container, self.job_log) if container else ""
        await self.transfers.restore_artifacts(self.side.artifacts)
        hit = await self.transfers.restore_caches()
        self.variables.fixed["FLOPGATE_CACHE_HIT"] = str(hit).lower()
        if not container:
            work, restored = self.context.machine.work, self.transfers.unpacked
            # A link leads to one side only, and interleaved sides run at once.
            link = not ((benchmark := self.context.job.benchmark) and benchmark.interleave)
            await restored_paths.redirect_to_workspace(work, self.workspace, restored, link=link)
        # Read again: what was restored may have put a link where a volume's source was.
        executor = self._in_container(image, container) if container else self._on_host()
        if self.is_benchmark_side:
            executor = self.side_executor = self._isolated(executor)
        self._executor = executor
        await executor.start()
        context, variables, job_log = self.context, self.variables, self.job_log
        if (paths := context.job.junit) and self.side.name == "head":
            self.reports = await in_thread(JUnitReports, variables, paths, job_log.masker.mask)
        self.steps = StepRunner(context, job_log, variables, executor, self._folders.tool_cache)
        await self.steps.run_all()

    async def stop(self) -> None:
        """Afterwards nothing but the runner touches the side's files."""
        if self._executor:
            await self._executor.stop()
            self._executor = None

    async def destroy(self) -> None:
        await self.stop()
        await self._folders.release()

    @property
    def is_started(self) -> bool:
        return self._executor is not None

    @property
    def has_memory_limit(self) -> bool:
        return bool(self._options_used and self._options_used.host_config.get("mem_limit"))

    @property
    def uses_host_ports(self) -> bool:
        if self.shared_container:
            return True
        if not (options := self._options_used):
            return not self.context.job.container
        fixed = any(port.outer for port in options.ports)
        return fixed or options.host_config.get("network_mode") == "host"

    async def shared_folders(self) -> list[Path]:
        """The machine's folders behind the container's volumes that other sides can write to."""
        if self.shared_container:
            return self.shared_container.shared_folders
        sources = self._options_used.shared_volumes if self._options_used else []

        def locate(api: docker.APIClient, source: str) -> Path:
            return Path(source if source[0] == "/" else api.inspect_volume(source)["Mountpoint"])

        if all(source[0] == "/" for source in sources):
            return list(map(Path, sources))
        return await self._engine().call(lambda api: [locate(api, each) for each in sources])

    def _isolated(self, executor: Executor) -> SideExecutor:
        if not (options := self._options_used):
            return HostSideExecutor(executor, self.variables.actual, self.context.machine.folder)
        if self.shared_container:
            return ReadOnlySideExecutor(executor, self.variables.seen, options.env)
        if options.shared_volumes:
            return VolumeSideExecutor(executor, self.variables.seen, options.env)
        return SideExecutor(executor)

    async def _fetch(self) -> str:
        task, mirror, services = self.context.task, self.context.mirror, self.context.services
        checkout, commit = task.job.checkout, self.side.sha
        merging = checkout.merge and self.side.name == "head" and task.base_sha
        commits = [commit, task.base_sha] if merging else [commit]
        await mirror.fetch(commits, services, all_refs=not checkout.fetch_depth)
        if merging:
            commit = await mirror.merge(commit, task.base_sha, self.scratch)
            self.job_log.info(f"Merged with {task.base_sha[:12]} as {commit[:12]}.")
        await mirror.copy_to(self.workspace, commit, checkout.fetch_depth, task.clone_url)
        if checkout.submodules:
            await update_submodules(self.workspace, checkout, services)
        return commit

    def _container(self) -> ContainerSpec | None:
        """The job's `container`, with its expressions filled in."""
        declared = self.context.job.container
        if not declared:
            return None
        container: ContainerSpec = _rendered(declared, self.variables)
        if container.credentials:
            self.job_log.masker.add(container.credentials.password)
        if declared.dockerfile:
            checked(value_rules.dockerfile, container.dockerfile or "")
        # Written options were judged with the file, perhaps by a release that took more of them.
        task, accepted = self.context.task, written_part(declared.options)
        rule = partial(value_rules.container_options, job=task.job, gpus=task.gpus)
        checked(partial(rule, shared_env=task.env, accepted=accepted), container.options)
        return container.model_copy(update={"image": checked(image_name, container.image)})

    async def _image(self, container: ContainerSpec, job_log: JobLog) -> str:
        pull = self._options(container).pull  # A refusal should not have to wait for a long pull.
        if self.context.machine.container_runtime:
            if container.dockerfile:
                raise JobError("A cluster builds no `dockerfile`. Name an image in a registry.")
            return container.image
        task, services = self.context.task, self.context.services
        cache = None if task.fork else f"flopgate-{task.repository_id}-{self.side.name}"
        resolver = ImageResolver(self._engine(), services, job_log, container, pull, cache)
        with job_log.step(f"Prepare the image {container.image}"):
            return await resolver.find(self.workspace)

    def _options(self, container: ContainerSpec) -> ContainerOptions:
        folders = zip(astuple(self.variables.seen), astuple(self.variables.actual), strict=True)
        options = ContainerOptions(self.context.machine.config, dict(folders))
        options.read(container.options, container.volumes, container.ports)
        options.env |= container.env
        return options

    def _in_container(self, image: str, container: ContainerSpec) -> Executor:
        options = self._options_used = self._options(container)
        gpus, labels = self.context.assignment.gpus, self.context.machine.container_labels
        if runtime := self.context.machine.container_runtime:
            folders, host = self.variables.actual, self._on_host()
            request = ContainerRequest(container, options, folders, gpus, host, self.job_log)
            return runtime.executor(request)
        grace = self.context.grace_seconds
        return DockerExecutor(self._engine(), image, options, gpus, labels, grace, self.job_log)

    def _on_host(self) -> HostExecutor:
        machine, gpus = self.context.machine, self.context.assignment.gpus
        tag = f"{machine.process_tag}{self._folders.root.relative_to(machine.folder)}/"
        flags = [f"--label={JOB_LABEL}={self._id}", *ContainerGpuAccess(gpus).flags()]
        env = {**host_variables(gpus), "FLOPGATE_DOCKER_FLAGS": " ".join(flags)}
        folders = astuple(self.variables.actual)
        own = JobContainers(machine.engine, self._id, folders) if machine.engine else None
        return HostExecutor(tag, env, own, self.context.grace_seconds)

    def _engine(self) -> DockerClient:
        if not self.context.machine.engine:
            raise MachineError("The job needs a container, and Docker does not answer here.")
        return self.context.machine.engine


def _rendered(value: Any, variables: JobVariables) -> Any:
    if isinstance(value, Spec):  # Not validated again: a withheld password is empty.
        return value.model_copy(update=_rendered(dict(value), variables))
    if isinstance(value, dict):
        return {key: _rendered(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_rendered(item, variables) for item in value]
    return variables.render(value) if isinstance(value, str) else value
