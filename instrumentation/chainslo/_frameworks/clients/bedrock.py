"""Bedrock's runtime, through boto3."""

import json
import weakref
from typing import Any

from chainslo._frameworks.clients.anthropic_shapes import MessagesReader
from chainslo._frameworks.clients.exchange import Exchange, client_wrapper
from chainslo._frameworks.clients.readers import ClientRequest, ResponseReader
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.usage import extras_of
from chainslo._frameworks.supported import BEDROCK
from chainslo._tracker import FunctionCall

_LOST = "Bedrock calls are not recorded"
# `invoke_model` passes on each maker's own body, but counts tokens alike for all.
_COUNTS = {
    "inputTokens": ("input-token-count", "inputTokenCount"),
    "outputTokens": ("output-token-count", "outputTokenCount"),
    "cacheReadInputTokens": ("cache-read-input-token-count", "cacheReadInputTokenCount"),
    "cacheWriteInputTokens": ("cache-write-input-token-count", "cacheWriteInputTokenCount"),
}
_streams: weakref.WeakKeyDictionary[Any, Exchange] = weakref.WeakKeyDictionary()


class _ConverseReader(ResponseReader):
    must_finish, reads_http = True, False

    def read(self, response: dict[str, Any]) -> None:
        self._read_totals(response)
        self.finish_reason = response.get("stopReason")
        self.replies = [_message(response["output"]["message"])]

    def read_event(self, event: dict[str, Any]) -> None:
        if block := event.get("contentBlockStart") or event.get("contentBlockDelta"):
            said = block.get("start") or block.get("delta") or {}
            self.add_text(said.get("text"))
            if call := said.get("toolUse"):
                self.add_call(block.get("contentBlockIndex"), call.get("name"), call.get("input"))
        elif stop := event.get("messageStop"):
            self.add_text(None)
            self.finish_reason = stop.get("stopReason")
        elif totals := event.get("metadata"):
            self._read_totals(totals)
            self.is_whole = True

    def _read_totals(self, totals: dict[str, Any]) -> None:
        self.report = totals.get("usage")
        self.extras = extras_of({"serviceTier": totals.get("serviceTier")})


class _InvokeReader(MessagesReader):
    must_finish = reads_http = False

    def read(self, response: dict[str, Any]) -> None:
        headers = response["ResponseMetadata"]["HTTPHeaders"]
        self.report = {
            name: int(headers.get(f"x-amzn-bedrock-{header}", 0))
            for name, (header, _) in _COUNTS.items()
        }

    def read_event(self, event: dict[str, Any]) -> None:
        chunk = json.loads(event["chunk"]["bytes"])
        super().read_event(chunk)
        self.model = None  # Bedrock's own id is the one with a price.
        if (counts := chunk.get("amazon-bedrock-invocationMetrics")) and not self.report:
            self.report = {name: counts.get(key) for name, (_, key) in _COUNTS.items()}


def _message(message: dict[str, Any]) -> dict[str, Any]:
    return {"role": message.get("role"), "content": [_part(each) for each in message["content"]]}


def _part(block: dict[str, Any]) -> Any:
    if result := block.get("toolResult"):
        return {"type": "tool_result", "content": result.get("content")}
    return {"type": "reasoning"} if "reasoningContent" in block else block.get("toolUse", block)


def _describe(call: FunctionCall) -> tuple[ClientRequest, ResponseReader] | None:
    if call.instance.meta.service_model.service_name != "bedrock-runtime":
        return None
    operation, given = call.argument(0, "operation_name"), call.argument(1, "api_params")
    request = ClientRequest(given.get("modelId"), "bedrock")
    if operation in ("Converse", "ConverseStream"):
        request = request._replace(
            prompt=[_message(each) for each in given.get("messages") or ()],
            system=given.get("system"),
            max_tokens=field(given.get("inferenceConfig"), "maxTokens"),
            tools=field(given.get("toolConfig"), "tools"),
        )
        return request, _ConverseReader()
    if operation in ("InvokeModel", "InvokeModelWithResponseStream"):
        is_vector = any(word in str(request.model) for word in ("embed", "rerank"))
        return request._replace(operation="embeddings" if is_vector else "chat"), _InvokeReader()
    return None


def _take(exchange: Exchange, result: dict[str, Any]) -> None:
    stream = field(result, "stream", "body")
    if type(stream).__name__ == "EventStream":
        _streams[stream] = exchange
        exchange.ends_with(stream)
    else:
        exchange.reader.read(result)
        exchange.answered()


BEDROCK.replace("botocore.client:BaseClient._make_api_call", lost=_LOST)(
    client_wrapper(BEDROCK, _describe, _take, is_async=False)
)


@BEDROCK.replace("botocore.eventstream:EventStream.__iter__", lost=_LOST)
def _iterate(iterate: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    exchange = _streams.get(stream)
    return iterate() if exchange is None else exchange.follow(iterate(), exchange.read_event)


@BEDROCK.before("botocore.eventstream:EventStream.close", lost=None)
def _close(call: FunctionCall) -> None:
    if (exchange := _streams.get(call.instance)) is not None:
        exchange.left()
