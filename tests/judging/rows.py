"""Spans as the collector would store them, with no database."""

from datetime import UTC, datetime

from chainslo._judging.rules import ChainRules, Rules
from chainslo._judging.spans import SpanRow
from chainslo._judging.summary import summarise
from chainslo_collector.intake import decode
from chainslo_collector.wire import PROTOBUF
from chainslo_storage.clock import microseconds
from tests.support.pipeline import flat_rates
from tests.support.spans import Run, encode

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
RECEIVED = microseconds(START) + 60 * 10**6


def new_run(**options):
    return Run("chain", START, **options)


def stored(spans, received_at=RECEIVED, sent_at=0):
    export = decode(encode(spans), PROTOBUF, lambda: START, store_content=False)
    assert not export.rejected
    return [SpanRow(*row)._replace(received_at=received_at, sent_at=sent_at) for row in export.rows]


def summary_of(rows, **rules):
    return summarise(rows, Rules(ChainRules(**rules)), flat_rates)


def facts_of(run, **rules):
    [facts] = summary_of(stored(run.spans), **rules).runs
    return facts
