# The GitHub App's manifest: what it hears, and the least that it must be allowed.
name: Flopgate
description: Runs a pull request's GPU jobs and answers with one check and one benchmark table.
public: false

default_events:
  - check_run
  - check_suite
  - issue_comment
  - merge_group
  - pull_request
  - pull_request_review # for commands in a review's text
  - push
  - repository # to close a repository's pages as soon as it is made private
  - status
  - workflow_job
  - workflow_run

default_permissions:
  actions: write # for `workflow` and `rerun-workflows`; `read` is enough for `wait-for`
  checks: write
  contents: write # to commit autofixes; `read` is enough without them
  issues: write # to hear comments, also on pull requests, and to react to them
  members: read # for `permissions.teams`
  merge_queues: read
  metadata: read
  pull_requests: write # labels and comments
  statuses: read # for `wait-for`
  # `actions-runners` also needs `organization_self_hosted_runners: write` or, for a repository's
  # own runners, `administration: write`. `flopgate setup --actions-runners` asks for one of them.
