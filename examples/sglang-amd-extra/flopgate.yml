# SGLang: the opt-in AMD suites. The project's scripts start a container of their own, with a fixed
# name, so each job takes a whole machine, whose runner needs --host-jobs (and --fork-host-jobs).
# Add $FLOPGATE_DOCKER_FLAGS to their `docker run`, or the container outlives a cancelled job.
version: 1

inputs:
  runner_arch: {type: choice, options: [mi325, mi300], description: The pool of runners}
  rocm_version: {type: choice, options: ["", rocm720], description: Empty for the default image}
  aiter_ref: {description: An AITER commit to use in place of the image's}
  continue_on_error: {type: boolean, description: Go on after a test file fails}

gates:
  ci: {labels: [run-ci]}
  extra: {labels: [run-ci, run-ci-extra]}

permissions:
  file: .github/CI_PERMISSIONS.json
  cooldown-minutes: 120

aliases:
  tag-run-ci-label: run-ci
  tag-run-ci-label extra: run-ci-extra
  tag-and-rerun-ci: [run-ci, rerun-failed-ci]
  tag-and-rerun-ci extra: &everything [run-ci-extra, rerun-failed-ci]
  run-full-ci: *everything
  rerun-full-ci: *everything
  run-extra-ci: *everything
  rerun-extra-ci: *everything

env:
  AITER_COMMIT_OVERRIDE: ${{ inputs.aiter_ref }}
  DOCKERHUB_AMD_USERNAME: ${{ secrets.DOCKERHUB_AMD_USERNAME }}
  DOCKERHUB_AMD_TOKEN: ${{ secrets.DOCKERHUB_AMD_TOKEN }}

jobs:
  extra-1-gpu-small: &suite
    strategy:
      matrix: {include: [{suite: 1-gpu-small, gpus: 1, minutes: 45}]}
    name: >-
      extra-a-test-${{ matrix.suite }}-amd${{ inputs.rocm_version && '-' }}${{ inputs.rocm_version }}
      (linux-${{ inputs.runner_arch }}-${{ matrix.gpus }}gpu-sglang)
    gate: extra
    runs-on: linux-${{ inputs.runner_arch }}-${{ matrix.gpus }}gpu-sglang
    gpus: ${{ matrix.gpus }}
    exclusive: true
    steps:
      - run: bash scripts/ci/amd/ensure_vram_clear.sh rocm
      - name: Start the container
        run: >-
          bash scripts/ci/amd/amd_ci_start_container.sh
          ${{ inputs.rocm_version && '--rocm-version' }} ${{ inputs.rocm_version }}
      - run: bash scripts/ci/amd/amd_ci_install_dependency.sh
      - name: Test
        timeout-minutes: ${{ matrix.minutes }}
        run: >-
          bash scripts/ci/amd/amd_ci_exec.sh -w /sglang-checkout/test python3 run_suite.py
          --hw amd --suite extra-a-test-${{ matrix.suite }}-amd --timeout-per-file 1800
          ${{ inputs.continue_on_error && '--continue-on-error' || '' }}
    rerun-test: &chosen # Each job's `paths` say which files belong to its pool.
      paths: test/registered/**/test_self_unit_*.py
      run: for test; do bash scripts/ci/amd/amd_ci_exec.sh -w /sglang-checkout python3 ${test/::/ }; done

  extra-1-gpu-large:
    <<: *suite
    strategy:
      matrix: {include: [{suite: 1-gpu-large, gpus: 1, minutes: 60}]}
    rerun-test:
      <<: *chosen
      paths: [test/registered/**.py, "!**/test_self_unit_*", "!**/test_*e2e_[tp][pd][._]*"]

  extra-2-gpu-large:
    <<: *suite
    strategy:
      matrix: {include: [{suite: 2-gpu-large, gpus: 2, minutes: 60}]}
    rerun-test:
      <<: *chosen
      paths: "test/registered/**/test_*e2e_[tp][pd][._]*" # TP, PP and PD
      groups:
        parallel: [test/registered/mock_model/test_e2e_tp.py, test/registered/mock_model/test_e2e_pp.py]
