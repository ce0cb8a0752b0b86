# FlyDSL: wheels from a CPU machine, then tests and benchmarks on three kinds of AMD GPU.
# Start the runners with --allow-privilege for ipc=host, network=host, cap-add=SYS_PTRACE and
# security-opt=seccomp=unconfined. To quarantine a GPU, keep its runner from offering it.
version: 1

on:
  pull_request: {branches: [main]}
  push: {branches: [main], cancel-in-progress: true}
  workflow_dispatch: {cancel-in-progress: true}

inputs:
  prepare_runner:
    description: Where the wheels are compiled
    type: choice
    options: [build-only-flydsl, linux-flydsl-mi325-1, linux-flydsl-mi355-1, linux-flydsl-navi-2]

gates:
  multi-gpu: {labels: [multi-gpu], drafts: true}

defaults:
  run: {shell: bash}

env:
  ROCM_PATH: /opt/rocm

jobs:
  checks: # The jobs of the Checks workflow, which stays in Actions.
    if: github.event_name != 'workflow_dispatch'
    wait-for: [Check Python Code Style, Check C++ Code Style]
    timeout-minutes: 15

  # Also runs for each baseline, with that commit's own LLVM pin and so its own cache entry.
  wheels:
    needs: checks
    if: ${{ !failure() && !cancelled() }}
    paths-ignore: &prose
      [docs/**, LICENSE, .github/ISSUE_TEMPLATE/**, "**.md", "**.rst",
       "**.png", "**.jpe?g", "**.gif", "**.svg", "**.webp"]
    runs-on: ${{ inputs.prepare_runner }}
    timeout-minutes: 150
    container:
      image: rocm/flydsl-manylinux_2_28:rocm7.2-cp310-cp314
      dockerfile: .github/workflows/Dockerfile.manylinux_2_28
      build-args: {ROCM_VERSION: "7.2"}
      volumes: ${{ github.workspace }}:/flydsl-test # LLVM is built beside it, in /llvm-project
      options: &options >-
        --user root --group-add video --shm-size 16g --ipc host --network host
        --cap-add SYS_PTRACE --security-opt seccomp=unconfined
    env: {LLVM_BUILD_PROFILE: amd-minimal, MLIR_PATH: /llvm-project/mlir_install}
    cache:
      path: mlir_install.tgz
      key: >- # Raise v1 when the image changes.
        mlir-manylinux228-rocm7.2-py3.12-v1-${{ env.LLVM_BUILD_PROFILE }}-${{ hashFiles(
        'thirdparty/llvm-build-info.json', 'thirdparty/llvm-*.patch', 'scripts/build_llvm.sh') }}
    steps:
      - run: printf '%s\n' /opt/python/cp312-cp312/bin "$ROCM_PATH/bin" >> "$GITHUB_PATH"
      - run: python3 -m pip install nanobind
      - name: Unpack MLIR, or build it
        timeout-minutes: 45
        working-directory: /flydsl-test
        run: |
          if [ "$FLOPGATE_CACHE_HIT" = true ]; then
            mkdir -p /llvm-project && tar -C /llvm-project -xzf mlir_install.tgz
          else
            bash scripts/build_llvm.sh && cp /llvm-project/mlir_install.tgz .
          fi
      - name: Build the wheel
        env:
          CMAKE_PREFIX_PATH: ${{ env.ROCM_PATH }}/lib/cmake
          CI_WHEEL_OUTPUT_DIR: ${{ github.workspace }}/wheels
          # With zeros the script builds no base wheel of its own; sed drops its warning of that.
          BASE_COMMIT_SHA: "0000000000000000000000000000000000000000"
          BASE_REPO_NAME: ${{ github.repository }}
        run: bash scripts/build_ci_wheels.sh | sed '/^::warning title=Baseline wheel/d'
    artifacts: {paths: wheels, retention-days: 1}

  test:
    needs: wheels
    paths-ignore: *prose
    check: true
    strategy:
      fail-fast: false
      matrix:
        runner: [linux-flydsl-mi325-1, linux-flydsl-mi355-1, linux-flydsl-navi-2]
    runs-on: ${{ matrix.runner }}
    gpus: 1
    container: &pytorch
      image: rocm/pytorch:rocm7.2.4_ubuntu24.04_py3.12_pytorch_release_2.10.0
      options: *options
    env: {AITER_REPO: /tmp/aiter, PYTHONPATH: /tmp/aiter, BENCH_LOG_DIR: /tmp/bench}
    steps:
      - &install
        name: Install the wheel
        id: install
        run: |
          apt-get update
          apt-get install -y build-essential cmake patchelf
          python3 -m pip install -U pip setuptools wheel 'ninja>=1.11.1' 'hypothesis>=6.82.0'
          if command -v rocm-sdk; then
            rocm-sdk init
            echo "ROCM_PATH=$(rocm-sdk path --root)" >> "$GITHUB_ENV"
          fi
          python3 -m pip install --force-reinstall --no-deps wheels/pr/*.whl
          mkdir -p build-fly/bin
          cp wheels/pr/fly-opt build-fly/bin
          echo "$PWD/wheels/tools" >> "$GITHUB_PATH" # FileCheck
          echo "side=$FLOPGATE_SIDE" >> "$GITHUB_OUTPUT"
      - name: Install aiter, without its own pin of FlyDSL
        if: ${{ !contains(matrix.runner, 'navi') }}
        run: |
          git clone --depth 1 --recursive --shallow-submodules https://github.com/ROCm/aiter "$AITER_REPO"
          sed '/^ *flydsl==/d' "$AITER_REPO/requirements.txt" > /tmp/aiter.txt
          python3 -m pip install -r /tmp/aiter.txt
          python3 -m pip install --no-index 'triton>=3.6' # The image's own must be new enough.
      - name: Test
        if: &head steps.install.outputs.side == 'head'
        timeout-minutes: 60
        run: RUN_TESTS_FULL=1 bash scripts/run_tests.sh
      - &logs {name: Show the logs, if: failure(), run: "tail -vn +1 /tmp/*.log || true"}
    benchmark:
      run: |
        bash scripts/run_benchmark.sh 2>&1 | tee bench.out || { cat "$BENCH_LOG_DIR"/*.log; exit 1; }
        python3 scripts/benchmark_output_to_csv.py bench.out kernels.csv
      results: kernels.csv
      overlay: scripts/benchmark_output_to_csv.py
      against: [base, latest-tag: v*]
      fail-on: []
      max-minutes: 45

  multi-gpu:
    name: Multi-GPU Communication Operator Tests
    gate: multi-gpu
    needs: [wheels, test]
    if: ${{ !cancelled() && needs.wheels.result == 'success' }}
    paths-ignore: *prose
    strategy:
      fail-fast: false
      matrix:
        runner: [linux-flydsl-mi325-8, linux-flydsl-mi355-8]
    runs-on: ${{ matrix.runner }}
    gpus: 8
    timeout-minutes: 120
    container: *pytorch
    steps:
      - *install
      - name: Install mori
        timeout-minutes: 15
        run: |
          apt-get install -y libgrpc++1.51 libgrpc29 libibverbs-dev libpci-dev
          python3 -m pip install amd_mori
          MORI_PRECOMPILE=1 python3 -c 'import mori'
      - name: Test shmem, dispatch and combine, MegaMoE and allreduce
        if: *head
        env: {PYTEST_ADDOPTS: -v --no-header --tb=short}
        run: |
          timeout 10m python3 -m pytest -m multi_gpu tests/kernels/test_flydsl_shmem.py
          MORI_SOCKET_IFNAME=lo timeout 30m python3 tests/kernels/test_profiler_dispatch_combine.py \
            --ci-sweep --skip-verify-spawn --world-size 8 --port 29503 --output-dir /tmp/sweep
          timeout 45m python3 -m pytest tests/kernels/test_mega_moe_v2.py::test_mega_moe_8gpu_accuracy
          timeout 30m python3 -m pytest -m multi_gpu tests/kernels/test_allreduce.py
      - *logs
    benchmark:
      run: >-
        python3 tests/kernels/test_allreduce.py --output_csv allreduce.csv
        --allreduce_impl flydsl --mode cudagraph --world_size 8 --warmup 5 --iters 51
        --shapes '2,7168,fp16;32,8192,fp32;128,8192,fp16;1024,7168,bf16;4096,8192,bf16'
      results: allreduce.csv
      overlay: tests/kernels/test_allreduce.py
      # A regression exceeds both. A shape that the base measures and the head cannot also fails.
      thresholds: [{percent: 15, absolute: 10us}]
      max-minutes: 60
