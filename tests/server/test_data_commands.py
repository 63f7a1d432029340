"""`chainslo backup`, `restore` and `delete`, against real servers."""

import json
import stat
from datetime import timedelta
from zipfile import ZipFile

import pytest

from chainslo_storage.clock import utc_now
from tests.support.spans import Run
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def source(start_server):
    return start_server()


@pytest.fixture(scope="module")
def backup(source):
    old = Run("kept", utc_now() - timedelta(days=3), labels={"tenant": "名"}).model(step="a")
    source.send(old.step("a").end("waiting").resume(days=1).end().spans)
    source.wait_for_runs("kept")
    # Acknowledged, though perhaps not yet rolled up.
    source.send(Run("kept").step("a", "failed").end("failed", stopped_at="a").spans)
    file = source.folder / "backup.zip"
    result = source.cli("backup", file)
    assert result.returncode == 0, result.stderr
    return file


def test_a_backup_made_while_serving_restores_whole_and_only_once(source, backup, target):
    expected = source.wait_for_runs("kept", 2)
    target.send(Run("already here").end().spans)

    for _ in range(2):
        result = target.cli("restore", backup)
        assert result.returncode == 0, result.stderr

    assert target.wait_for_runs("kept", 2) == expected
    assert len(target.wait_for_runs("already here")) == 1
    path = f"/api/v1/runs/{expected[1]['run_id']}"
    wait_for(lambda: target.get(path) == source.get(path), "the same spans and prices")
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600


def test_restored_spans_that_are_past_retention_are_announced_and_kept(start_server, target):
    source = start_server("retention: {spans: 365d}")
    source.send(Run("old", utc_now() - timedelta(days=200)).end().spans)
    assert source.cli("backup", file := source.folder / "backup.zip").returncode == 0

    assert target.cli("restore", file).returncode == 0

    wait_for(
        lambda: "In 60 minutes, retention will delete up to 1 span" in target.log(), target.log
    )


@pytest.fixture
def target(start_server):
    return start_server()


def rewritten(backup, **changes):
    copy = backup.with_name("changed.zip")
    with ZipFile(backup) as before, ZipFile(copy, "w") as after:
        for name in before.namelist():
            data = before.read(name)
            if name == "manifest.json":
                data = json.dumps({**json.loads(data), **changes})
            after.writestr(name, data)
    return copy.read_bytes()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda backup: backup.read_bytes()[:-200], "not a whole chainslo backup"),
        (lambda backup: b"", "not a whole chainslo backup"),
        (lambda backup: rewritten(backup, schema_version=99), "schema version 99"),
        (lambda backup: rewritten(backup, format=2), "newer format"),
    ],
)
def test_a_bad_backup_is_refused_with_the_cause(source, backup, spoil, cause):
    response = source.http.post(
        f"{source.url}/api/v1/restore",
        content=spoil(backup),
        headers={"Authorization": f"Bearer {source.admin_token}"},
    )

    assert response.status_code == 400
    assert cause in response.json()["detail"]


def test_a_failed_backup_leaves_the_last_one_in_place(source, backup):
    before = backup.read_bytes()

    result = source.cli("backup", backup, "--token", "wrong")

    assert (result.returncode, "token" in result.stderr) == (2, True)
    assert backup.read_bytes() == before
    assert not list(backup.parent.glob(".backup.zip*"))


def test_delete_by_label_and_by_either_id(source):
    runs = [
        Run("doomed", labels={"tenant": "o'b:1"}).model().end(),
        Run("doomed", labels={"tenant": "o'b:1", "plan": "free"}).end(),
        Run("doomed", run_id="order-9").end(),
        Run("doomed").end(),
        Run("doomed", labels={"tenant": "other"}).model().end(),
    ]
    source.send([span for run in runs for span in run.spans])
    source.wait_for_runs("doomed", 5)

    unconfirmed = source.cli("delete", "--label", "tenant:o'b:1")
    assert "Delete 2 runs for good?" in unconfirmed.stdout
    assert len(source.runs("doomed")) == 5

    assert source.cli("delete", "--label", "tenant:o'b:1", "--yes").stdout == "Deleted 2 runs.\n"
    by_id = source.cli("delete", "--run", "order-9", "--run", runs[3].id, "--yes")
    assert by_id.stdout == "Deleted 2 runs.\n"
    assert [run["run_id"] for run in source.runs("doomed")] == [runs[4].id]

    # Were its model call still stored, the run would come back with it.
    source.send(runs[0].spans[-1:])
    back = {run["run_id"]: run for run in source.wait_for_runs("doomed", 2)}
    assert back[runs[0].id]["model_calls"] == 0


@pytest.mark.parametrize("query", ["", "run_id=", "label=tenant"])
def test_a_deletion_that_names_nothing_is_refused(source, query):
    response = source.http.delete(
        f"{source.url}/api/v1/runs?{query}",
        headers={"Authorization": f"Bearer {source.admin_token}"},
    )

    assert response.status_code in (400, 422)
