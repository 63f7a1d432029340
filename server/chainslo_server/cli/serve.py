"""`chainslo serve`."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chainslo_server.cli.client import DataDirOption, fail
from chainslo_server.data_folder import default_data_dir

if TYPE_CHECKING:
    from chainslo_server.server import ServerOptions
    from chainslo_server.services import Services

_DEFAULT_CONFIG = Path("chainslo.yaml")


def serve(
    config: Annotated[
        Path | None,
        typer.Option(envvar="CHAINSLO_CONFIG", help="Default: ./chainslo.yaml, if there is one."),
    ] = None,
    data_dir: DataDirOption = None,
    clickhouse_url: Annotated[
        str | None,
        typer.Option(
            envvar="CHAINSLO_CLICKHOUSE_URL",
            help="http://user:password@host:8123/database. Default: embedded ClickHouse.",
        ),
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="OTLP/HTTP, the API and the dashboard.")
    ] = 4318,
    grpc_port: Annotated[
        int, typer.Option(min=0, max=65535, help="OTLP/gRPC. 0 turns it off.")
    ] = 4317,
) -> None:
    """Take spans, roll them up into runs, page on missed objectives and serve the dashboard."""
    from chainslo_server.server import ServerOptions

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # It logs each URL that it calls, and a receiver's URL is a secret.
    logging.getLogger("httpx").setLevel(logging.WARNING)
    if config is None and _DEFAULT_CONFIG.exists():
        config = _DEFAULT_CONFIG
    options = ServerOptions(data_dir or default_data_dir(), config, clickhouse_url, host, port)
    stop = stop_signal()
    with started(options) as services:
        print(f"chainslo is serving at {services.url}", flush=True)
        stop.wait()


@contextmanager
def started(options: "ServerOptions") -> Iterator["Services"]:
    """Run a server, or end the command with the reason that it cannot start."""
    from chainslo_server.config import ConfigError
    from chainslo_server.server import CannotStart, running
    from chainslo_storage.errors import StorageError

    with ExitStack() as stack:
        try:
            services = stack.enter_context(running(options))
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
