"""Small pipelines, drawn at random, as the reference model reads them and as files."""

import json
from dataclasses import dataclass

LABELS = ("run-ci", "run-ci-extra", "slow")
LEG_LISTS = (["n1"], ["n2"], ["n1", "n2"], ["n3", "n0"])
"""What a job may give a dynamic matrix. The legs are named as other jobs are."""
SLOW = "contains(github.event.pull_request.labels.*.name, 'slow')"
CONDITIONS = {
    "always": "always()",
    "failure": "failure()",
    "big": "inputs.big",
    "slow": SLOW,
    "always slow": f"always() && {SLOW}",
}


@dataclass(frozen=True)
class Job:
    id: str
    gate: str | None = None
    needs: tuple[str, ...] = ()
    condition: str | None = None
    legs: tuple[str, ...] = ()
    legs_from: str | None = None
    fail_fast: bool = False
    may_fail: bool | str = False
    """Or the one leg that may."""
    reads_big: bool = False
    reads_slow: bool = False
    only_src: bool = False
    reuse: bool = False
    retries: int = 0
    shards: int = 0


@dataclass(frozen=True)
class Base:
    """What the base branch's file says. It has a job `old`, which the pull request has dropped."""

    jobs: tuple[str, ...] = ()
    extra_is_required: bool = False


def draw_base(random):
    jobs = random.choice([()] * 6 + [("j*",), ("j1",), ("old",), ("old", "j0")])
    return Base(jobs, extra_is_required=random.randrange(8) == 7)


def draw_jobs(random):
    def one_in(count):
        return random.randrange(count) == count - 1

    jobs = []
    for number in range(random.randint(2, 4)):
        needs = [job for job in jobs if one_in(2)]
        plain = [job.id for job in needs if not (job.legs or job.legs_from or job.shards)]
        legs_from = plain[0] if plain and one_in(2) else None
        legs = ("a", "b") if not legs_from and one_in(4) else ()
        conditions = [None] * 5 + ["big", "slow"] + ["always", "always", "failure", "always slow"]
        jobs.append(
            Job(
                f"j{number}",
                gate=random.choice([None, None, "ci", "extra"]),
                needs=tuple(job.id for job in needs),
                condition=random.choice(conditions if needs else conditions[:7]),
                legs=legs,
                legs_from=legs_from,
                fail_fast=one_in(2),
                may_fail=random.choice([False] * 6 + [True, "a" if legs else False]),
                reads_big=one_in(5),
                reads_slow=one_in(6),
                only_src=one_in(3),
                reuse=one_in(3),
                retries=int(one_in(8)),
                shards=2 * one_in(4),
            )
        )
    return tuple(jobs)


def file_of(jobs, base=None):
    """The base branch's file, or without `base` the pull request's. JSON is YAML too."""
    written = {job.id: _written(job) for job in jobs + ((Job("old"),) if base else ())}
    base = base or Base()
    return json.dumps(
        {
            "version": 1,
            "on": {"pull_request": {"jobs": base.jobs} if base.jobs else {}},
            "inputs": {"big": {"type": "boolean"}},
            "gates": {
                "ci": {"labels": ["run-ci"], "required": True},
                "extra": {"labels": ["run-ci-extra"], "required": base.extra_is_required},
            },
            "jobs": written,
        }
    )


def _written(job):
    legs = job.legs or (
        job.legs_from and _expression(f"fromJSON(needs.{job.legs_from}.outputs.legs)")
    )
    env = {"BIG": job.reads_big and "inputs.big", "SLOW": job.reads_slow and SLOW}
    by_leg = isinstance(job.may_fail, str) and _expression(f"matrix.leg == '{job.may_fail}'")
    keys = {
        "name": _expression("matrix.leg") if job.legs_from else job.id.replace("j", "n"),
        "gate": job.gate,
        "needs": job.needs,
        "if": CONDITIONS.get(job.condition),
        "strategy": {"fail-fast": job.fail_fast} | ({"matrix": {"leg": legs}} if legs else {}),
        "shards": job.shards and {"count": job.shards, "list": "./list"},
        "continue-on-error": by_leg or job.may_fail,
        "env": {name: _expression(source) for name, source in env.items() if source},
        "paths": job.only_src and ["src/**"],
        "reuse": job.reuse,
        "retries": job.retries,
        "runs-on": ["box"],
        "steps": [{"id": "work", "run": "./work"}],
        "outputs": {"legs": _expression("steps.work.outputs.legs")},
    }
    return {key: value for key, value in keys.items() if value}


def _expression(source):
    return "${{ " + source + " }}"
