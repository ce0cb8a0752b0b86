"""Flopgate: a GitHub App for projects whose CI needs scarce GPUs."""
