"""Turns spans into runs, inside ClickHouse, one changed trace at a time."""

from chainslo_storage.rollup.job import Rollup
from chainslo_storage.rollup.queue import backlog
from chainslo_storage.rollup.statements import placed_spans_sql, trace_filter

__all__ = ["Rollup", "backlog", "placed_spans_sql", "trace_filter"]
