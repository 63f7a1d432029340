"""`chainslo serve`."""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chainslo_server.cli.client import DataDirOption, fail
from chainslo_server.data_folder import default_data_dir
from chainslo_server.options import ALL_ROLES, CannotStart, Role, ServerOptions

if TYPE_CHECKING:
    from chainslo_server.services import Services

_log = logging.getLogger(__name__)

_DEFAULT_CONFIG = Path("chainslo.yaml")
_DEFAULT_GRPC_PORT = 4317
# Within the 30 seconds after which Kubernetes kills a process.
_STOP_WITHIN_SECONDS = 28

ClickHouseOption = Annotated[
    str | None,
    typer.Option(
        envvar="CHAINSLO_CLICKHOUSE_URL",
        help="http://user:password@host:8123/database. Default: embedded ClickHouse.",
    ),
]


def serve(
    config: Annotated[
        Path | None,
        typer.Option(envvar="CHAINSLO_CONFIG", help="Default: ./chainslo.yaml, if there is one."),
    ] = None,
    data_dir: DataDirOption = None,
    clickhouse_url: ClickHouseOption = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs tokens.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="OTLP/HTTP, the API and the dashboard.")
    ] = 4318,
    grpc_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="OTLP/gRPC. 0 turns it off. Default: 4317, if free."),
    ] = None,
    role: Annotated[
        list[Role] | None,
        typer.Option(help="Do only this share of the work. Repeatable. Needs --clickhouse-url."),
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(help="A PEM certificate chain, to serve TLS on both ports.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its PEM private key.")] = None,
) -> None:
    """Take spans, roll them up into runs, page on missed objectives and serve the dashboard."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # It warns, without a cause, of each failure that it then raises.
    logging.getLogger("clickhouse_connect").setLevel(logging.ERROR)
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    found = config is None and _DEFAULT_CONFIG.exists()
    options = ServerOptions(
        data_dir or default_data_dir(),
        _DEFAULT_CONFIG if found else config,
        clickhouse_url,
        host,
        port,
        grpc_port=_DEFAULT_GRPC_PORT if grpc_port is None else grpc_port,
        grpc_optional=grpc_port is None,
        roles=frozenset(role or ALL_ROLES),
        tls_cert=tls_cert,
        tls_key=tls_key,
        config_is_default=found,
    )
    stop = stop_signal()
    with started(options, stop) as services:
        print(f"chainslo is serving at {services.url}", flush=True)
        wait_until_stopped(stop)
        _log.info("Stopping, once the requests under way are answered.")
        deadline = threading.Timer(_STOP_WITHIN_SECONDS, _give_up)
        deadline.daemon = True
        deadline.start()


def _give_up() -> None:
    """Nothing acknowledged is at risk: it is on disk, and every job can be cut short."""
    _log.error("Work was still under way after %d s. Stopping anyway.", _STOP_WITHIN_SECONDS)
    os._exit(1)


@contextmanager
def started(options: ServerOptions, stop: threading.Event | None = None) -> Iterator["Services"]:
    """Run a server, or end the command with the reason that it cannot start."""
    from chainslo_server.config import ConfigError
    from chainslo_server.server import running
    from chainslo_storage.errors import StorageError

    # The embedded engine makes its files in this process.
    os.umask(0o077)
    with ExitStack() as stack:
        try:
            services = stack.enter_context(running(options, stop))
        except (CannotStart, ConfigError, StorageError) as error:
            fail(error)
        yield services


def stop_signal() -> threading.Event:
    """Return an event that Ctrl-C or SIGTERM sets. A second one ends the process at once."""
    stop = threading.Event()

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop


def wait_until_stopped(stop: threading.Event) -> None:
    """`stop.wait()` would sleep through a signal that another thread was given."""
    while not stop.is_set():
        time.sleep(0.2)
