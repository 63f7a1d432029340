"""Runs at fixed times, for reports whose right answers can be worked out on paper."""

from datetime import UTC, datetime, timedelta

from chainslo_analysis.reports import Calendar
from tests.support.spans import Run

NOW = datetime(
    2026, 4, 1, 12, 30, tzinfo=UTC
)  # A Wednesday, three days after Europe's clocks move.
CALENDAR = Calendar(NOW)


def ago(**duration):
    return NOW - timedelta(**duration)


def batch(chain, good=0, bad=0, *, at=None, stopped_at="work", model=None, tokens=100, **identity):
    """Runs of one step, a second apart."""
    runs = []
    for index in range(good + bad):
        run = Run(chain, (at or ago(hours=3)) + timedelta(seconds=index), **identity)
        for name in [model] if isinstance(model, str) else model or ():
            run.model(name, step=stopped_at, input_tokens=tokens + index % 7, output_tokens=0)
        if index < good:
            runs.append(run.step(stopped_at).end())
        else:
            run.step(stopped_at, "failed")
            runs.append(run.end("failed", stopped_at=stopped_at, error="ValueError"))
    return runs


def store(pipeline, runs):
    return pipeline.send([span for run in runs for span in run.spans]).roll().database
