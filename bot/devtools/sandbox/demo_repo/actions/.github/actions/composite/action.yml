name: Composite
runs:
  using: composite
  steps:
    - run: echo "The composite action sees $CUDA_VISIBLE_DEVICES."
      shell: bash
