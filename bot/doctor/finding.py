"""What a look at one thing came to."""

from dataclasses import dataclass
from typing import Literal

PATIENCE_SECONDS = 15

Level = Literal["ok", "skipped", "warning", "fault"]


@dataclass(frozen=True)
class Finding:
    level: Level
    topic: str
    text: str
    fix: str = ""
