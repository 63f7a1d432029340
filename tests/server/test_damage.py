"""Files that were cut short, and a disk with no room."""

import shutil
from contextlib import closing
from datetime import timedelta

import pytest

from chainslo_storage.clock import utc_now
from tests.support.server import Server
from tests.support.spans import Run


@pytest.fixture
def embedded(tmp_path):
    with closing(Server(tmp_path, env={"CHAINSLO_CLICKHOUSE_URL": ""})) as server:
        yield server.start()


def test_damaged_files_are_named_and_runs_are_made_again(embedded):
    """Each day's spans are a part of their own, so over 100 of those are damaged too."""
    old = [Run("lost", utc_now() - timedelta(days=days)).end() for days in range(5, 107)]
    embedded.send([span for run in old for span in run.spans])
    embedded.send(Run("kept").end().spans)
    kept = embedded.wait_for_runs("kept")
    embedded.stop()
    tables = embedded.data_dir / "clickhouse/data/chainslo"
    recent = f"{utc_now() - timedelta(days=2):%Y%m%d}"
    parts = [*tables.glob("runs/2*"), *(p for p in tables.glob("spans/2*") if p.name < recent)]
    for file in (file for part in parts for file in part.iterdir() if file.is_file()):
        file.write_bytes(b"")

    assert embedded.start().wait_for_runs("kept") == kept
    [notice] = embedded.get("/api/v1/notices")["notices"]
    assert (notice["kind"], notice["names"]) == ("damaged_files", ["runs", "spans"])
    assert notice["count"] > 102
    assert notice["message"] in embedded.log()


def test_old_spans_can_be_dropped_on_a_full_disk_and_their_runs_stay(embedded):
    old = Run("squeezed", utc_now() - timedelta(days=3)).model().end()
    embedded.send(old.spans)
    [before] = embedded.wait_for_runs("squeezed")
    embedded.stop()
    config = embedded.data_dir / "clickhouse.d" / "disk.xml"
    free = shutil.disk_usage(embedded.data_dir).free
    config.write_text(config.read_text().replace(str(64 * 2**20), str(free * 2)))
    embedded.start()
    assert embedded.post(Run("squeezed").end().spans).status_code == 503

    command = ("free-space", "--before", str(utc_now().date()), "--yes")
    assert "Stop it" in embedded.cli(*command).stderr
    embedded.stop()
    done = embedded.cli(*command)

    assert done.stdout == "Dropped 2 spans.\n", done.stderr
    detail = embedded.start().get(f"/api/v1/runs/{old.id}")
    assert (detail["run"], detail["spans_expired"]) == (before, True)
