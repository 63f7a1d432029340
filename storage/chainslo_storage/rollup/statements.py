"""Puts the rollup's SQL together from the files beside this one.

`$name` in a file stands for other SQL or for a constant, never for a user's text.
"""

from functools import cache
from importlib.resources import files
from string import Template

from chainslo_storage.spans import Flag

# ClickHouse plans an alias anew wherever it is used, so what is used often ends a stage.
_STAGES = (
    "1_totals",
    "2_attempts",
    "3_checks",
    "4_outcome",
    "5_calls",
    "6_repeats",
    "7_loop",
    "8_runs",
)
_LONGEST_BLOCK = 8
_CONSTANTS = {
    **{name: str(flag.value) for name, flag in Flag.__members__.items()},
    # Every pairing of a block length with the tool calls (1) or the model calls (2).
    "PERIODS": str([period for period in range(1, _LONGEST_BLOCK + 1) for _ in (1, 2)]),
    "SIDES": str([1, 2] * _LONGEST_BLOCK),
    "STEP_OUTCOMES": "['running', 'cancelled', 'waiting', 'completed', 'limited', 'failed']",
}

IN_WORK = (
    "toDate(started_at) IN {days:Array(Date)} AND (toStartOfHour(started_at), trace_id) IN "
    "(SELECT hour, trace_id FROM rollup_work WHERE revision = {revision:UInt64})"
)
"""Selects the spans, or the runs, of the traces in one pass."""


def trace_filter() -> str:
    """Select the spans or runs of `{trace_id}`, given in hex, without scanning history."""
    return (
        "(toStartOfHour(started_at), trace_id) IN (SELECT hour, trace_id FROM trace_hours "
        "WHERE trace_id = toFixedString(unhex({trace_id:String}), 16))"
    )


def placed_spans_sql(
    where: str, *, own: bool = True, foreign: bool = True, rate_days: str = "true"
) -> str:
    """Select spans, each with its run (`root_id`), its part in it (`kind`, `step`) and its price.

    `where` must take whole traces.
    """
    wanted = (("own_spans", own), ("foreign_spans", foreign))
    spans = "\nUNION ALL\n".join(f"({_fill(name, where=where)})" for name, on in wanted if on)
    return _fill("priced_spans", spans=spans, rate_days=rate_days)


@cache
def recompute_sql(*, own: bool, foreign: bool) -> str:
    sql = placed_spans_sql(IN_WORK, own=own, foreign=foreign, rate_days="day IN {days:Array(Date)}")
    for stage in _STAGES:
        sql = _fill(stage, previous=sql)
    return f"INSERT INTO runs\n{sql}"


def _fill(name: str, **parts: str) -> str:
    text = (files(__package__) / f"{name}.sql").read_text(encoding="utf-8")
    return Template(text).substitute(_CONSTANTS, **parts)
