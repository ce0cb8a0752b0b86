# SGLang: accuracy and MLA tests on one MI300. Start the runners with --allow-privilege for
# ipc=host, cap-add=SYS_PTRACE and security-opt=seccomp=unconfined.
version: 1

on:
  pull_request: &code
    branches: [main]
    paths: [python/sglang/**, sgl-kernel/**, test/**]
  push: {<<: *code, cancel-in-progress: true}
  workflow_dispatch: {cancel-in-progress: true}

gates:
  ci: {labels: [run-ci], required: true}
  extra: {labels: [run-ci, run-ci-extra]} # For the jobs of ../sglang-amd-extra.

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
  SGLANG_IS_IN_CI: "1"
  HF_TOKEN: ${{ secrets.AMD_HF_TOKEN }}

jobs:
  accuracy-test-1-gpu-amd: &on-mi300
    gate: ci
    runs-on: linux-mi300-gpu-1
    gpus: 1
    container:
      image: lmsysorg/sglang:v0.4.3.post4-rocm630
      options: >-
        --user root --group-add video --ipc host
        --cap-add SYS_PTRACE --security-opt seccomp=unconfined
    steps:
      - &install
        name: Install
        run: |
          pip install --upgrade pip
          pip uninstall -y sgl-kernel || true
          (cd sgl-kernel && mv -f pyproject_rocm.toml pyproject.toml && python3 setup_rocm.py install)
          git clone https://github.com/merrymercy/human-eval /human-eval
          pip install -e 'python[dev_hip]' -e /human-eval
          pip install py-spy || true
      - &test
        name: Test
        working-directory: test/srt
        timeout-minutes: 20
        run: |
          python3 test_eval_accuracy_large.py
          python3 test_eval_fp8_accuracy.py
          python3 models/test_qwen_models.py
    rerun-test: &chosen
      paths: [test/srt/**.py, "!test/srt/test_mla*"]
      run: for test in "${@#test/srt/}"; do python3 ${test/::/ }; done
      groups:
        accuracy: [test/srt/test_eval_accuracy_large.py, test/srt/test_eval_fp8_accuracy.py]

  mla-test-1-gpu-amd:
    <<: *on-mi300
    steps: [*install, {<<: *test, run: python3 test_mla.py}]
    rerun-test: {<<: *chosen, paths: test/srt/test_mla*.py, groups: {mla: test/srt/test_mla.py}}
