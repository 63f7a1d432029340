"""Keeps prompts, arguments, results and error messages out of storage.

Producers put them under keys that nobody would guess, such as `final_result`, `crew_tasks` and
`url.full`. So this lists what is safe, and everything else goes.
"""

from typing import Any

from chainslo._judging.values import Attributes
from chainslo._judging.vocabulary import Attribute
from chainslo_collector.dialects.status import last_exception

_SAFE = frozenset(
    {
        "db.operation.name",
        "db.system",
        "db.system.name",
        "executor.type",
        "gcp.vertex.agent.invocation_id",
        "gen_ai.agent.id",
        "gen_ai.agent.name",
        "gen_ai.agent.version",
        "gen_ai.output.type",
        "gen_ai.request.max_tokens",
        "gen_ai.request.model",
        "gen_ai.request.temperature",
        "gen_ai.request.top_k",
        "gen_ai.request.top_p",
        "gen_ai.response.finish_reasons",
        "gen_ai.response.id",
        "gen_ai.tool.call.id",
        "gen_ai.tool.type",
        "graph.node.id",
        "http.method",
        "http.request.method",
        "http.response.status_code",
        "http.route",
        "http.status_code",
        "llm.finish_reason",
        "mcp.method.name",
        "openinference.span.kind",
        "rpc.method",
        "server.address",
        "server.port",
        "traceloop.span.kind",
    }
)


def without_content(attributes: Attributes) -> Attributes:
    kept = {}
    for key in attributes:
        if key in _SAFE:
            kept[key] = attributes[key]
    return kept


def with_error_message(span: Any, attributes: Attributes) -> Attributes:
    """Events and the status have no column, so put the message where the SDK's would be."""
    if message := last_exception(span).get(Attribute.ERROR_MESSAGE) or span.status.message:
        attributes.setdefault(Attribute.ERROR_MESSAGE, message)
    return attributes
