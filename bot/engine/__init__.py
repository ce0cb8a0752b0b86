"""Reconciles subjects: reads GitHub, asks the policy, and writes runs, checks and comments."""
