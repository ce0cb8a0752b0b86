"""The webhook events that Flopgate listens to, each a model that records itself.

Events can be late, repeated or lost, so one mostly just marks its subject for a reconcile, which
asks GitHub for the truth. Only what cannot be read back, such as a click, is stored.
"""

from handlers.events.actions import WorkflowJobEvent, WorkflowRunEvent
from handlers.events.base import Payload
from handlers.events.checks import (
    CheckRunEvent,
    CheckSuiteEvent,
    StatusEvent,
)
from handlers.events.installations import InstallationEvent, RepositoryChangeEvent
from handlers.events.pull_requests import IssueCommentEvent, PullRequestEvent, ReviewEvent
from handlers.events.pushes import MergeGroupEvent, PushEvent

EVENTS: dict[str, type[Payload]] = {
    "check_run": CheckRunEvent,
    "check_suite": CheckSuiteEvent,
    "installation": InstallationEvent,
    "installation_repositories": InstallationEvent,
    "issue_comment": IssueCommentEvent,
    "merge_group": MergeGroupEvent,
    "pull_request": PullRequestEvent,
    "pull_request_review": ReviewEvent,
    "push": PushEvent,
    "repository": RepositoryChangeEvent,
    "status": StatusEvent,
    "workflow_job": WorkflowJobEvent,
    "workflow_run": WorkflowRunEvent,
}
