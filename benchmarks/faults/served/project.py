"""The repository whose workflows are served. A commit's file `plan` says how its tests end."""

from pathlib import Path

from bot.pipeline.schema import PIPELINE_PATH
from tests.support.services import IMAGE

ACTION_REPOSITORY = "acme/hooked"
ACTION = {
    "action.yml": "runs: {using: node20, pre: pre.js, main: main.js, post: post.js}",
    **{
        f"{stage}.js": f"require('child_process').execSync('bash $LEDGER/work.sh {stage}')"
        for stage in ("pre", "main", "post")
    },
}

WORK = """\
# The work folder names the machine. In a container it shows as the source of a mount.
machine=$(echo "$RUNNER_TEMP" | cat - /proc/self/mountinfo | grep -o 'runner-[0-9]*/jobs')
say() {
  echo "${machine%%/*}/$FLOPGATE_GPUS $RUNNER_NAME $COMMIT $GITHUB_JOB $1" >> "$LEDGER/lines"
}
work() { say working; sleep 0.2; }
released() { [ -e "$LEDGER/$COMMIT" ]; }

case "$1" in
  job) say started ;;
  stray) while [ $SECONDS -lt 600 ] && [ -d "$LEDGER" ]; do work; done; exit ;;
  *) say "$1"; exit ;;
esac
# It stays on the GPU, and without that variable GitHub's program does not end it.
env -u RUNNER_TRACKING_ID setsid bash "$0" stray > /dev/null 2>&1 &
for _ in $(seq "$(cat beats)"); do work; done
case "$GITHUB_JOB $(cat plan)" in
  "test broken") say failed; exit 1 ;;
  "test flaky") released || { say failed; exit 1; } ;;
  "test held") until released || [ ! -d "$LEDGER" ]; do work; done ;;
esac
say passed
"""
"""It is kept beside the ledger, since `pre` steps come before the checkout."""

PIPELINE = """\
version: 1
gates:
  ci: {labels: [run-ci], required: true}
actions-runners:
  - {labels: [self-hosted, gpu], gpus: 1, gate: ci}
jobs:
  gpu: {gate: ci, wait-for: [build, test], rerun-workflows: [gpu.yml]}
  container: {gate: ci, paths: [boxed], wait-for: [boxed], rerun-workflows: [boxed.yml]}
"""

_ENV = 'env: {{LEDGER: {ledger}, COMMIT: "${{{{ github.event.pull_request.head.sha }}}}"}}'
_STEPS = """\
      - uses: actions/checkout@v4
      - run: bash $LEDGER/work.sh job
      - {run: bash $LEDGER/work.sh always, if: always()}
      - {run: bash $LEDGER/work.sh on-failure, if: failure()}
"""


def main_branch(ledger: Path) -> dict[str, str]:
    env, hooked = _ENV.format(ledger=ledger), f"      - uses: {ACTION_REPOSITORY}@main\n{_STEPS}"
    on_hosts = f"""\
on: pull_request
{env}
jobs:
  build:
    runs-on: [self-hosted, gpu]
    steps:
{hooked}
  test:
    needs: build
    runs-on: [self-hosted, gpu]
    steps:
{hooked}"""
    in_a_container = f"""\
on: {{pull_request: {{paths: [boxed]}}}}
{env}
jobs:
  boxed:
    runs-on: [self-hosted, gpu]
    container: {{image: "{IMAGE}", options: "--gpus all -v {ledger}:{ledger}"}}
    steps:
{_STEPS}"""
    return {
        PIPELINE_PATH: PIPELINE,
        ".github/workflows/gpu.yml": on_hosts,
        ".github/workflows/boxed.yml": in_a_container,
        "plan": "sound",
        "beats": "1",
    }
