"""What happened at each step, over many runs."""

from dataclasses import dataclass
from enum import StrEnum
from importlib.resources import files
from string import Template

from chainslo_storage.database import Database
from chainslo_storage.queries.selection import Selection, dollars, quantile, read, selected

_FATES = Template((files(__package__) / "fates.sql").read_text(encoding="utf-8"))
_FATE_CONSTANTS = {
    # These bound the size of the answer. Later visits than this count as the same one.
    "MAX_VISITS": 100,
    "MAX_SIBLINGS": 32,
    "VISIT": "Tuple(name String, ending String, visits UInt32, start Float32, end Float32, "
    "lasted Int16)",
}


class Fate(StrEnum):
    """How a run that reached a step ended, seen from that step."""

    GOOD = "good"
    LOST_LATER = "lost_later"
    """It passed the step, and something after it ended the run."""
    LOST_BESIDE = "lost_beside"
    """It passed the step, and a parallel step ended the run."""
    CUT_SHORT = "cut_short"
    """The run ended elsewhere while the step was under way."""
    BROKE = "broke"
    """The step, or one inside it, ended the run."""
    BROKE_TOO = "broke_too"
    """The step failed, and so did a parallel one."""
    MISSED = "missed"
    """The run reached its end, and lacks only this required step."""


@dataclass(frozen=True)
class FateCount:
    chain: str
    step: str
    visits: int
    """How often each of these runs came to the step. Retries are one visit."""
    fate: Fate
    lasted: int
    """A rank of how long a visit took: each is 1.41 times the one before."""
    unfinished: tuple[tuple[str, int], ...]
    """Where it broke: the parallel steps that were cut short, and how long they had lasted."""
    runs: int


@dataclass(frozen=True)
class StepTotals:
    chain: str
    step: str
    position: float
    undecided: int
    """Open and ignored runs that entered. The others have a `Fate`."""
    executions: int
    failures: int
    retries: int
    duration_p50_seconds: float | None
    duration_p95_seconds: float | None
    cost_usd: float


def step_totals(database: Database, selection: Selection) -> list[StepTotals]:
    timed = "step.executions > 0"
    columns = {
        "chain": "chain",
        "step": "step.name",
        "position": "avg(position)",
        "undecided": "countIf(verdict NOT IN ('good', 'bad'))",
        "executions": "sum(step.executions)",
        "failures": "sum(step.failures)",
        "retries": "sum(step.retries)",
        "duration_p50_seconds": f"round({quantile(0.5, 'step.seconds', timed)}, 6)",
        "duration_p95_seconds": f"round({quantile(0.95, 'step.seconds', timed)}, 6)",
        "cost_usd": dollars("step.cost_usd"),
    }
    join = "steps AS step, arrayEnumerate(steps) AS position"
    rows = read(database, selection, columns, join=join, tail="GROUP BY chain, _step")
    return [StepTotals(**row) for row in rows]


def step_fates(database: Database, selection: Selection) -> list[FateCount]:
    condition, values = selected(selection)
    each = _FATES.substitute(_FATE_CONSTANTS, selected=condition)
    rows = database.rows(f"SELECT *, count() AS runs FROM ({each}) GROUP BY ALL", values)
    return [
        FateCount(fate=Fate(row.pop("fate")), unfinished=tuple(row.pop("unfinished")), **row)
        for row in rows
    ]
