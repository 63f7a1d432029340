"""Reads the HTTP responses of the `openai` and `anthropic` clients, which share one design.

Their helpers parse a response in many ways, or not at all. All of those read these bytes.
"""

import json
import weakref
from typing import Any

from chainslo._frameworks.clients.exchange import Describe, Exchange, client_wrapper, under_way
from chainslo._frameworks.kit.adapter import Adapter
from chainslo._guard import guarded
from chainslo._tracker import FunctionCall

# Vectors and images fill a body this long, and its usage comes after them.
_LONG_BODY = 20_000
_TEED = ("iter_bytes", "aiter_bytes", "close", "aclose")


def hook_base_client(adapter: Adapter, package: str, describe: Describe) -> None:
    lost = f"calls of the {package} client are not recorded"
    for client, is_async in (("SyncAPIClient", False), ("AsyncAPIClient", True)):
        name = f"{package}._base_client:{client}"
        wrapper = client_wrapper(adapter, describe, _take, is_async=is_async)
        adapter.replace(f"{name}.request", lost=lost)(wrapper)
        adapter.before(f"{name}._process_response", lost=lost)(_note_response)


def body_of(call: FunctionCall) -> tuple[str, dict[str, Any]]:
    """The path and the body of a request. The path is empty unless it is a POST."""
    options = call.argument(1, "options")
    body = options.json_data if isinstance(options.json_data, dict) else {}
    path = options.url.partition("?")[0] if options.method.lower() == "post" else ""
    return path, {**body, **options.extra_json} if options.extra_json else body


def _note_response(call: FunctionCall) -> None:
    """The client's own parser may yet raise, as for structured output that was cut off."""
    exchange, response = under_way.get(), call.kwargs["response"]
    if exchange is None or not exchange.reader.reads_http or not response.is_success:
        return
    exchange.response = weakref.ref(response)
    if hasattr(response, "_content"):
        _Body(exchange, response).read_whole(response.content)


def _take(exchange: Exchange, result: Any) -> None:
    response = exchange.response and exchange.response()
    if response is None or hasattr(response, "_content"):
        exchange.answered()
    else:
        _Body(exchange, response).follow(response)


class _Body:
    def __init__(self, exchange: Exchange, response: Any) -> None:
        self._exchange, self._pending = exchange, bytearray()
        kind = response.headers.get("content-type", "")
        self._is_events, self._is_json = "event-stream" in kind, "json" in kind

    def read_whole(self, content: bytes | bytearray) -> None:
        reader = self._exchange.reader
        if self._is_events:
            self._feed(content + b"\n")
        elif len(content) > _LONG_BODY and not reader.reads_replies and self._is_json:
            if (at := content.rfind(b'"usage"')) >= 0:
                tail = content[at:].partition(b":")[2].decode().lstrip()
                reader.read({"usage": json.JSONDecoder().raw_decode(tail)[0]})
        elif self._is_json:
            reader.read(json.loads(content))

    def follow(self, response: Any) -> None:
        """Pass its bytes on as they are asked for. The response must stay free to be collected."""
        exchange, kind, held = self._exchange, type(response), weakref.ref(response)
        if not (self._is_events or self._is_json):  # audio, or Bedrock's binary events
            exchange.answered()
            return

        def iter_bytes(*args: Any, **kwargs: Any) -> Any:
            pieces = kind.iter_bytes(held(), *args, **kwargs)
            return exchange.follow(self._then_finish(pieces), self._feed)

        def aiter_bytes(*args: Any, **kwargs: Any) -> Any:
            pieces = kind.aiter_bytes(held(), *args, **kwargs)
            return exchange.afollow(self._athen_finish(pieces), self._feed)

        def close() -> None:
            exchange.left()
            kind.close(held())

        async def aclose() -> None:
            exchange.left()
            await kind.aclose(held())

        vars(response).update(zip(_TEED, (iter_bytes, aiter_bytes, close, aclose), strict=True))
        exchange.ends_with(response)

    def _then_finish(self, pieces: Any) -> Any:
        yield from pieces
        self._finish()

    async def _athen_finish(self, pieces: Any) -> Any:
        async for piece in pieces:
            yield piece
        self._finish()

    @guarded
    def _feed(self, piece: bytes | bytearray) -> None:
        self._pending += piece
        if not (self._is_events and b"\n" in piece):
            return
        *lines, self._pending = self._pending.split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                self._read_data(line[5:].strip())

    def _read_data(self, data: bytearray) -> None:
        if data == b"[DONE]":
            self._exchange.reader.is_whole = True
            return
        try:
            event = json.loads(data)
        except ValueError:
            return  # The client says so itself, if it matters.
        if isinstance(event, dict):
            self._exchange.reader.read_event(event)

    @guarded
    def _finish(self) -> None:
        rest, self._pending = self._pending, bytearray()
        if rest:
            self.read_whole(rest)
            self._exchange.reader.must_finish &= self._is_events
