"""The `anthropic` client, also for Bedrock and Vertex."""

from chainslo._frameworks.clients.anthropic_shapes import MessagesReader
from chainslo._frameworks.clients.http import body_of, hook_base_client
from chainslo._frameworks.clients.readers import ClientRequest, ResponseReader
from chainslo._frameworks.supported import ANTHROPIC
from chainslo._tracker import FunctionCall

_SELLERS = {"Bedrock": "bedrock", "Vertex": "vertex_ai"}


def _describe(call: FunctionCall) -> tuple[ClientRequest, ResponseReader] | None:
    path, body = body_of(call)
    if path == "/v1/messages/batches":
        return ClientRequest(None, "anthropic", operation="batch"), ResponseReader()
    if path != "/v1/messages":
        return None
    client = type(call.instance).__name__
    seller = next((name for word, name in _SELLERS.items() if word in client), None)
    request = ClientRequest(
        body.get("model"),
        seller or "anthropic",
        body.get("messages"),
        body.get("system"),
        max_tokens=body.get("max_tokens"),
        tools=body.get("tools"),
        base_url=None if seller else call.instance.base_url,
    )
    return request, MessagesReader()


hook_base_client(ANTHROPIC, "anthropic", _describe)
