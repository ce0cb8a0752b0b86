"""Slurm, through its own commands on a login node. docs/slurm.md is the manual.

They need no daemon beyond Slurm's, and no rights beyond a user's, which slurmrestd would.
"""
