"""A bisection as its comment, its page, the API and the command show it."""

from pydantic import BaseModel

from bot.model.bisections import Bisection, Finding
from bot.policy.bisection.search import Answer, step_of
from bot.render import macro


class TrialView(BaseModel):
    run_id: int
    sha: str
    number: int
    """The commit's place in the range. The good end is 0."""
    finding: Finding | None
    reason: str


class BisectionView(BaseModel):
    target: list[str]
    """The job, and its test or case."""
    good: str
    bad: str
    commits: int
    started_by: str
    finished: bool
    headline: str
    advice: str
    first_bad: str | None
    suspects: list[str]
    """The commits that are left, oldest first, if skipped ones hide the first bad one."""
    trials: list[TrialView]
    """Oldest first."""


def view_of(bisection: Bisection) -> BisectionView:
    plan, step, shas = bisection.plan, step_of(bisection), bisection.plan.commits.shas
    answer = step if isinstance(step, Answer) else None
    state = answer.kind if answer else "going" if bisection.going else "stopped"
    values = {"state": state, "suspects": answer.suspects if answer else [], "of": bisection}
    sought = bisection.sought
    case = sought.case.case if sought and sought.case else plan.target.case
    return BisectionView(
        target=plan.target.model_copy(update={"case": case}).names,
        good=shas[0],
        bad=shas[-1],
        commits=len(shas) - 1,
        started_by=plan.started_by,
        finished=not bisection.going,
        headline=macro("bisection.txt.j2", "headline", **values),
        advice=macro("bisection.txt.j2", "advice", **values),
        first_bad=answer.suspects[0] if answer and state == "found" else None,
        suspects=list(answer.suspects) if answer and state == "narrowed" else [],
        trials=[
            TrialView(
                run_id=trial.run_id,
                sha=trial.sha,
                number=shas.index(trial.sha),
                finding=trial.result.finding if trial.result else None,
                reason=trial.result.reason if trial.result else "",
            )
            for trial in bisection.trials
        ],
    )
