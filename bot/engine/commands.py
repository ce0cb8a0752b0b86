"""Applies commands, each once, and records the response to each."""

from dataclasses import replace

from bot.engine.bisection.pull_requests import stop_bisections, with_plan
from bot.engine.bisection.starting import start_bisection
from bot.engine.live_state import LiveState
from bot.engine.permissions import PermissionResolver
from bot.engine.run_state import load_run_state
from bot.engine.runs import create_run, fetch_run_spec, supersede_runs
from bot.engine.served.commands import apply_to_served_runs
from bot.engine.services import ReconcileContext
from bot.github.client import GitHubError
from bot.model import CommandEvent, CommandResponse, Phase, PlannedJob, PullRequest, RunOptions
from bot.policy.commands.effects import CommandEffect, CommandRequest, Reply
from bot.policy.commands.permissions import Actor
from bot.policy.commands.table import authorise_and_interpret, steps_of
from bot.policy.jobs.decide import decide
from bot.protocol import Outcome, Result
from bot.render import macro, wording
from bot.store.database import Transaction
from bot.store.queries.commands import AppliedCommand, CommandOutcome

FLOOD_SECONDS = 600
MAX_REFUSAL_REPLIES = 5
MAX_REFUSAL_REACTIONS = 20


async def apply_command(
    command: CommandEvent, context: ReconcileContext, live: LiveState, resolver: PermissionResolver
) -> LiveState:
    """Returns the live state with any labels that the command has added."""
    state = await load_run_state(context, live.pull, resolver)
    if command.source == "operator":  # The operation has checked its right.
        actor = Actor(command.actor, writes=True)
    else:
        actor = await resolver.actor(command.actor)
    request = CommandRequest(command, actor, resolver.permissions, state, decide(state).jobs)
    steps = (
        steps_of(command.words, state.pipeline) if command.source == "comment" else [command.words]
    )
    effects = [effect for words in steps if (effect := authorise_and_interpret(words, request))]
    effects = [await with_plan(effect, context, request) for effect in effects]

    labels = [label for effect in effects for label in effect.labels]
    if live.pull:
        try:
            live = replace(live, pull=await _label(context, live.pull, labels))
        except GitHubError as error:
            if not error.is_final:
                raise
            effects = [CommandEffect(refused=True, reply=Reply("cannot_label", {"labels": labels}))]
    fresh = (
        await fetch_run_spec(context, live) if any(effect.new_run for effect in effects) else None
    )

    async with context.store.transaction() as tx:
        if await _record_outcome(tx, context, request, effects):
            for effect in effects:
                await _apply_effect(tx, context, request, effect)
            if fresh:
                await supersede_runs(tx, context, wording("new_run_by", actor=command.actor))
                await create_run(tx, context, live, fresh)
    return live


async def ignore_commands(
    commands: list[CommandEvent], context: ReconcileContext, sha: str
) -> None:
    async with context.store.transaction() as tx:
        for command in commands:
            await tx.command_events.mark_applied(
                _applied(command, context, sha, "ignored", CommandResponse())
            )


async def _label(context: ReconcileContext, pull: PullRequest, labels: list[str]) -> PullRequest:
    missing = [
        label for label in dict.fromkeys(labels) if label.casefold() not in pull.state.labels
    ]
    if not missing:
        return pull
    await context.api.pulls.add_labels(pull.number, missing)
    names = pull.label_names + missing
    state = pull.state.model_copy(update={"labels": frozenset(map(str.casefold, names))})
    async with context.store.transaction() as tx:
        await tx.subjects.expect_labels(context.subject.id, missing)
    return pull.model_copy(update={"state": state, "label_names": names})


async def _record_outcome(
    tx: Transaction,
    context: ReconcileContext,
    request: CommandRequest,
    effects: list[CommandEffect],
) -> bool:
    command, response = request.command_event, CommandResponse()
    outcome: CommandOutcome = "ignored"
    if effects:
        # An alias is accepted if any of its commands is.
        outcome = "refused" if all(effect.refused for effect in effects) else "accepted"
        replies = [effect.reply for effect in effects if effect.reply]
        texts = dict.fromkeys(macro("replies.md.j2", each.name, **each.values) for each in replies)
        response = CommandResponse(
            reaction="confused" if outcome == "refused" else "+1",
            reply="\n\n".join(texts) or None,
            topic=replies[0].name if replies else "",
        )
    if response.reply:
        recent = await tx.command_events.replied_since(
            context.subject.id, context.clock() - FLOOD_SECONDS
        )
        response = _without_repeats(
            response, [each for each in recent if each.command_event.actor == command.actor]
        )
    return await tx.command_events.mark_applied(
        _applied(command, context, request.head_sha, outcome, response)
    )


def _without_repeats(response: CommandResponse, earlier: list[AppliedCommand]) -> CommandResponse:
    """A flood from one person gets one reply, and in the end not even reactions."""
    refusals = [each.response for each in earlier if each.outcome == "refused"]
    refused = response.reaction == "confused"
    if refused and len(refusals) >= MAX_REFUSAL_REACTIONS:
        return CommandResponse(topic=response.topic)
    said = any(
        each.response.reply == response.reply
        or each.response.topic == response.topic == "forbidden"
        for each in earlier
    )
    enough = refused and sum(each.reply is not None for each in refusals) >= MAX_REFUSAL_REPLIES
    return response.model_copy(update={"reply": None}) if said or enough else response


def _applied(
    command: CommandEvent,
    context: ReconcileContext,
    sha: str,
    outcome: CommandOutcome,
    response: CommandResponse,
) -> AppliedCommand:
    return AppliedCommand(
        command_event=command,
        applied_at=context.clock(),
        applied_to=sha,
        outcome=outcome,
        response=response,
    )


async def _apply_effect(
    tx: Transaction, context: ReconcileContext, request: CommandRequest, effect: CommandEffect
) -> None:
    run_id, now, actor = request.state.run.id, context.clock(), request.command_event.actor
    if effect.approves:
        await tx.command_events.approve(context.subject.id, request.head_sha, actor, now)
    rerun = [each.id for job in effect.rerun for each in job.history]
    await tx.attempts.reset(rerun, wording("need_rerun"), now)
    cancelled = Result(outcome=Outcome.CANCELLED, reason=wording("cancelled_by", actor=actor))
    for job in effect.cancel:
        if not job.served:
            await _cancel(tx, run_id, job, cancelled, now)
    if effect.stops_bisections and (pull := request.state.snapshot.pull):
        await stop_bisections(tx, context, pull, cancelled.reason)
    if effect.bisection:
        await start_bisection(tx, effect.bisection, now)
    await apply_to_served_runs(tx, request.state, effect, now)
    await tx.runs.set_options(run_id, with_effect((await tx.runs.get(run_id)).options, effect))


async def _cancel(
    tx: Transaction, run_id: int, job: PlannedJob, result: Result, now: float
) -> None:
    if job.status.attempt:
        await tx.attempts.finish(job.status.attempt.id, result, now)
    else:  # Without a cancelled attempt of its own it would start once its needs are met.
        await tx.attempts.add(run_id, job.ref, Phase.DONE, now, result=result)


def with_effect(options: RunOptions, effect: CommandEffect) -> RunOptions:
    is_new = effect.variant and effect.variant not in options.variants
    return RunOptions(
        variants=[*options.variants, *([effect.variant] if is_new else [])],
        chosen_tests=[
            *options.chosen_tests,
            *([effect.chosen_tests] if effect.chosen_tests else []),
        ],
        overrides=options.overrides | effect.overrides,
    )
