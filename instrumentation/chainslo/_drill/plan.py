"""What the drill tells a try's processes, and what they tell it back, through one folder."""

import json
import os
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

PLAN, SPANS, PLACES = "plan.json", "spans.pb", "places.jsonl"
HIT = "hit"
"""Made by the first call that gets the fault. It holds that call's span id."""
OVER_BUDGET = "over-budget"


class FaultKind(StrEnum):
    """The worst to fall to comes first."""

    KILL = "kill"
    TOOL_OUTAGE = "tool_outage"
    TOOL_ERROR = "tool_error"
    MODEL_ERROR = "model_error"


class Place(NamedTuple):
    kind: str
    """`tool` or `model`."""
    name: str
    """The tool, or the step that holds the model call; its chain, if there is none."""


@dataclass(frozen=True)
class Plan:
    most_calls: int
    fault: str = ""
    at: str = ""

    def write(self, folder: Path) -> None:
        (folder / PLAN).write_text(json.dumps(asdict(self)))

    @classmethod
    def read(cls, folder: Path) -> "Plan":
        return cls(**json.loads((folder / PLAN).read_text()))


def append(path: Path, data: bytes) -> None:
    """In one write, so that neither another process nor a kill splits it."""
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        os.write(descriptor, data)
    finally:
        os.close(descriptor)
