"""LiteLLM, which gives every provider's answer in OpenAI's shapes."""

import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from chainslo._frameworks.clients.exchange import Exchange, client_wrapper
from chainslo._frameworks.clients.openai_shapes import ChatReader, ResponsesReader, as_messages
from chainslo._frameworks.clients.readers import ClientRequest, ResponseReader
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.patches import Patches, Wrapper
from chainslo._frameworks.supported import LITELLM
from chainslo._guard import guarded
from chainslo._tracker import FunctionCall

_LOST = "LiteLLM's calls are not recorded"
_CHAT_STREAM = "litellm.litellm_core_utils.streaming_handler:CustomStreamWrapper"
_RESPONSES_STREAMS = "litellm.responses.streaming_iterator"
_streams: weakref.WeakKeyDictionary[Any, Exchange] = weakref.WeakKeyDictionary()


def _describe(call: FunctionCall) -> tuple[ClientRequest, ResponseReader] | None:
    name, options = call.function.__name__, call.kwargs
    if options.get(f"a{name}"):  # LiteLLM's own way to get a coroutine from a sync function
        return None
    is_responses = name.endswith("responses")
    model = str(call.argument(int(is_responses), "model"))
    prefix, _, rest = model.partition("/")
    is_prefixed = rest and prefix in sys.modules["litellm"].provider_list
    request = ClientRequest(
        rest if is_prefixed else model,
        options.get("custom_llm_provider") or (prefix if is_prefixed else None),
        max_tokens=field(options, "max_completion_tokens", "max_output_tokens", "max_tokens"),
        tools=options.get("tools"),
        base_url=field(options, "api_base", "base_url"),
    )
    reader: ResponseReader
    if name.endswith("embedding"):
        request, reader = request._replace(operation="embeddings"), ResponseReader()
    elif is_responses:
        request = request._replace(prompt=as_messages(call.argument(0, "input")))
        reader = ResponsesReader()
    else:
        request, reader = request._replace(prompt=call.argument(1, "messages")), ChatReader()
    reader.reads_http = False
    return request, reader


def _plain(response: Any) -> dict[str, Any]:
    said: dict[str, Any] = response.model_dump(exclude={"data"}, warnings=False)
    return said


def _take(exchange: Exchange, result: Any) -> None:
    if hasattr(result, "__next__") or hasattr(result, "__anext__"):
        _streams[result] = exchange
        exchange.ends_with(result)
        return
    exchange.reader.is_replayed = bool(field(field(result, "_hidden_params"), "cache_hit"))
    exchange.reader.read(_plain(result))
    exchange.answered()


@guarded
def _read(exchange: Exchange, chunk: Any) -> None:
    exchange.reader.read_event(_plain(chunk))


@guarded
def _read_kept_usage(exchange: Exchange, stream: Any) -> None:
    """LiteLLM holds a stream's usage back unless asked, and makes some up if there was none."""
    if reported := [each.usage for each in field(stream, "chunks") or () if field(each, "usage")]:
        counts: dict[str, Any] = {}
        for usage in reported:
            counts |= {name: count for name, count in usage.model_dump().items() if count}
        exchange.reader.report = {**counts, "total_tokens": None}
    elif hasattr(stream, "chunks"):
        exchange.reader.report = None


@LITELLM.replace(f"{_CHAT_STREAM}.__next__", lost=_LOST)
@LITELLM.replace(f"{_RESPONSES_STREAMS}:SyncResponsesAPIStreamingIterator.__next__", lost=None)
def _next(advance: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    if (exchange := _streams.get(stream)) is None:
        return advance()
    with exchange.reading():
        try:
            _read(exchange, chunk := advance())
        except BaseException:  # its end too
            _read_kept_usage(exchange, stream)
            raise
    return chunk


@LITELLM.replace(f"{_CHAT_STREAM}.__anext__", lost=_LOST)
@LITELLM.replace(f"{_RESPONSES_STREAMS}:ResponsesAPIStreamingIterator.__anext__", lost=None)
async def _anext(advance: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    if (exchange := _streams.get(stream)) is None:
        return await advance()
    with exchange.reading():
        try:
            _read(exchange, chunk := await advance())
        except BaseException:
            _read_kept_usage(exchange, stream)
            raise
    return chunk


def _given(wrapper: Wrapper, function: object) -> Wrapper:
    return wrapper


@LITELLM.while_installed
@contextmanager
def _hooked() -> Iterator[None]:
    """These are plain functions, so `from litellm import completion` may have copied them."""
    by_function: dict[int, Patches] = {}
    for name in ("completion", "embedding", "responses"):
        for prefix in ("", "a"):
            if function := LITELLM.find(f"litellm:{prefix}{name}", lost=None):
                wrapper = client_wrapper(LITELLM, _describe, _take, is_async=bool(prefix))
                by_function[id(function)] = Patches(partial(_given, wrapper))
    for module_name, module in list(sys.modules.items()):
        if not module_name.startswith("litellm."):
            for name, value in list(getattr(module, "__dict__", {}).items()):
                if patches := by_function.get(id(value)):
                    patches.apply(module, name)
    yield
    for patches in by_function.values():
        patches.remove()
