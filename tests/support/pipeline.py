"""The path from OTLP bytes to runs, in this process and on a clock that the test moves."""

import os
from datetime import timedelta
from uuid import uuid4

from chainslo._judging.facts import Feedback
from chainslo._judging.prices import Rate
from chainslo._judging.rules import Rules
from chainslo_collector.intake import decode
from chainslo_collector.wire import PROTOBUF
from chainslo_storage.clock import microseconds, utc_now
from chainslo_storage.database import Database
from chainslo_storage.feedback import SentFeedback, Subject, write_feedback
from chainslo_storage.rollup.job import Rollup
from chainslo_storage.schema import migrate
from chainslo_storage.uptime import record_uptime
from chainslo_storage.writer import encode_spans, write_health, write_spans
from tests.support.spans import encode


def open_database(folder, name, migrated=True):
    url = os.environ.get("CHAINSLO_TEST_CLICKHOUSE_URL")
    database = Database.remote(url, name) if url else Database.embedded(folder, name)
    if migrated:
        migrate(database)
    return database


class FakeClock:
    def __init__(self, now=None):
        self.now = now or utc_now()

    def __call__(self):
        return self.now

    def advance(self, **duration):
        self.now += timedelta(**duration)


def flat_rates(provider, model, day):
    """$1 per million tokens in and $2 out, for any model whose name does not say unknown."""
    return [] if "unknown" in model else [Rate(0, 0, 1e-6, 2e-6, 1e-6, 1e-6, 1e-6, 2e-6, 0)]


class Pipeline:
    def __init__(self, database):
        self.database = database
        self.clock = FakeClock()
        self.rules = Rules()
        self.rates = flat_rates
        self.rates_edition = "flat"
        self.store_content = False
        self._up_since = None
        self._rollup = Rollup(database, self.clock)

    def send(self, spans):
        """Store spans made by `tests.support.spans`, or the bytes of an OTLP request."""
        self._up_since = self._up_since or self.clock()
        body = spans if isinstance(spans, bytes) else encode(spans)
        export = decode(body, PROTOBUF, self.clock, store_content=self.store_content)
        assert not export.rejected
        write_spans(self.database, [encode_spans(export.rows)], self.clock())
        write_feedback(self.database, export.feedback, self.clock())
        write_health(self.database, export.health, self.clock())
        return self

    def give(self, name, passed, **subject):
        said = Feedback(name, passed, given_at=microseconds(self.clock()))
        sent = SentFeedback(uuid4().int >> 64, Subject(**subject), said)
        write_feedback(self.database, [sent], self.clock())
        return self

    def roll(self):
        self.pulse()
        while self._rollup.tick(self.rules, self.rates, self.rates_edition):
            pass
        return self

    def restart(self, **down_for):
        """Stop the server, and start it again that much later."""
        self.pulse()
        self.clock.advance(**down_for)
        self._up_since = self.clock()
        self._rollup = Rollup(self.database, self.clock)

    def runs(self, chain=None):
        """Return rows of `current_runs`, oldest first."""
        rows = self.database.rows("SELECT * FROM current_runs ORDER BY started_at, run_id")
        return [row for row in rows if chain in (None, row["chain"])]

    def pulse(self):
        self._up_since = self._up_since or self.clock()
        record_uptime(self.database, self._up_since, self.clock())
