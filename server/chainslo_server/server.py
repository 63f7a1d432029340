"""Starts a server's parts in order, and stops them in reverse."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from chainslo_analysis.chains.notices import damage_notice
from chainslo_collector.committer import Committer
from chainslo_collector.intake import Intake
from chainslo_server.access.gate import Gate
from chainslo_server.access.start import check_tokens
from chainslo_server.app import build_app
from chainslo_server.config import ConfigFile
from chainslo_server.data_folder import ensure_admin_secret, make_private
from chainslo_server.jobs import Jobs
from chainslo_server.last_config import check_against_last
from chainslo_server.listening import DRAIN_SECONDS, listen, own_url, serving_http, start_grpc
from chainslo_server.loopback import is_loopback
from chainslo_server.options import ALL_ROLES, CannotStart, Role, ServerOptions
from chainslo_server.services import Services
from chainslo_server.tls import check_tls
from chainslo_storage.clock import utc_now
from chainslo_storage.damage import mend
from chainslo_storage.database import Database
from chainslo_storage.errors import StorageError
from chainslo_storage.schema import migrate

_log = logging.getLogger(__name__)

_WAIT_FOR_CLICKHOUSE_SECONDS = 120


@contextmanager
def running(options: ServerOptions, stop: threading.Event | None = None) -> Iterator[Services]:
    """Serve from background threads until the block ends. `stop` cuts a wait for storage short."""
    if options.roles != ALL_ROLES and not options.clickhouse_url:
        raise CannotStart("--role needs --clickhouse-url: one process holds the embedded engine.")
    config = ConfigFile(options.config)
    check_tokens(config.current, options)
    tls = check_tls(options.tls_cert, options.tls_key)
    folder_secret = _prepare_folder(options)
    with ExitStack() as stack:
        database = stack.enter_context(closing(_open_database(options, stop or threading.Event())))
        check_against_last(database, config, options)
        migrate(database)
        # A server's replicas fetch a damaged part from each other.
        with suppress(StorageError):
            if not options.clickhouse_url and (damage := mend(database, utc_now())):
                _log.error("%s", damage_notice(damage.parts).message)
        listener = stack.enter_context(listen(options.host, options.port))
        host = listener.getsockname()[0]
        services = Services(
            database, config, options.data_dir, own_url(options.host, listener, tls)
        )
        loopback = is_loopback(options.host) and is_loopback(host)
        gate = Gate(config, folder_secret, loopback=loopback)

        intake = None
        if Role.COLLECTOR in options.roles:
            committer = Committer(database, on_stored=services.pace.stored)
            stack.callback(committer.close)
            intake = stack.enter_context(closing(Intake(committer, lambda: config.current)))
        jobs = Jobs(services, options, gate, intake.committer if intake else None, tls)
        app = build_app(services, options.roles, gate, intake)
        jobs.start()
        stack.callback(jobs.stop)

        grpc = (
            start_grpc(options, host, intake, gate, tls) if intake and options.grpc_port else None
        )
        if grpc:
            stack.callback(grpc.close)
        stack.enter_context(serving_http(app, listener, tls))
        if grpc:
            # The two ports drain side by side.
            stack.callback(grpc.drain, DRAIN_SECONDS)
        yield services


def _prepare_folder(options: ServerOptions) -> str:
    try:
        make_private(options.data_dir)
        return ensure_admin_secret(options.data_dir)
    except OSError as error:
        raise CannotStart(
            f"Cannot use {options.data_dir} as the data folder: {error.strerror}."
        ) from None


def _open_database(options: ServerOptions, stop: threading.Event) -> Database:
    if not options.clickhouse_url:
        return Database.embedded(options.data_dir)
    deadline, told = time.monotonic() + _WAIT_FOR_CLICKHOUSE_SECONDS, False
    while True:
        try:
            return Database.remote(options.clickhouse_url)
        except StorageError as error:
            # Waiting mends neither ClickHouse's own refusals, which have a code, nor a bad URL.
            if error.code is not None or error.__cause__ is None:
                raise
            if not told:
                _log.warning("Waiting up to %d s. %s", _WAIT_FOR_CLICKHOUSE_SECONDS, error)
                told = True
            if time.monotonic() > deadline or stop.wait(1):
                raise
