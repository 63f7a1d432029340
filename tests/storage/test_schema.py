from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone
from itertools import islice

import pytest

from chainslo_storage import schema
from chainslo_storage.database import Database
from chainslo_storage.errors import NewerSchema, StorageError
from chainslo_storage.schema import migrate, migrations, stored_version
from tests.support.pipeline import Pipeline
from tests.support.spans import Run


def test_migrations_are_numbered_without_gaps_and_all_applied(database):
    assert list(migrations()) == list(range(1, len(migrations()) + 1))
    assert stored_version(database) == len(migrations())


def test_a_migration_that_was_cut_short_can_run_again(pipeline):
    pipeline.send(Run("kept").end().spans).roll()
    pipeline.database.execute("TRUNCATE TABLE schema_versions")

    migrate(pipeline.database)

    assert stored_version(pipeline.database) == len(migrations())
    assert [run["chain"] for run in pipeline.runs()] == ["kept"]


def test_a_run_begun_under_schema_2_ends_whole(pipeline, new_database, monkeypatch):
    run = Run("upgraded").model()
    sent = f"{pipeline.send(run.take()).database.name}.spans"
    with monkeypatch.context() as earlier:
        earlier.setattr(schema, "migrations", lambda: dict(islice(migrations().items(), 2)))
        database = new_database()
    with closing(database):
        pipeline = Pipeline(database)
        database.execute(
            f"INSERT INTO spans SELECT * EXCEPT (sent_at, flaw, error_code, team) FROM {sent}"
        )
        database.execute(
            "INSERT INTO trace_hours (trace_id, hour) "
            "SELECT trace_id, toStartOfHour(started_at) FROM spans"
        )
        assert stored_version(database) == 2

        migrate(database)
        pipeline.clock.advance(minutes=1)
        [whole] = pipeline.send(run.model().end().take()).roll().runs()

    assert (whole["outcome"], whole["model_calls"]) == ("completed", 2)


def test_data_from_a_later_release_is_refused(database):
    database.execute("INSERT INTO schema_versions VALUES (99, now())")

    with pytest.raises(NewerSchema, match=r"schema version 99.*Upgrade chainslo"):
        migrate(database)


def test_parameters_keep_their_text_fraction_and_offset(database):
    text = "'; DROP TABLE runs; -- \\ \n\t{x:String} \\N 名"
    moment = datetime(2026, 3, 1, 12, 0, 0, 123456, timezone(timedelta(hours=5, minutes=30)))

    [row] = database.rows(
        "SELECT {text:String} AS text, {texts:Array(String)} AS texts, "
        "{moment:DateTime64(6, 'UTC')} AS moment",
        {"text": text, "texts": [text], "moment": moment},
    )

    assert row == {"text": text, "texts": [text], "moment": moment.astimezone(UTC)}


@pytest.mark.parametrize("url", ["clickhouse://u:hunter2@127.0.0.1:9", "http://u:hunter2@h:port"])
def test_a_bad_url_is_explained_without_its_password(url):
    with pytest.raises(StorageError, match="ClickHouse URL") as refusal:
        Database.remote(url)

    assert "hunter2" not in str(refusal.value)
