"""The HTTP and gRPC ports."""

import asyncio
import errno
import logging
import os
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from chainslo_collector.intake import Intake
from chainslo_server.access.gate import Gate
from chainslo_server.options import CannotStart, ServerOptions
from chainslo_server.tls import Tls

if TYPE_CHECKING:
    from chainslo_collector.grpc_server import GrpcServer

_log = logging.getLogger(__name__)

DRAIN_SECONDS = 20
# Longer than agents' heartbeat interval, so that they keep their connections.
_KEEP_ALIVE_SECONDS = 75
_MAX_HEAD_BYTES = 64 * 2**10


def listen(host: str, port: int, option: str = "--port") -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    both = host == "::" and socket.has_dualstack_ipv6()
    try:
        return socket.create_server((host, port), family=family, backlog=2048, dualstack_ipv6=both)
    except OSError as error:
        wrong = option if error.errno in (errno.EADDRINUSE, errno.EACCES) else "--host"
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such address"
        raise CannotStart(
            f"Cannot listen on {host} port {port}: {cause}. Choose another {wrong}."
        ) from None


def own_url(host: str, listener: socket.socket, tls: Tls | None) -> str:
    shown = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"{'https' if tls else 'http'}://{_address(shown, listener.getsockname()[1])}"


@contextmanager
def serving_http(app: ASGIApp, listener: socket.socket, tls: Tls | None) -> Iterator[None]:
    server = _QuietServer(
        uvicorn.Config(
            app,
            http=_BoundedProtocol,
            log_config=None,
            log_level="warning",
            access_log=False,
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=DRAIN_SECONDS,
            ssl_certfile=tls.certificate if tls else None,
            ssl_keyfile=tls.key if tls else None,
        )
    )
    server.config.load()
    if tls and server.config.ssl:
        server.config.ssl.sni_callback = tls.present
    thread = threading.Thread(target=server.run, args=([listener],), name="chainslo-http")
    thread.start()
    try:
        while not server.started:
            thread.join(0.01)
            if not thread.is_alive():
                raise CannotStart("The HTTP server stopped while starting.")
        yield
    finally:
        server.stopping.set_result(None)
        thread.join()


def start_grpc(
    options: ServerOptions, host: str, intake: Intake, gate: Gate, tls: Tls | None
) -> "GrpcServer | None":
    # The library takes memory and threads, which a server without gRPC is spared.
    from chainslo_collector.grpc_server import GrpcServer

    address = _address(host, options.grpc_port)
    try:
        # gRPC's own error does not say why.
        listen(host, options.grpc_port, "--grpc-port, or 0 to turn gRPC off").close()
        server = GrpcServer(intake, gate.authorise_ingest, address, tls.pems if tls else None)
    except OSError as error:
        raise CannotStart(f"Cannot serve gRPC on {address}: {error.strerror}") from None
    except CannotStart as error:
        if not options.grpc_optional:
            raise
        _log.warning("OTLP/gRPC is off, and spans are taken over HTTP only. %s", error)
        return None
    _log.info("OTLP/gRPC is on %s.", address)
    return server


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class _QuietServer(uvicorn.Server):
    """uvicorn's own loop wakes ten times a second to see whether it should stop."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping: Future[None] = Future()

    async def main_loop(self) -> None:
        stopping = asyncio.wrap_future(self.stopping)
        while not stopping.done():
            # This renews the Date header.
            await self.on_tick(0)
            await asyncio.wait([stopping], timeout=1)


class _BoundedProtocol(HttpToolsProtocol):
    """uvicorn alone takes a request's head at any size and pace, before any token is checked."""

    _head_bytes: int | None = 0
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        began_in_head = self._head_bytes is not None
        cycle = self.cycle
        super().data_received(data)
        if began_in_head and self._head_bytes is not None and self.cycle is cycle:
            self._head_bytes += len(data)
            if self._head_bytes > _MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response("The request's headers are too large.")

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_waiting()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if not self.pipeline and not self.transport.is_closing():
            self._await_head()
        super().on_response_complete()

    def _await_head(self) -> None:
        self._stop_waiting()
        self._deadline = self.loop.call_later(self.timeout_keep_alive, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
