"""Kubernetes: a Job for each attempt. docs/kubernetes.md is the manual.

Its pod has the runner in Flopgate's image, and the steps in the job's own. They share the job's
folders and some named pipes, so the pod needs no right in the cluster, and the steps cannot reach
the runner's token. Only one container can have a GPU. So the GPUs are probed by a third that runs
first, and the sides of a benchmark share a container, whose image is read-only.

The provisioner uses `cluster`, `api`, `template`, `manifests` and `states`. The rest runs in a pod.
"""
