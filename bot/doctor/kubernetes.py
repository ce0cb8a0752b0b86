"""The checks of a Kubernetes namespace: access, rights, the pod template, and the nodes' GPUs."""

from collections.abc import AsyncIterator
from pathlib import Path

from bot.doctor.finding import Finding
from bot.runner.clusters.base import ClusterError
from bot.runner.clusters.kubernetes.cluster import RIGHTS, KubernetesCluster

_SEE_MANUAL = "See docs/kubernetes.md."


async def examine_kubernetes(
    namespace: str, image: str | None, template: Path | None
) -> AsyncIterator[Finding]:
    """Each check needs the one before it. None starts a pod."""
    topic, fix = "pod template", f"Put it right. {_SEE_MANUAL}"
    try:
        cluster = KubernetesCluster.of(namespace, image or "flopgate", template)
        topic, fix = "kubernetes", "Name the cluster's kubeconfig in KUBECONFIG."
        yield (rights := await _rights(cluster))
        if rights.level == "fault":
            return
        topic, fix = "pod template", f"Put it right, or make the namespace. {_SEE_MANUAL}"
        await cluster.check_template()
        yield Finding("ok", topic, "Kubernetes takes it, in a dry run.")
        topic, fix = "GPUs", "In the pod template, limit the container `job` to the most GPUs."
        yield _gpus(*await cluster.most_gpus())
    except ClusterError as error:
        yield Finding("fault", topic, str(error), fix)


async def _rights(cluster: KubernetesCluster) -> Finding:
    api = cluster.api
    needed = [(verb, kind) for kind, verbs in RIGHTS.items() for verb in verbs]
    if missing := [" ".join(each) for each in needed if not await api.may(*each)]:
        text = f"In {api.namespace}, this account may not {', '.join(missing)}."
        return Finding("fault", "kubernetes", text, "Give it the Role of the Helm chart.")
    if await api.may("get", "secrets"):
        text = f"This account may read the Secrets of {api.namespace}, which is more than it needs."
        return Finding("warning", "kubernetes", text, "Give it only the Role of the Helm chart.")
    return Finding("ok", "kubernetes", f"This account may run jobs in {api.namespace}.")


def _gpus(resource: str, count: int) -> Finding:
    if count:
        return Finding("ok", "GPUs", f"A job can get up to {count} of {resource}.")
    fix = "Install the vendor's device plugin, or check the pod template's nodeSelector."
    return Finding("warning", "GPUs", "No node has GPUs, so only jobs without them run.", fix)
