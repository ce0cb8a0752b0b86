"""Serves the jobs of unchanged Actions workflows, through GitHub's own runner program.

Each run in Actions is a subject, and each of its queued jobs gets an attempt in the one queue. A
runner is bound to labels and not to a job, so an attempt moves to whichever job its runner takes,
and nothing is decided by withholding a runner: the job-started hook admits or refuses.
"""
