"""From a run's state to each job's status and the verdict. `decide` is the entry.

`planner` walks the jobs in the order of their needs. For each, `filters` says whether the run wants
it, `legs` and `shards` expand it, `status` reads its attempts, and `readiness` says whether it may
start. An attempt counts only while its job would be started with the same dependencies.
"""
