"""Puts the rollup's SQL together from the files beside this one.

`$name` in a file stands for other SQL or for a constant, never for a user's text.
"""

import re
from functools import cache
from importlib.resources import files
from string import Template

from chainslo_storage.rollup.work import SKIP_OLD_PARTS, staged_spans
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
_ANCESTRY_STAGES = ("2_ancestors", "3_orphans", "4_runs", "5_parts", "6_paths", "7_summaries")
# Left alone, GROUP BY hands on 256 small blocks, and each pays for every expression after it.
_ONE_STREAM = (
    "max_threads = 1, group_by_two_level_threshold = 0, group_by_two_level_threshold_bytes = 0, "
    "max_bytes_ratio_before_external_group_by = 0"
)
# The stages read no more than they need and their branches are cheap, so rewriting the plan, or
# skipping a branch row by row, costs more than it saves.
_AS_WRITTEN = "query_plan_enable_optimizations = 0, short_circuit_function_evaluation = 'disable'"
_LONGEST_BLOCK = 8
_CONSTANTS = {
    **{name: str(flag.value) for name, flag in Flag.__members__.items()},
    # Every pairing of a block length with the tool calls (1) or the model calls (2).
    "PERIODS": str([period for period in range(1, _LONGEST_BLOCK + 1) for _ in (1, 2)]),
    "SIDES": str([1, 2] * _LONGEST_BLOCK),
    # Unbounded, the paths of a deeply nested trace would grow with the square of its depth.
    "MAX_PATH_BYTES": "512",
    "STEP_OUTCOMES": "['running', 'cancelled', 'waiting', 'completed', 'limited', 'failed']",
}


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
    return _placed(f"SELECT * FROM spans FINAL WHERE {where}", own, foreign, rate_days)


def _placed(stored: str, own: bool, foreign: bool, rate_days: str) -> str:
    wanted = ((_fill("own_spans", stored=stored), own), (_foreign_spans_sql(stored), foreign))
    spans = "\nUNION ALL\n".join(f"({sql})" for sql, on in wanted if on)
    return _fill("priced_spans", spans=spans, rate_days=rate_days)


def _foreign_spans_sql(stored: str) -> str:
    sql = _fill("ancestry/1_traces", stored=stored)
    for stage in _ANCESTRY_STAGES:
        sql = _fill(f"ancestry/{stage}", previous=sql)
    return _fill("foreign_spans", previous=sql, stored=stored)


@cache
def recompute_sql(*, own: bool, foreign: bool, stragglers: bool) -> str:
    sql = _placed(staged_spans(stragglers=stragglers), own, foreign, "day IN {days:Array(Date)}")
    for stage in _STAGES:
        sql = _fill(stage, previous=sql)
    return f"INSERT INTO runs\n{sql}\nSETTINGS {_ONE_STREAM}, {_AS_WRITTEN}, {SKIP_OLD_PARTS}"


def _fill(name: str, **parts: str) -> str:
    text = (files(__package__) / f"{name}.sql").read_text(encoding="utf-8")
    # ClickHouse goes over a statement's text several times.
    text = re.sub(r"^\s*(--.*\n)?", "", text, flags=re.MULTILINE)
    return Template(text).substitute(_CONSTANTS, **parts)
