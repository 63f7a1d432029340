"""Starting, running out of disk, and stopping."""

import ctypes
import os
import shutil
import signal
import socket
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from chainslo_server.listening import start_grpc
from chainslo_server.options import CannotStart, Role, ServerOptions
from chainslo_server.server import running
from tests.collector.running import begin_post, response_on
from tests.support.server import free_port
from tests.support.spans import Run, encode
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def embedded(start_server):
    """It has the embedded engine even when the suite is pointed at a server."""
    return start_server(
        arguments=["--grpc-port", str(free_port())], env={"CHAINSLO_CLICKHOUSE_URL": ""}
    )


def test_a_second_server_on_the_folder_says_so_in_one_line(embedded):
    result = embedded.cli("serve", "--port", "0", "--grpc-port", "0")

    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert result.stderr.startswith(f"Another chainslo server is using {embedded.data_dir}.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"host": "0.0.0.0"}, "Other machines can reach 0.0.0.0, so the config must set"),
        ({"roles": {Role.WEB}}, "--role needs --clickhouse-url"),
    ],
)
def test_unsound_options_are_refused_before_anything_is_opened(tmp_path, options, message):
    refused = pytest.raises(CannotStart, match=message)

    with refused, running(ServerOptions(tmp_path / "data", port=0, **options)):
        pass

    assert not (tmp_path / "data").exists()


def test_a_taken_grpc_port_stops_the_server_only_if_it_was_asked_for(tmp_path, caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]

        def start(optional):
            options = ServerOptions(tmp_path, grpc_port=port, grpc_optional=optional)
            return start_grpc(options, "127.0.0.1", None, None, None)

        assert start(optional=True) is None
        with pytest.raises(CannotStart, match=f"port {port}: Address already in use") as raised:
            start(optional=False)

    assert "--grpc-port" in str(raised.value)
    assert f"OTLP/gRPC is off, and spans are taken over HTTP only. {raised.value}" in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_disk_that_is_nearly_full_gets_503_loses_nothing_and_recovers(embedded):
    def ready():
        return embedded.http.get(f"{embedded.url}/readyz").status_code

    # The reserve is raised until a gigabyte fills the disk.
    embedded.send(Run("squeezed").end().spans)
    embedded.stop()
    config, ballast = embedded.data_dir / "clickhouse.d" / "disk.xml", embedded.folder / "ballast"
    usual, free = config.read_text(), shutil.disk_usage(embedded.data_dir).free
    config.write_text(usual.replace(str(64 * 2**20), str(free - 2**29)))
    embedded.start()
    config.write_text(usual)
    spans = Run("squeezed").end().spans
    try:
        with ballast.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, 2**30)
        refused = embedded.post(spans)
        assert (ready(), embedded.get("/healthz")) == (503, {"status": "ok"})
    finally:
        ballast.unlink()

    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "2")
    wait_for(lambda: ready() == 200, "the server to be ready again")
    embedded.send(spans)
    assert len(embedded.wait_for_runs("squeezed", 2)) == 2
    embedded.stop()
    embedded.start()  # with the usual reserve


@pytest.mark.skipif(sys.platform != "linux", reason="It signals one thread.")
def test_a_sigterm_that_another_thread_is_given_stops_the_server(embedded):
    def blocked(thread):
        return Path(f"/proc/{thread}/status").read_text().partition("SigBlk:")[2].split()[0]

    pid = embedded.process.pid
    embedded.get("/healthz")
    # The oldest that takes signals. Later ones come and go.
    others = sorted({int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()} - {pid})
    thread = next(each for each in others if blocked(each) == blocked(pid))

    assert ctypes.CDLL(None).tgkill(pid, thread, signal.SIGTERM) == 0

    assert embedded.process.wait(60) == os.EX_OK
    embedded.start()


def test_sigterm_answers_the_request_under_way_and_takes_no_more(embedded):
    def refuses_connections():
        with closing(socket.socket()) as probe:
            return probe.connect_ex(("127.0.0.1", port))

    port, body = urlsplit(embedded.url).port, encode(Run("last").end().spans)
    with begin_post(port, len(body), headers="Expect: 100-continue\r\n") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        embedded.process.terminate()
        wait_for(refuses_connections, "the port to close")
        connection.sendall(body)

        assert response_on(connection).status == 200
    assert embedded.process.wait(60) == os.EX_OK
    assert len(embedded.start().wait_for_runs("last")) == 1
