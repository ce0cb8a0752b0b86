version: 1
gates:
  ci: {labels: [run-ci], required: true}
actions-runners:
  - {labels: [self-hosted, h100], gpus: 1, gate: ci}
jobs:
  gpu: {gate: ci, wait-for: ["test*"], rerun-workflows: [gpu.yml]}
