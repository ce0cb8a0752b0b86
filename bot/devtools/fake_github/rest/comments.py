"""Routes for comments on pull requests, reactions, and reviews without their line comments."""

from typing import Literal

from pydantic import Field, field_validator

from bot.devtools.fake_github import triggers
from bot.devtools.fake_github.access import Requirement
from bot.devtools.fake_github.errors import found, invalid
from bot.devtools.fake_github.model import IssueComment, Reaction, Review, now
from bot.devtools.fake_github.payloads.pulls import (
    Emoji,
    comment_json,
    issue_json,
    listed_pull_json,
    reaction_json,
    review_json,
)
from bot.devtools.fake_github.rest.call import REPOSITORY, ApiCall, ApiReply, Body, Routes
from bot.devtools.fake_github.rest.pulls import MODERATE, PARTICIPATE, READ

routes = Routes(REPOSITORY)

MAX_COMMENT = 65536
REVIEWS = "/pulls/{number}/reviews"

_REVIEW_STATES = {
    "APPROVE": "APPROVED",
    "REQUEST_CHANGES": "CHANGES_REQUESTED",
    "COMMENT": "COMMENTED",
    None: "PENDING",
}


class CommentBody(Body):
    body: str

    @field_validator("body")
    @classmethod
    def _check_length(cls, body: str) -> str:
        if not body.strip():
            raise ValueError("Body cannot be blank")
        if len(body) > MAX_COMMENT:
            raise ValueError(f"Body is too long (maximum is {MAX_COMMENT} characters)")
        return body


class NewReaction(Body):
    content: Emoji


@routes.on("GET", "/issues/{number}/comments")
async def list_comments(call: ApiCall) -> ApiReply:
    comments, since = call.pull(READ).comments, call.since()
    return call.page([each for each in comments if each.updated_at >= since], comment_json)


@routes.on("GET", "/issues/comments")
async def list_repository_comments(call: ApiCall) -> ApiReply:
    repository, since = call.repository(READ), call.since()
    comments = [each for each in repository.comments.values() if each.updated_at >= since]
    if call.choice("sort", "created", "updated") == "updated":
        comments.sort(key=lambda comment: comment.updated_at)
    if call.choice("direction", "asc", "desc") == "desc" and "sort" in call.query:
        comments.reverse()
    return call.page(comments, comment_json)


@routes.on("POST", "/issues/{number}/comments")
async def create_comment(call: ApiCall) -> ApiReply:
    comment = IssueComment(call.pull(PARTICIPATE), call.actor, call.body(CommentBody).body)
    comment.pull.repository.comments[comment.id] = comment
    await _emit(call, comment, "created")
    return ApiReply(comment_json(comment), 201)


@routes.on("GET", "/issues/comments/{id}")
async def get_comment(call: ApiCall) -> ApiReply:
    return ApiReply(comment_json(_comment(call, READ)))


@routes.on("PATCH", "/issues/comments/{id}")
async def update_comment(call: ApiCall) -> ApiReply:
    comment, body = _changeable_comment(call), call.body(CommentBody).body
    if body != comment.body:
        changes = {"body": {"from": comment.body}}
        comment.body, comment.updated_at = body, now()
        await _emit(call, comment, "edited", changes=changes)
    return ApiReply(comment_json(comment))


@routes.on("DELETE", "/issues/comments/{id}")
async def delete_comment(call: ApiCall) -> ApiReply:
    comment = _changeable_comment(call)
    del comment.pull.repository.comments[comment.id]
    await _emit(call, comment, "deleted")
    return ApiReply(status=204)


@routes.on("GET", "/issues/comments/{id}/reactions")
async def list_reactions(call: ApiCall) -> ApiReply:
    reactions, content = _comment(call, Requirement("issues")).reactions, call.query.get("content")
    return call.page([each for each in reactions if content in (None, each.content)], reaction_json)


@routes.on("POST", "/issues/comments/{id}/reactions")
async def create_reaction(call: ApiCall) -> ApiReply:
    comment = _comment(call, Requirement("issues", "write"))
    content = call.body(NewReaction).content
    for reaction in comment.reactions:
        if reaction.author is call.actor and reaction.content == content:
            return ApiReply(reaction_json(reaction))
    comment.reactions.append(Reaction(call.actor, content))
    return ApiReply(reaction_json(comment.reactions[-1]), 201)


def _comment(call: ApiCall, required: Requirement) -> IssueComment:
    return found(call.repository(required).comments.get(call.id))


def _changeable_comment(call: ApiCall) -> IssueComment:
    comment = _comment(call, PARTICIPATE)
    call.require_unless_author(comment.author, comment.pull.repository, MODERATE)
    return comment


async def _emit(call: ApiCall, comment: IssueComment, action: str, **more: object) -> None:
    pull = comment.pull
    pull.updated_at = now()
    payload = {"action": action, "issue": issue_json(pull), "comment": comment_json(comment)}
    call.state.emit("issue_comment", pull.repository, call.actor, payload | more)
    await triggers.on_comment(call.state, pull.repository, call.actor, payload | more)


class NewReview(Body):
    body: str = Field("", max_length=MAX_COMMENT)
    commit_id: str | None = None
    event: Literal["APPROVE", "REQUEST_CHANGES", "COMMENT"] | None = None


@routes.on("GET", REVIEWS)
async def list_reviews(call: ApiCall) -> ApiReply:
    reviews, reader = call.pull(READ).reviews, call.caller.account
    shown = [each for each in reviews if each.state != "PENDING" or each.author is reader]
    return call.page(shown, review_json)


@routes.on("POST", REVIEWS)
async def create_review(call: ApiCall) -> ApiReply:
    pull, new = call.pull(PARTICIPATE), call.body(NewReview)
    if new.event in ("APPROVE", "REQUEST_CHANGES") and call.actor is pull.author:
        raise invalid("event", "Can not approve or request changes on your own pull request")
    commit = await pull.repository.commit(new.commit_id or pull.head.sha, only_sha=True)
    review = Review(pull, call.actor, new.body, commit.sha, _REVIEW_STATES[new.event])
    pull.reviews.append(review)
    _emit_review(call, review, "submitted")
    return ApiReply(review_json(review))


@routes.on("PUT", REVIEWS + "/{id}")
async def update_review(call: ApiCall) -> ApiReply:
    pull = call.pull(PARTICIPATE)
    review = found({each.id: each for each in pull.reviews}.get(call.id))
    call.require_unless_author(review.author, pull.repository, MODERATE)
    changes = {"body": {"from": review.body}}
    review.body = call.body(CommentBody).body
    _emit_review(call, review, "edited", changes=changes)
    return ApiReply(review_json(review))


def _emit_review(call: ApiCall, review: Review, action: str, **more: object) -> None:
    if review.state == "PENDING":
        return
    pull = review.pull
    pull.updated_at = now()
    # Webhooks spell the state in lower case, and have null for no text.
    told = review_json(review) | {"state": review.state.lower(), "body": review.body or None}
    payload = {"action": action, "review": told, "pull_request": listed_pull_json(pull), **more}
    call.state.emit("pull_request_review", pull.repository, call.actor, payload)
