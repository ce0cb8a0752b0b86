"""Runs one job of an Actions workflow, with GitHub's own runner program.

The program does all that a workflow asks. Flopgate adds a job-started hook, which admits or
refuses, and a `docker` that labels containers and hands them the job's GPUs. That prevents
accidents; it does not confine a job that is admitted.
"""
