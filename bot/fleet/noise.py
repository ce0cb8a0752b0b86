"""What a benchmark job is told of its cases' noise in earlier runs."""

from bot.model import Attempt
from bot.protocol import Gpu
from bot.results.model import CaseNoise
from bot.results.noise import HISTORY_RUNS, usual_noise
from bot.store.database import Transaction
from bot.store.queries.pages import BRANCH_EVENTS


async def noise_history(tx: Transaction, attempt: Attempt, gpus: list[Gpu]) -> list[CaseNoise]:
    """Only from the default branch, so that no fork and no unmerged code steers another job."""
    task = attempt.task
    if not task or not task.job.benchmark or not task.baselines:
        return []
    repository = await tx.repositories.get(task.repository_id)
    past = await tx.attempts.on_branch(
        repository.id,
        repository.default_branch,
        attempt.ref,
        limit=HISTORY_RUNS,
        events=BRANCH_EVENTS,
    )
    models = sorted(gpu.name for gpu in gpus)
    results = [each.attempt.result for each in past if each.attempt.gpu_models == models]
    # All baselines of one run share the head's rounds, so one of them stands for the run.
    return usual_noise(each.baselines[0].comparison for each in results if each and each.baselines)
