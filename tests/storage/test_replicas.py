"""Reads that lag, several jobs, and the statements that replicated tables take."""

import random
import shutil
import socket
import subprocess
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

import pytest

from chainslo_storage.alerting.future_times import clamp_future_times
from chainslo_storage.database import Database
from chainslo_storage.deletion import delete_runs
from chainslo_storage.errors import StorageError
from chainslo_storage.replication import replicated
from chainslo_storage.retention import apply_retention, drop_spans
from chainslo_storage.rollup import queue
from chainslo_storage.rollup.job import Rollup
from chainslo_storage.rollup.shares import ALL_SHARES, Member, duty_of
from chainslo_storage.schema import migrate, migrations
from tests.support.clickhouse_front import Front
from tests.support.pipeline import Pipeline
from tests.support.server import free_port
from tests.support.spans import Run
from tests.support.waiting import wait_for

ZOOKEEPER = Path("/usr/share/java/zookeeper.jar")
READ_ONLY, NONDETERMINISTIC = (236, 242), 36
COMPARED = ("run_id", "outcome", "model_calls", "cost_usd", "spans", "feedback")


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    with closing(Front(tmp_path_factory.mktemp("front"))) as started:
        yield started.start()


def gist(pipeline):
    return [[run[name] for name in COMPARED] for run in pipeline.runs()]


def pieces(count):
    """Each run comes in three requests, and some of those twice."""
    dice, runs = random.Random(2), [Run("split") for _ in range(count)]
    for turn in range(3):
        for some in (runs[::2], runs[1::2]):
            made = [run.model().heartbeat() if turn < 2 else run.end() for run in some]
            spans = [span for run in made for span in run.take()]
            yield from [(spans, some)] * dice.choice([1, 1, 2])


def test_reads_that_miss_the_latest_insert_lose_no_run(front, pipeline):
    with closing(Database.remote(front.url("lagging"))) as database:
        migrate(database)
        lagging = Pipeline(database).roll()
        lagging.clock.now = pipeline.clock.now
        database.execute("LAG 0.3")
        for spans, runs in pieces(8):
            for each in (lagging, pipeline):
                each.send(spans).give("grader", True, run_id=runs[0].id).roll()
                each.clock.advance(seconds=1)
        for _ in range(6):
            lagging.clock.advance(seconds=7)
            lagging.roll()
        database.execute("LAG 0")
        lagging.clock.advance(hours=1)

        assert gist(lagging.roll()) == gist(pipeline)
        assert queue.pending_batches(database) == []


def test_a_batch_whose_spans_no_read_shows_stays_and_holds_up_no_other(front):
    with closing(Database.remote(front.url("hidden"))) as database:
        migrate(database)
        pipeline = Pipeline(database).roll().send(Run("hidden").end().spans)
        [[part]] = database.plain_rows("SELECT DISTINCT _part FROM spans")
        database.execute(f"ALTER TABLE spans DETACH PART '{part}'")
        pipeline.clock.advance(seconds=1)
        pipeline.send(Run("shown").end().spans)
        for _ in range(3):
            pipeline.roll().clock.advance(minutes=10)
        assert [run["chain"] for run in pipeline.runs()] == ["shown"]
        assert len(queue.pending_batches(database)) == 1

        database.execute(f"ALTER TABLE spans ATTACH PART '{part}'")
        assert {run["chain"] for run in pipeline.roll().runs()} == {"hidden", "shown"}


def test_two_jobs_each_do_a_part_and_give_the_runs_of_one(pipeline, new_database):
    with closing(new_database()) as database:
        shared, members = Pipeline(database), [Member(name, "same", 0, 0) for name in "ab"]
        shared.clock.now = pipeline.clock.now
        jobs = [
            (Rollup(database, shared.clock), duty_of(a, [b], 9))
            for a, b in (members, members[::-1])
        ]

        def turn(job, duty):
            while job.tick(shared.rules, shared.rates, shared.rates_edition, duty):
                pass

        for number, (spans, runs) in enumerate(pieces(40)):
            for each in (shared, pipeline):
                each.send(spans).give("grader", True, run_id=runs[number].id).pulse()
                each.clock.advance(seconds=1)
            turn(*jobs[0])
            if number == 0:
                assert (
                    0 < len(shared.runs()) < len(runs),
                    len(queue.pending_batches(database)),
                ) == (True, 2)
            turn(*jobs[1])
        for each in (shared, pipeline):
            delete_runs(
                each.database, [run.id for run in runs[:6]], [], each.clock(), dry_run=False
            )
        for job in jobs * 2:
            turn(*job)

        assert gist(shared) == gist(pipeline.roll())
        assert (
            queue.pending_batches(database),
            database.value("SELECT count() FROM deletions"),
        ) == ([], 0)


@pytest.mark.parametrize("count", [1, 2, 3, 40])
def test_every_share_has_one_job_and_one_job_leads(count):
    members = [Member(f"job-{number}", "same", number, number) for number in range(count)]
    duties = [duty_of(own, [each for each in members if each != own], 100) for own in members]

    assert sum(duty.shares for duty in duties) == ALL_SHARES
    assert [duty.leads for duty in duties] == [True] + [False] * (count - 1)


def test_a_job_with_older_rules_stops_judging_before_the_newer_one_starts():
    old, new = Member("a", "old", 0, 0), Member("b", "new", 100, 100)

    shares = [(duty_of(old, [new], at).shares, duty_of(new, [old], at).shares) for at in (101, 110)]
    assert shares == [(0, 0), (0, ALL_SHARES)]


def test_a_cluster_that_is_not_there_is_named(front):
    with pytest.raises(StorageError, match=r"'prod' is not in system\.clusters"):
        Database.remote(front.url("elsewhere") + "?cluster=prod")


@pytest.fixture
def replica(tmp_path):
    """The embedded engine makes replicated tables and checks statements, but writes to none."""
    if not (ZOOKEEPER.exists() and shutil.which("java")):
        pytest.skip("ZooKeeper is not installed.")
    port = free_port()
    (tmp_path / "zoo.cfg").write_text(
        f"dataDir={tmp_path}/zoo\nclientPort={port}\nclientPortAddress=127.0.0.1\n"
        "admin.enableServer=false\nforceSync=no\n"
    )
    (config := tmp_path / "replica.xml").write_text(
        f"<clickhouse><zookeeper><node><host>127.0.0.1</host><port>{port}</port></node></zookeeper>"
        "<default_replica_path>/tables/{database}/{table}</default_replica_path>"
        "<default_replica_name>one</default_replica_name></clickhouse>"
    )

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    main = "org.apache.zookeeper.server.ZooKeeperServerMain"
    java = ["java", "-XX:TieredStopAtLevel=1", "-cp", ZOOKEEPER, main, tmp_path / "zoo.cfg"]
    with subprocess.Popen(java, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as keeper:
        try:
            wait_for(listens, "ZooKeeper")
            with (
                closing(Front(tmp_path / f"front?config-file={config}")) as front,
                closing(Database.remote(front.start().url("replica"))) as database,
            ):
                yield database
        finally:
            keeper.kill()


def changes_made(pipeline, monkeypatch):
    """Every `ALTER` that deletion, retention, a clock that is set back and the queue make."""
    database, real, made = pipeline.database, pipeline.database.execute, []
    monkeypatch.setattr(database, "execute", lambda *asked: made.append(asked) or real(*asked))
    runs = [Run("c", pipeline.clock() - timedelta(days=days)).end() for days in (0, 0, 5, 40)]
    pipeline.send([span for run in runs for span in run.spans])
    for run in runs:
        pipeline.give("grader", True, run_id=run.id).roll()
    clamp_future_times(database, pipeline.clock() - timedelta(hours=1))
    delete_runs(database, [runs[0].id], [], pipeline.clock(), dry_run=False)
    pipeline.roll().clock.advance(days=12)
    apply_retention(
        pipeline.roll().database, pipeline.clock(), timedelta(days=30), timedelta(days=30)
    )
    drop_spans(database, pipeline.clock().date(), dry_run=False)
    return [asked for asked in made if asked[0].startswith("ALTER")]


def refusal(database, *statement):
    try:
        database.execute(*statement)
    except StorageError as error:
        return error.code
    return None


def test_replicated_tables_refuse_no_statement(replica, pipeline, monkeypatch):
    # A read-only table takes no new column, so each is made as the migrations leave it.
    finished = pipeline.database.plain_rows(
        "SELECT create_table_query FROM system.tables "
        "WHERE database = currentDatabase() AND engine LIKE '%MergeTree'"
    )
    for (statement,) in finished:
        replica.execute(replicated(statement.replace(f"{pipeline.database.name}.", "")))
    engines = (
        "SELECT countIf(engine LIKE 'Replicated%') FROM system.tables WHERE database = 'replica'"
    )
    assert replica.value(engines) == len(finished)

    statements = [(replicated(each),) for step in migrations().values() for each in step]
    changes = changes_made(pipeline, monkeypatch)
    assert {"runs", "spans", "run_feedback", "sent_feedback", "trace_hours"} <= {
        s.split()[2] for s, *_ in changes
    }
    refused = {asked[0]: refusal(replica, *asked) for asked in [*statements, *changes]}
    assert {sql: code for sql, code in refused.items() if code not in (None, *READ_ONLY)} == {}

    with_subquery = "ALTER TABLE runs DELETE WHERE trace_id IN (SELECT trace_id FROM spans)"
    assert refusal(replica, with_subquery) == NONDETERMINISTIC
