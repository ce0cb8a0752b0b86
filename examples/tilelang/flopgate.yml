# TileLang: lint for every pull request, then CUDA, ROCm and Metal once it is no draft. The runners
# need uv and --host-jobs (and --fork-host-jobs). The secret TORCH_INDEX, stored with --forks, is
# the address under which PyTorch's wheels lie; it can as well be written out below.
version: 1

defaults:
  run: {shell: bash}

env:
  PYTHONDEVMODE: "1"
  PYTHONUNBUFFERED: "1"
  PYTHONPATH: ""
  PIP_USER: ""
  COLUMNS: "100"
  FORCE_COLOR: "1"
  CLICOLOR_FORCE: "1"
  UV_INDEX_STRATEGY: unsafe-best-match
  UV_HTTP_TIMEOUT: "600"
  XDG_CACHE_HOME: ${{ runner.tool_cache }}
  UV_CACHE_DIR: ${{ runner.tool_cache }}/uv
  PIP_CACHE_DIR: ${{ runner.tool_cache }}/pip
  CCACHE_DIR: ${{ runner.tool_cache }}/ccache

jobs:
  lint:
    name: Quick Lint
    runs-on: linux
    timeout-minutes: 30
    checkout: &everything {fetch-depth: 0, submodules: recursive}
    steps:
      - name: Parse with the oldest Python
        run: uv run --no-project --python 3.8 -m compileall -q -f tilelang
      - name: pre-commit
        run: |
          uv tool run --python 3.9 pre-commit run --all-files --show-diff-on-failure --color=always ||
            { echo "::error::To see these findings yourself: pre-commit run --all-files"; exit 1; }

  tests:
    name: Test for Python ${{ matrix.python-version }} with ${{ matrix.target.toolkit }}
    needs: lint
    if: ${{ !github.event.pull_request.draft }}
    strategy:
      fail-fast: false
      matrix:
        python-version: ["3.12"]
        target:
          - {toolkit: CUDA-12.8, labels: [nvidia], gpus: 1, backend: CUDA, torch: cu128,
             sdk: /usr/local/cuda, tests: python}
          - {toolkit: Nightly-ROCm-7.1, labels: [amd, gpu], gpus: 1, backend: ROCM, torch: nightly/rocm7.1,
             sdk: /opt/rocm, tests: python/amd}
          - {toolkit: Metal, labels: [macos], gpus: 0, backend: METAL, tests: -k metal python}
    runs-on: ${{ matrix.target.labels }}
    gpus: ${{ matrix.target.gpus }}
    timeout-minutes: 120
    checkout: *everything
    env: {BACKEND: "${{ matrix.target.backend }}"}
    steps:
      - name: Hide the machine's paths
        env: {PREFIXES: "${{ secrets.SECRET_PATH_PREFIXES }}"}
        run: for prefix in ${PREFIXES//:/ }; do echo "::add-mask::$prefix"; done
      - run: echo "USE_$BACKEND=ON" >> "$GITHUB_ENV"
      - name: Find the toolkit
        if: matrix.target.sdk
        env:
          SDK: ${{ matrix.target.sdk }}
          TOOLKIT: ${{ matrix.target.toolkit }}
          INDEX: ${{ secrets.TORCH_INDEX }}/${{ matrix.target.torch }}
        run: |
          printf '%s\n' "${BACKEND}_VERSION=${TOOLKIT##*-}" {UV_INDEX,PIP_EXTRA_INDEX_URL}="$INDEX" >> "$GITHUB_ENV"
          if ! command -v nvcc hipcc; then
            echo "$SDK/bin" >> "$GITHUB_PATH"
            echo "LD_LIBRARY_PATH=$SDK/lib64:$SDK/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" >> "$GITHUB_ENV"
          fi
      - name: Make the environment
        clear-tool-cache-on-failure: true
        run: |
          uv venv --python ${{ matrix.python-version }} .venv
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
          uv pip install --upgrade pip setuptools wheel
          if [[ $UV_INDEX == */nightly/* ]]; then uv pip install --prerelease=allow torch; fi
          uv pip install -r requirements-test.txt
          uv pip install --no-build-isolation-package flash-attn -r "requirements-test-$(tr A-Z a-z <<< "$BACKEND").txt"
          uv run --no-project -m torch.utils.collect_env
      - run: uv pip install -v .
      - name: clang-tidy
        if: matrix.target.backend != 'METAL'
        env:
          LLVM: https://raw.githubusercontent.com/llvm/llvm-project/release/21.x
        run: |
          curl -fsSLo "$RUNNER_TEMP/tidy.py" "$LLVM/clang-tools-extra/clang-tidy/tool/run-clang-tidy.py"
          cmake -S . -B "$RUNNER_TEMP/build" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "-DUSE_$BACKEND=ON"
          fix=$(command -v clang-apply-replacements || true)
          git ls-files -z 'src/*.'{c,cc,cpp,h,hpp} |
            xargs -0 python "$RUNNER_TEMP/tidy.py" -p "$RUNNER_TEMP/build" ${fix:+-fix} \
              -exclude-header-filter '^(3rdparty|tvm)/' || { git diff --color=always; exit 1; }
      - &pytest
        name: Examples
        if: matrix.target.backend == 'CUDA'
        working-directory: testing
        env:
          PYTEST_ADDOPTS: -v -n 4 --maxfail 3 --color yes --durations 0 --showlocals --cache-clear
        run: python -m pytest ../examples
      - <<: *pytest
        name: Test
        if: success()
        run: python -m pytest ${{ matrix.target.tests }}
      - name: List what the job left behind
        if: ${{ !cancelled() }}
        run: git status --ignored --short | grep -v __pycache__ || true
