"""What a test needs from outside: skipped where it is missing, but never in CI."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def require(present, what):
    if present:
        return
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}")


def shared(relative):
    """A file of other people's reference material, which lies beside the checkout."""
    path = SHARED / relative
    require(path.exists(), f"../shared/{relative}")
    return path
