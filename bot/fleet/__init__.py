"""Hands queued attempts to runners, and keeps their leases."""
