"""Starts a server's parts in order, and stops them in reverse."""

import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from chainslo_collector.committer import Committer
from chainslo_server.app import build_app
from chainslo_server.config import ConfigFile
from chainslo_server.data_folder import ensure_admin_secret
from chainslo_server.jobs import Jobs
from chainslo_server.services import Services
from chainslo_storage.database import Database
from chainslo_storage.schema import migrate

_DRAIN_SECONDS = 20
# Longer than agents' heartbeat interval, so that they keep their connections.
_KEEP_ALIVE_SECONDS = 75


class CannotStart(Exception):
    """The message says why, and what to change."""


@dataclass(frozen=True)
class ServerOptions:
    data_dir: Path
    config: Path | None = None
    clickhouse_url: str | None = None
    host: str = "127.0.0.1"
    port: int = 4318


@contextmanager
def running(options: ServerOptions) -> Iterator[Services]:
    """Serve from background threads until the block ends."""
    config = ConfigFile(options.config)
    with ExitStack() as stack:
        database = stack.enter_context(closing(_open_database(options)))
        migrate(database)
        ensure_admin_secret(options.data_dir)
        listener = stack.enter_context(_listen(options.host, options.port))
        services = Services(database, config, options.data_dir, _url(options.host, listener))

        written = threading.Event()
        committer = stack.enter_context(closing(Committer(database, on_write=written.set)))
        app = build_app(services, committer)
        jobs = Jobs(services, committer, written)
        jobs.start()
        stack.callback(jobs.stop)
        stack.enter_context(_serving(app, listener))
        yield services


def _open_database(options: ServerOptions) -> Database:
    if options.clickhouse_url:
        return Database.remote(options.clickhouse_url)
    return Database.embedded(options.data_dir)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise CannotStart(
            f"Cannot listen on {host} port {port}: {error.strerror}. Choose another --port."
        ) from None
    return listener


def _url(host: str, listener: socket.socket) -> str:
    shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}"


@contextmanager
def _serving(app: FastAPI, listener: socket.socket) -> Iterator[None]:
    server = uvicorn.Server(
        uvicorn.Config(
            app,
            log_config=None,
            log_level="warning",
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
    )
    thread = threading.Thread(target=server.run, args=([listener],), name="chainslo-http")
    thread.start()
    try:
        while not server.started:
            thread.join(0.01)
            if not thread.is_alive():
                raise CannotStart("The HTTP server stopped while starting.")
        yield
    finally:
        server.should_exit = True
        thread.join()
