"""What happened at each step, over many runs."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from importlib.resources import files
from string import Template

from chainslo_storage.database import Database
from chainslo_storage.queries.selection import Selection, quantile
from chainslo_storage.queries.sums import (
    add_quantiles,
    add_up,
    count,
    distinct,
    dollars,
    first_of_each_chain,
    mean,
    total,
)

MOST_STEPS = 300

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
    cost_usd: float
    duration_p50_seconds: float | None = None
    duration_p95_seconds: float | None = None


def step_totals(
    database: Database, selection: Selection, *, quantiles: bool = True
) -> list[StepTotals]:
    """Each chain's `MOST_STEPS` commonest."""
    keys = {"chain": "chain", "step": "step.name"}
    figures = {
        "runs": count(),
        "position": mean("position"),
        "undecided": count("verdict NOT IN ('good', 'bad')"),
        "executions": total("step.executions"),
        "failures": total("step.failures"),
        "retries": total("step.retries"),
        "cost_usd": dollars("step.cost_usd"),
    }
    rows = add_up(
        database,
        selection,
        keys,
        figures,
        join="steps AS step, arrayEnumerate(steps.name) AS position",
        if_many=f"ORDER BY _runs DESC, _step LIMIT {MOST_STEPS} BY _chain",
    )
    rows.sort(key=lambda row: (-row.pop("runs"), row["step"]))
    rows = first_of_each_chain(rows, MOST_STEPS)
    if quantiles:
        durations = {
            f"duration_p{level}_seconds": (
                f"round({quantile(level / 100, 'step.seconds', 'step.executions > 0')}, 6)"
            )
            for level in (50, 95)
        }
        add_quantiles(database, selection, rows, keys, durations, join="steps AS step")
    return [StepTotals(**row) for row in rows]


def crowded_chains(database: Database, selection: Selection) -> list[str]:
    """Those with over `MOST_STEPS` names of steps, which nearly always hold ids."""
    names = {"names": distinct("steps.name", MOST_STEPS + 1)}
    rows = add_up(database, selection, {"chain": "chain"}, names)
    return sorted(row["chain"] for row in rows if len(row["names"]) > MOST_STEPS)


def step_fates(
    database: Database, selection: Selection, steps: Sequence[StepTotals]
) -> list[FateCount]:
    """In a chain that has `MOST_STEPS` among `steps`, the others are left out."""
    full = {chain for chain, n in Counter(each.chain for each in steps).items() if n == MOST_STEPS}
    kept = {(each.chain, each.step) for each in steps if each.chain in full}
    rows = add_up(
        database,
        selection,
        {name: name for name in ("chain", "step", "visits", "fate", "lasted")}
        | {"unfinished": "toJSONString(unfinished)"},
        {"runs": count()},
        source=f"({_FATES.safe_substitute(_FATE_CONSTANTS)})",
        where="chain NOT IN {full:Array(String)} "
        "OR (chain, step) IN {kept:Array(Tuple(String, String))}",
        parameters={
            "tolerated": _tolerated(database, selection),
            "siblings": _siblings(database, selection),
            "full": sorted(full),
            "kept": sorted(kept),
        },
    )
    return [
        FateCount(fate=Fate(row.pop("fate")), unfinished=_pairs(row.pop("unfinished")), **row)
        for row in rows
    ]


@lru_cache(maxsize=1024)
def _pairs(text: str) -> tuple[tuple[str, int], ...]:
    return tuple((name, lasted) for name, lasted in json.loads(text))


def _tolerated(database: Database, selection: Selection) -> list[tuple[str, str]]:
    """Steps whose failure the chain survives at least as often as not."""
    rows = add_up(
        database,
        selection,
        {"chain": "chain", "step": "name"},
        {"lead": total("if(verdict = 'good', 1, -1)")},
        join="arrayFilter((path, ending) -> if(verdict = 'good', ending IN ('failed', 'limited'), "
        "path = stopped_at), steps.name, steps.outcome) AS name",
        where="verdict IN ('good', 'bad')",
    )
    return sorted((row["chain"], row["step"]) for row in rows if row["lead"] >= 0)


def _siblings(database: Database, selection: Selection) -> list[tuple[str, str, str]]:
    """A step that goes on after another has ended the run is beside it, however brief both are."""
    rows = add_up(
        database,
        selection,
        {"chain": "chain", "stop": "stopped_at", "step": "name"},
        {"runs": count()},
        join="arrayFilter((path, path_end, stop_end) -> path_end > stop_end, steps.name, "
        "steps.end_offset, arrayWithConstant(length(steps.name), "
        "steps.end_offset[indexOf(steps.name, stopped_at)])) AS name",
        where="verdict = 'bad' AND outcome = 'failed' AND has(steps.name, stopped_at)",
    )
    pairs = {(row["chain"], row["stop"], row["step"]) for row in rows}
    return sorted(pairs | {(chain, second, first) for chain, first, second in pairs})
