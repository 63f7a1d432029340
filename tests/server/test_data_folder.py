"""What chainslo stores is its owner's alone."""

import os
import stat
from contextlib import closing
from pathlib import Path

import pytest

from chainslo_server.data_folder import make_private
from tests.support.server import Server
from tests.support.spans import Run

RELEASED = ("admin-token", "chainslo.lock", "clickhouse.xml", "clickhouse/store/a/data.bin")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("made beforehand")
    return folder


def open_to_others(folder):
    paths = [path for path in (folder, *folder.rglob("*")) if not path.is_symlink()]
    return sorted(str(path.relative_to(folder)) for path in paths if path.stat().st_mode & 0o077)


def test_a_folder_that_was_left_open_is_closed_with_all_in_it(tmp_path):
    folder = fill(tmp_path / "data", *RELEASED, "unsaved-alerts.json")
    make_private(folder)

    assert open_to_others(folder) == []


def test_other_peoples_things_and_their_folder_are_left_alone(tmp_path):
    project = fill(tmp_path / "project", *RELEASED, "notes.txt")
    remote = fill(tmp_path / "remote", "admin-token", "clickhouse.xml")
    (sticky := tmp_path / "tmp").mkdir()
    sticky.chmod(0o1777)
    for folder in (project, remote, sticky):
        make_private(folder)

    assert open_to_others(project) == [".", "notes.txt"]
    assert open_to_others(remote) == [".", "clickhouse.xml"]
    assert stat.S_IMODE(sticky.stat().st_mode) == 0o1777


def test_a_volume_whose_mode_cannot_be_changed_gets_private_contents(tmp_path, monkeypatch):
    def chmod(path, mode):
        if path == folder:
            raise PermissionError
        real(path, mode)

    folder, real = fill(tmp_path / "volume", *RELEASED), Path.chmod
    monkeypatch.setattr(Path, "chmod", chmod)
    make_private(folder)

    assert open_to_others(folder) == ["."]


def test_a_server_and_an_export_write_nothing_that_others_can_read(tmp_path):
    with closing(Server(tmp_path)) as server:
        fill(server.data_dir, "admin-token")
        server.start().send(Run("private").end().spans)
        server.wait_for_runs("private")
        output = fill(tmp_path / "out", "runs.csv", "runs.csv.partial") / "runs.csv"
        assert server.cli("export", "--output", output).returncode == 0

    assert open_to_others(server.data_dir) == []
    assert open_to_others(output.parent) == ["."]
