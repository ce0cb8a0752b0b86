name: GPU
on: pull_request
jobs:
  test:
    runs-on: [self-hosted, h100]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/composite
      - uses: ./.github/actions/javascript
      - run: sleep 4
  test-in-container:
    runs-on: [self-hosted, h100]
    container: {image: "localhost:1/flopgate-demo:1", options: --gpus all}
    steps:
      - run: echo "The container sees $CUDA_VISIBLE_DEVICES."
      - run: sleep 4
