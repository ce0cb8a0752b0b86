"""Drives real processes through pull request runs while things break. See docs/scaling.md."""
