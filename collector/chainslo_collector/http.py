"""OTLP over HTTP, answered as the specification says."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from fastapi import APIRouter, Request, Response
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc import code_pb2, status_pb2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.requests import ClientDisconnect

from chainslo_collector import limits, wire
from chainslo_collector.committer import Committer
from chainslo_collector.errors import Overloaded, TooLarge, Undecodable, UnsupportedFormat
from chainslo_collector.normalise import Export, normalise
from chainslo_storage.clock import Clock, utc_now
from chainslo_storage.errors import StorageError

PROTOBUF = "application/x-protobuf"
JSON = "application/json"

_RETRY_AFTER_SECONDS = 2
_REFUSALS: dict[type[Exception], tuple[int, int]] = {
    Undecodable: (400, code_pb2.INVALID_ARGUMENT),
    TooLarge: (413, code_pb2.RESOURCE_EXHAUSTED),
    UnsupportedFormat: (415, code_pb2.INVALID_ARGUMENT),
    Overloaded: (429, code_pb2.RESOURCE_EXHAUSTED),
    # Never 500, which tells the sender to drop the batch.
    StorageError: (503, code_pb2.UNAVAILABLE),
}


def decode(body: bytes, media_type: str, clock: Clock, *, store_content: bool) -> Export:
    export = Export()
    request = (
        wire.read_json(body, export.rejected) if media_type == JSON else wire.read_protobuf(body)
    )
    normalise(request, export, clock(), store_content=store_content)
    return export


def otlp_router(
    committer: Committer, store_content: Callable[[], bool], clock: Clock = utc_now
) -> APIRouter:
    router = APIRouter()
    # Off the event loop, and one at a time: more threads would only share the interpreter lock.
    decoder = ThreadPoolExecutor(1, thread_name_prefix="chainslo-decoder")

    def unpack(body: bytes, media_type: str, gzipped: bool) -> Export:
        body = wire.gunzip(body) if gzipped else body
        return decode(body, media_type, clock, store_content=store_content())

    @router.post("/v1/traces", include_in_schema=False)
    async def traces(request: Request) -> Response:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            gzipped = _check_format(media_type, request.headers.get("content-encoding", ""))
            body = await _body(request)
            export = await asyncio.wrap_future(decoder.submit(unpack, body, media_type, gzipped))
            if export.rows or export.health:
                await asyncio.wrap_future(committer.submit(export))
        except tuple(_REFUSALS) as error:
            status, code = _REFUSALS[type(error)]
            return _answer(status_pb2.Status(code=code, message=str(error)), media_type, status)
        answer = ExportTraceServiceResponse()
        if export.rejected:
            answer.partial_success.rejected_spans = export.rejected.total()
            answer.partial_success.error_message = export.explain_rejections()
        return _answer(answer, media_type, 200)

    return router


def _check_format(media_type: str, encoding: str) -> bool:
    """Return whether the body is gzipped."""
    if media_type not in (PROTOBUF, JSON):
        raise UnsupportedFormat(f"Content-Type must be {PROTOBUF} or {JSON}.")
    encoding = encoding.strip().lower()
    if encoding not in ("", "identity", "gzip"):
        raise UnsupportedFormat("Content-Encoding must be gzip, or absent.")
    return encoding == "gzip"


async def _body(request: Request) -> bytes:
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            size += len(chunk)
            if size > limits.MAX_BODY_BYTES:
                raise TooLarge(f"The body is over {limits.MAX_BODY_BYTES // 2**20} MiB.")
            chunks.append(chunk)
    except ClientDisconnect:
        raise Undecodable("The connection closed before the body was complete.") from None
    return b"".join(chunks)


def _answer(message: Message, media_type: str, status: int) -> Response:
    headers = {"Retry-After": str(_RETRY_AFTER_SECONDS)} if status in (429, 503) else None
    if media_type == PROTOBUF:
        return Response(message.SerializeToString(), status, headers, PROTOBUF)
    return Response(json_format.MessageToJson(message, indent=None), status, headers, JSON)
