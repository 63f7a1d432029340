"""Reports on the last days must not read older history."""

from dataclasses import replace

import pytest

from chainslo_analysis import reports
from chainslo_analysis.reports import Selection
from chainslo_storage.errors import StorageError
from tests.analysis.history import CALENDAR, ago, batch, store

WEEK = Selection(since=ago(days=7))
OLD_RUNS = 100_000

QUESTIONS = {
    "chains": lambda database: reports.chains(database, CALENDAR, WEEK),
    "completion": lambda database: reports.completion(database, CALENDAR, WEEK, "day"),
    "steps": lambda database: reports.steps(database, WEEK),
    "cost": lambda database: reports.cost(database, WEEK),
    "compare": lambda database: reports.compare(database, WEEK),
    "recovery": lambda database: reports.recovery(database, WEEK),
    "runs": lambda database: reports.runs(database, replace(WEEK, chain="c"), "cost", 2),
    "export": lambda database: list(reports.export(database, WEEK, "csv")),
    "by user's id": lambda database: reports.run_detail(database, "order-1").run,
    "by id": lambda database: (
        reports.run_detail(database, reports.runs(database, WEEK).runs[0].run_id).run
    ),
}


@pytest.fixture(scope="module")
def database(shared):
    database = store(shared, [*batch("c", 3, 2, model="m"), *batch("c", 1, run_id="order-1")])
    # From 15 days back, so that some share a partition with the week.
    older = "started_at - toIntervalSecond(15 * 86400 + number * 20) AS started_at"
    others = "toFixedString(MD5(toString(number)), 16) AS trace_id"
    database.execute(
        f"INSERT INTO runs SELECT template.* REPLACE ({older}, {others}) "
        f"FROM numbers({OLD_RUNS}) AS n, "
        "(SELECT * FROM runs WHERE user_run_id = '' LIMIT 1) AS template"
    )
    database.execute(
        "INSERT INTO trace_hours (trace_id, hour) "
        "SELECT trace_id, toStartOfHour(started_at) FROM runs"
    )
    database.execute("OPTIMIZE TABLE runs FINAL")
    return database


@pytest.fixture
def rationed(database, monkeypatch):
    """ClickHouse refuses any query that would read a tenth of the history."""
    rows, limit = database.rows, f"SETTINGS max_rows_to_read = {OLD_RUNS // 10}"
    monkeypatch.setattr(database, "rows", lambda sql, values: rows(f"{sql} {limit}", values))
    return database


@pytest.mark.parametrize("name", QUESTIONS)
def test_no_query_reads_more_than_a_sliver_of_the_history(rationed, name):
    assert QUESTIONS[name](rationed)


def test_the_ration_does_stop_a_full_scan(rationed):
    with pytest.raises(StorageError, match="TOO_MANY_ROWS"):
        reports.cost(rationed, Selection())
