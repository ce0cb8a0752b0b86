"""Jobs in a Slurm or Kubernetes cluster. docs/clusters.md is the manual.

The `provisioner` submits a `one_shot` runner for each attempt. That one talks to the server itself,
so a job goes on without the provisioner, and runs the same code as on a host.
"""
