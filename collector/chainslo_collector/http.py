"""OTLP over HTTP, answered as the specification says."""

import asyncio

from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc import status_pb2
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from chainslo._judging.vocabulary import SENT_AT_HEADER
from chainslo_collector import counters, errors, limits, size_checks
from chainslo_collector.in_flight import Reservation
from chainslo_collector.intake import Intake, Payload
from chainslo_collector.wire import JSON, PROTOBUF

PREFIX = "/v1/"
TEAM = "chainslo.team"
"""The scope's key for the team whose token was sent."""
_TRACES, _LOGS, _METRICS = "/v1/traces", "/v1/logs", "/v1/metrics"
_HEADERS = {
    errors.Unauthenticated: {"WWW-Authenticate": "Bearer"},
    errors.WrongMethod: {"Allow": "POST"},
    errors.TooSlow: {"Connection": "close"},
}


class OtlpApp:
    """Answers every path under `PREFIX`. `intake` is None in a process that is no collector."""

    def __init__(self, intake: Intake | None) -> None:
        self._intake = intake

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            response = _answer(await self._take(request), request.headers, 200)
        except errors.Refusal as refusal:
            response = refuse(refusal, request.headers)
        await response(scope, receive, send)

    async def _take(self, request: Request) -> Message:
        _check_target(request.method, path := request.scope["path"].rstrip("/"))
        if self._intake is None:
            raise errors.NotServed("This process takes no spans. Send them to a collector.")
        media_type = _media_type(request.headers)
        if media_type not in (PROTOBUF, JSON):
            raise errors.UnsupportedFormat(f"Content-Type must be {PROTOBUF} or {JSON}.")
        encoding = request.headers.get("content-encoding", "").strip().lower()
        if encoding not in ("", "identity", "gzip", "deflate"):
            raise errors.UnsupportedFormat("Content-Encoding must be gzip, deflate or absent.")
        with self._intake.reserve(request.scope.get(TEAM, "")) as room:
            body = await _body(request, room)
            sent_at = request.headers.get(SENT_AT_HEADER, "")
            compressed = encoding in ("gzip", "deflate")
            payload = Payload(body, media_type, compressed, sent_at, is_logs=path == _LOGS)
            answer = await self._intake.take(payload, room)
        # The two answers differ only in the name of a field.
        return (
            ExportLogsServiceResponse.FromString(answer.SerializeToString())
            if payload.is_logs
            else answer
        )


def refuse(refusal: errors.Refusal, request_headers: Headers) -> Response:
    counters.count_refusal(refusal)
    status = status_pb2.Status(code=refusal.grpc_code, message=str(refusal))
    response = _answer(status, request_headers, refusal.http_status)
    response.headers.update(_HEADERS.get(type(refusal), {}))
    if refusal.retry:
        response.headers["Retry-After"] = str(errors.RETRY_AFTER_SECONDS)
    return response


def is_astray(method: str, path: str, headers: Headers) -> bool:
    """Whether these are spans, sent to some other path."""
    is_otlp = _media_type(headers) == PROTOBUF or path.rstrip("/").endswith(_TRACES)
    return method == "POST" and is_otlp and not path.startswith(PREFIX)


def _check_target(method: str, path: str) -> None:
    if path == _METRICS:
        raise errors.NotServed(errors.NO_METRICS)
    if path not in (_TRACES, _LOGS):
        raise errors.WrongPath
    if method != "POST":
        raise errors.WrongMethod(f"Send spans to {_TRACES} with POST.")


def _media_type(headers: Headers) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


async def _body(request: Request, room: Reservation) -> bytes:
    declared = request.headers.get("content-length", "")
    _check_size(int(declared) if declared.isdecimal() else 0)
    body = bytearray()
    try:
        async with asyncio.timeout(limits.MAX_SENDING_SECONDS):
            async for chunk in request.stream():
                _check_size(len(body) + len(chunk))
                room.resize(len(body) + len(chunk))
                body += chunk
    except ClientDisconnect:
        raise errors.Undecodable("The connection closed before the body was complete.") from None
    except TimeoutError:
        raise errors.TooSlow(f"The body took over {limits.MAX_SENDING_SECONDS} seconds.") from None
    return bytes(body)


def _check_size(size: int) -> None:
    if size > limits.MAX_BODY_BYTES:
        raise size_checks.too_large(f"is over {limits.MAX_BODY_BYTES // limits.MIB} MiB")


def _answer(message: Message, request_headers: Headers, status: int) -> Response:
    if _media_type(request_headers) == PROTOBUF:
        return Response(message.SerializeToString(), status, media_type=PROTOBUF)
    return Response(json_format.MessageToJson(message, indent=None), status, media_type=JSON)
