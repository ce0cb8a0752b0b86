name: Checkout
description: The fake GitHub's stand-in for actions/checkout. It needs only a POSIX shell.
inputs:
  repository: {description: OWNER/NAME, default: "${{ github.repository }}"}
  ref: {description: A branch or tag or SHA. By default the event's commit.}
  path: {description: A folder below the workspace, default: .}
  token: {description: For the fetch, default: "${{ github.token }}"}
  fetch-depth: {description: 0 for the whole history, default: "1"}
  clean: {description: Ignored}
  fetch-tags: {description: Ignored}
  lfs: {description: Ignored}
  persist-credentials: {description: Ignored}
  set-safe-directory: {description: Ignored}
  show-progress: {description: Ignored}
  sparse-checkout: {description: Ignored}
  submodules: {description: Ignored}
runs:
  using: composite
  steps:
    - shell: sh
      run: sh "$GITHUB_ACTION_PATH/checkout.sh"
      env:
        CHECKOUT_REPOSITORY: ${{ inputs.repository }}
        CHECKOUT_REF: ${{ inputs.ref }}
        CHECKOUT_PATH: ${{ inputs.path }}
        CHECKOUT_TOKEN: ${{ inputs.token }}
        CHECKOUT_DEPTH: ${{ inputs.fetch-depth }}
        CHECKOUT_CONTAINER: ${{ job.container.id }}
