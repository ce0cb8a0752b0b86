"""The agent that runs jobs on a project's own machines. docs/runners.md is its manual."""
