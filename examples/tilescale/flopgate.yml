# TileScale: format, commit what the formatter changed, then build and test on Hopper.
# The runner needs Python 3.12, the label hopper and --host-jobs (and --fork-host-jobs).
version: 1

env:
  PIP_USER: "0"
  PYTHONPATH: ""

jobs:
  format-check:
    runs-on: [nvidia, hopper]
    checkout: {fetch-depth: 0}
    env:
      VENV: ${{ runner.tool_cache }}/venvs/3.12-${{ hashFiles('requirements-test.txt') }}
    steps:
      - &environment
        name: Make the environment, unless it is there
        clear-tool-cache-on-failure: true
        run: |
          echo "$VENV/bin" >> "$GITHUB_PATH"
          if [ -d "$VENV" ]; then exit; fi
          rm -rf "${VENV%/*}" # Those of older requirements.
          python3.12 -m venv "$VENV"
          "$VENV/bin/pip" install --upgrade pip
          PIP_NO_BUILD_ISOLATION=1 "$VENV/bin/pip" install -r requirements-test.txt
          "$VENV/bin/pip" install --no-build-isolation flash_attn==2.5.8
      - run: ./format.sh
    autofix: {message: lint}

  build-test-nvidia:
    needs: format-check
    runs-on: [nvidia, hopper]
    gpus: all
    checkout: {fetch-depth: 0}
    env:
      VENV: ${{ runner.temp }}/venvs/fresh # DeepEP must go into a new one.
    steps:
      - {<<: *environment, clear-tool-cache-on-failure: false}
      - run: pip install -v . && bash tilelang/distributed/install_deepep.sh
      - &pytest
        name: Examples
        working-directory: examples
        env: {LEFT_OUT: sink|vs_sparse}
        run: |
          distributed=$(find . -name 'test*.py' -path '*/distributed/*')
          others=$(find . -name 'test*.py' ! -path '*/distributed/*' | grep -Ev "$LEFT_OUT" || true)
          [ -z "$distributed" ] || TILELANG_USE_DISTRIBUTED=1 python -m pytest -v -r fE -n 1 $distributed
          [ -z "$others" ] || python -m pytest -v -r fE -n 4 $others
      - <<: *pytest
        name: Tests
        working-directory: testing/python
        env: {LEFT_OUT: tilelibrary_gemm|jit_gemm_ctypes}
