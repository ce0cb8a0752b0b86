"""Pipeline files, and a change to run them on, that several tests share."""

import re

CHANGE = {"a.py": "1\n"}
GATES = """\
version: 1
gates:
  ci: {labels: [run-ci], required: true}
  extra: {labels: [run-ci, run-ci-extra]}
  multi-gpu: {labels: [multi-gpu]}
"""


def job(name, run="note", **keys):
    extra = "".join(f"    {key.rstrip('_').replace('_', '-')}: {v}\n" for key, v in keys.items())
    runs_on = "" if "runs_on" in keys else "    runs-on: [box]\n"
    script = "".join(f"          {line}\n" for line in run.splitlines())
    return f"  {name}:\n{runs_on}{extra}    steps:\n      - run: |\n{script}"


def pipeline(*jobs, top=""):
    return f"{GATES}{top}\njobs:\n{''.join(jobs)}"


def gated(run="note", top=""):
    return pipeline(job("test", run, gate="ci"), job("kernels", run, gate="extra"), top=top)


def log_url(check, name):
    row = next(line for line in check.summary.splitlines() if line.startswith(f"| `{name}` |"))
    return re.search(r"\[Log\]\((.*?)\)", row)[1]


def states(check):
    """Each job's state, as the check lists it."""
    return dict(re.findall(r"^\| `(.*?)` \| \S+ ([a-z]+)", check.summary, re.MULTILINE))
