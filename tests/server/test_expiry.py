"""Retention deletes what has aged, and holds anything more."""

import io
import logging
from contextlib import closing
from datetime import timedelta

import pytest

from chainslo_analysis.reports import Calendar, Selection, notices
from chainslo_server.config import ConfigFile
from chainslo_server.expiry import Expiry
from chainslo_storage.backup import back_up, restore
from chainslo_storage.expiring import restoring
from tests.support.pipeline import Pipeline
from tests.support.spans import Run

YEAR = "retention: {spans: 365d}"


class Store:
    """It runs retention on two clocks, which the test moves together or apart."""

    def __init__(self, pipeline, path):
        self.pipeline, self.database, self.clock = pipeline, pipeline.database, pipeline.clock
        self._path, self._seconds = path, 0

    def start(self, config):
        self._path.write_text(config)
        self._file = ConfigFile(self._path)
        self._expiry = Expiry(self.database, self._file, self.clock, lambda: self._seconds)
        return self.run()

    def edit(self, config):
        self._path.write_text(config)
        self._file.refresh()
        return self.run()

    def send(self, *ages):
        for days in ages:
            self.pipeline.send(Run("a", self.clock() - timedelta(days)).step("s").end().spans)
        self.pipeline.roll()
        return self

    def run(self, **duration):
        self._seconds += timedelta(**duration).total_seconds()
        self.clock.advance(**duration)
        self._expiry()
        return self

    @property
    def traces(self):
        return self.database.value("SELECT uniqExact(trace_id) FROM spans")

    @property
    def banners(self):
        found = notices(self.database, Calendar(self.clock()), Selection(since=self.clock()))
        return [notice.message for notice in found if notice.kind == "held_deletion"]


@pytest.fixture
def store(pipeline, tmp_path):
    return Store(pipeline, tmp_path / "c.yaml")


def test_what_has_aged_goes_at_the_next_pass_and_is_logged(store, caplog):
    caplog.set_level(logging.INFO)
    store.start("{}").send(1, 40).run(minutes=10)

    assert (store.traces, store.banners) == (1, [])
    assert "Retention deleted 2 spans and 0 runs." in caplog.messages


def test_a_shorter_retention_waits_an_hour_of_running_whatever_the_wall_clock_does(store, caplog):
    store.start(YEAR).send(1, 100, 200).edit("retention: {runs: 150d}")
    assert store.banners == caplog.messages
    assert store.banners[0].startswith(
        "In 60 minutes, retention will delete up to 4 spans and 1 run, from 2 days."
    )

    store.run(minutes=40).clock.advance(hours=5)
    store.start("retention: {runs: 150d}").run(minutes=19)
    assert (store.traces, store.banners[0][:12]) == (3, "In 1 minute,")

    store.run(minutes=1)
    assert (store.traces, len(store.pipeline.runs()), store.banners) == (1, 2, [])


def test_an_edit_that_is_taken_back_deletes_nothing_and_the_next_waits_anew(store):
    store.start(YEAR).send(100).start("{}").run(minutes=59).edit(YEAR).run(hours=2)
    assert (store.traces, store.banners) == (1, [])

    assert store.edit("{}").run(minutes=59).traces == 1


@pytest.mark.parametrize("restarted", [False, True])
def test_a_clock_that_jumps_a_year_ahead_deletes_nothing(store, caplog, restarted):
    store.start("retention: {runs: 60d}").send(1).clock.advance(days=365)
    if restarted:
        store.start("retention: {runs: 60d}")
    store.run(hours=2).run(days=8).run(hours=2).clock.advance(days=-365)
    store.run(hours=2)

    assert (store.traces, len(store.pipeline.runs())) == (1, 1)
    assert "The clock is 365 days ahead" in caplog.text


def test_after_a_long_stop_retention_catches_up_once_agents_agree_on_the_date(store):
    store.start("{}").send(1).clock.advance(days=90)
    store.start("{}").run(days=6).send(0).run(hours=23)
    assert (store.traces, store.banners) == (2, [])

    store.send(0).run(hours=1)
    assert (store.traces, len(store.banners)) == (3, 1)
    assert store.run(hours=1).traces == 2


def test_data_from_before_retention_was_remembered_is_held_too(store):
    store.send(100).clock.advance(minutes=10)

    assert (store.start("{}").run(minutes=59).traces, len(store.banners)) == (1, 1)
    assert store.run(minutes=1).traces == 0


@pytest.mark.parametrize(("ours", "theirs", "left"), [("{}", YEAR, 0), (YEAR, "{}", 1)])
def test_a_restore_is_held_and_does_not_bring_its_own_retention(
    store, new_database, tmp_path, ours, theirs, left
):
    with closing(new_database()) as database:
        other = Store(Pipeline(database), tmp_path / "other.yaml").start(theirs)
        # Its rows of state then have the higher revisions.
        for _ in range(5):
            other.run(minutes=10)
        backup = io.BytesIO(b"".join(back_up(other.send(200).database, other.clock())))
    store.start(ours)

    with restoring(store.database):
        restore(store.database, backup, store.clock())
        store.pipeline.roll()
        store.run(hours=1).run(hours=2)
    store.start(ours).run(minutes=59)

    assert (store.traces, len(store.banners)) == (1, 1 - left)
    assert store.run(minutes=1).traces == left
