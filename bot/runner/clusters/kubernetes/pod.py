"""A pod, as its one-shot runner sees it, and the probe that runs in it first."""

from dataclasses import dataclass

from bot.runner.clusters.base import OneShotSettings
from bot.runner.clusters.kubernetes.executor import JobContainer
from bot.runner.clusters.kubernetes.layout import VOLUME, PodPlan
from bot.runner.clusters.one_shot import ProbedGpus, probe_once, run_once
from bot.runner.executors.runtime import ContainerRuntime

_PROBED = VOLUME / "gpus.json"


@dataclass
class PodNode:
    name: str
    container: JobContainer | None

    def __post_init__(self) -> None:
        self.container_runtime: ContainerRuntime | None = self.container

    async def is_interrupted(self) -> bool:
        """The kubelet's SIGTERM reaches no step. Why a container has ended, only it can tell."""
        return self.container is not None and not await self.container.is_alive()


async def probe(settings: OneShotSettings) -> None:
    """Kubernetes hands an init container's GPUs on to the container that asks for them next."""
    _PROBED.write_text((await probe_once(settings)).model_dump_json())


async def run(settings: OneShotSettings, plan: PodPlan | None, token: str, node: str) -> None:
    """Without a plan the pod has one container, which has the GPUs and runs the steps too."""
    container = await JobContainer.connect(plan) if plan else None
    probed = ProbedGpus.model_validate_json(_PROBED.read_text()) if plan and settings.gpus else None
    await run_once(settings, token, PodNode(node, container), probed)
