"""OTLP over gRPC, through the same intake as HTTP."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from typing import Any, NoReturn
from urllib.parse import unquote

import grpc
from google.rpc import error_details_pb2, status_pb2

from chainslo_collector import counters, errors, limits
from chainslo_collector.intake import Intake, Payload
from chainslo_collector.wire import PROTOBUF

KeyAndCertificate = Callable[[], tuple[bytes, bytes]]
"""Gives the PEM files in force. It is asked at each handshake."""

Authorise = Callable[[str, str], Awaitable[str]]
"""Takes the `authorization` value and the address. Gives the team, or raises a `Refusal`."""

_Context = grpc.aio.ServicerContext[bytes, bytes]

_CODES = {code.value[0]: code for code in grpc.StatusCode}
# A message's size is unknown until it is whole, so only so many are received at a time.
_READERS = 8
# One that takes longer than this makes way, and goes on among the slow ones if there is room.
_QUICK_SECONDS = 1.0
_SLOW_READERS = 16
# Senders drop an answer whose metadata is over 8 KiB, and the text is in it twice.
_MAX_MESSAGE_CHARACTERS = 300
# The first byte of gzip and of zlib. Neither starts a field of the request.
_COMPRESSED = (b"\x1f", b"\x78")
_OPTIONS = [
    ("grpc.max_receive_message_length", limits.MAX_BODY_BYTES),
    # Left to the intake, which stops at the limit.
    ("grpc.per_message_decompression", 0),
    # Otherwise a second server would quietly share the port.
    ("grpc.so_reuseport", 0),
    # Otherwise the window grows, and messages are buffered before their token is checked.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.max_concurrent_streams", 100),
]


class GrpcServer:
    """Serves from a thread of its own. Raises `OSError` if it cannot listen."""

    def __init__(
        self,
        intake: Intake,
        authorise: Authorise,
        address: str,
        key_and_certificate: KeyAndCertificate | None = None,
    ) -> None:
        self._intake = intake
        self._authorise = authorise
        self._readers = asyncio.Semaphore(_READERS)
        self._slow_readers = asyncio.Semaphore(_SLOW_READERS)
        self._grace: Future[float] = Future()
        listening: Future[int] = Future()
        serve = self._serve(address, key_and_certificate, listening)
        self._thread = threading.Thread(target=asyncio.run, args=(serve,), name="chainslo-grpc")
        self._thread.start()
        self.port = listening.result()

    def drain(self, seconds: float) -> None:
        """Take no more calls, and give those under way this long. It returns at once."""
        if not self._grace.done():
            self._grace.set_result(seconds)

    def close(self) -> None:
        self.drain(0)
        self._thread.join()

    async def _serve(
        self, address: str, tls: KeyAndCertificate | None, listening: Future[int]
    ) -> None:
        try:
            server = grpc.aio.server(options=_OPTIONS)
            server.add_generic_rpc_handlers(
                [
                    _service("trace", self._export),
                    _service("logs", partial(self._export, is_logs=True)),
                    _service("metrics", _refuse_metrics),
                ]
            )
            if tls:
                port = server.add_secure_port(address, _credentials(tls))
            else:
                port = server.add_insecure_port(address)
            await server.start()
        except Exception as error:
            listening.set_exception(OSError(None, str(error)))
            return
        listening.set_result(port)
        await server.stop(await asyncio.wrap_future(self._grace))

    async def _export(self, _: object, context: _Context, *, is_logs: bool = False) -> bytes:
        try:
            metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
            address = unquote(context.peer()).partition(":")[2].rpartition(":")[0].strip("[]")
            team = await self._authorise(metadata.get("authorization", ""), address)
            with self._intake.reserve(team) as room:
                body = await self._read(context)
                room.resize(len(body))
                payload = Payload(body, PROTOBUF, body.startswith(_COMPRESSED), is_logs=is_logs)
                return (await self._intake.take(payload, room)).SerializeToString()
        except errors.Refusal as refusal:
            await _refuse(refusal, context)

    async def _read(self, context: _Context) -> bytes:
        try:
            async with asyncio.timeout(limits.MAX_SENDING_SECONDS):
                body = await self._receive(context)
        except TimeoutError:
            raise errors.TooSlow(
                f"The message took over {limits.MAX_SENDING_SECONDS} seconds."
            ) from None
        if not isinstance(body, bytes):
            raise errors.Undecodable("The call held no message.")
        return body

    async def _receive(self, context: _Context) -> object:
        with ExitStack() as stack:
            async with self._readers:
                message = asyncio.ensure_future(context.read())
                stack.callback(message.cancel)
                await asyncio.wait([message], timeout=_QUICK_SECONDS)
            if message.done():
                return message.result()
            if self._slow_readers.locked():
                raise errors.Overloaded("Too many messages are arriving slowly.")
            async with self._slow_readers:
                return await message


def _credentials(tls: KeyAndCertificate) -> grpc.ServerCredentials:
    def current() -> grpc.ServerCertificateConfiguration:
        return grpc.ssl_server_certificate_configuration([tls()])

    return grpc.dynamic_ssl_server_credentials(current(), current)


def _service(
    signal: str, export: Callable[[Any, Any], Awaitable[bytes]]
) -> "grpc.GenericRpcHandler":
    name = f"opentelemetry.proto.collector.{signal}.v1.{signal.title()}Service"
    # On the wire this is the same as unary, but the message is read only when we ask for it.
    handler: Any = grpc.stream_unary_rpc_method_handler(export)
    return grpc.method_handlers_generic_handler(name, {"Export": handler})


async def _refuse_metrics(_: object, context: _Context) -> bytes:
    await _refuse(errors.NotServed(errors.NO_METRICS), context)


async def _refuse(refusal: errors.Refusal, context: _Context) -> NoReturn:
    counters.count_refusal(refusal)
    message = str(refusal)[:_MAX_MESSAGE_CHARACTERS]
    status = status_pb2.Status(code=refusal.grpc_code, message=message)
    trailers: list[tuple[str, str | bytes]] = []
    if refusal.retry:
        retry = error_details_pb2.RetryInfo(retry_delay={"seconds": errors.RETRY_AFTER_SECONDS})
        status.details.add().Pack(retry)
        # Where Python's exporter looks for it.
        trailers.append(("google.rpc.retryinfo-bin", retry.SerializeToString()))
    trailers.append(("grpc-status-details-bin", status.SerializeToString()))
    await context.abort(_CODES[refusal.grpc_code], message, tuple(trailers))
