version: 1
gates:
  ci: {labels: [run-ci], required: true}
  extra: {labels: [run-ci, run-ci-extra]}
env:
  TRITON_CACHE_DIR: ${{ runner.tool_cache }}/triton
jobs:
  test:
    gate: ci
    runs-on: [nvidia]
    gpus: 1
    steps:
      - {name: Test, run: python3 -m pytest -q --junitxml=report.xml}
    junit: report.xml
  kernels:
    gate: extra
    needs: [test]
    runs-on: [nvidia]
    gpus: 1
    benchmark:
      run: python3 bench.py > results.json
      results: results.json
      max-rounds: 10
