apiVersion: v2
name: flopgate
description: Flopgate's server, its workers, and the provisioner that runs jobs in this cluster
version: 0.1.0
kubeVersion: ">=1.31.0-0"
