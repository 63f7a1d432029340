"""One span in full, with whatever content was captured."""

import json
from contextlib import suppress
from typing import Any

from dash import html

from chainslo._judging.vocabulary import Attribute, Kind
from chainslo_analysis import reports
from chainslo_analysis.runs.waterfall import span_name
from chainslo_analysis.text import wording
from chainslo_dashboard import parts, times
from chainslo_dashboard.address import Address
from chainslo_dashboard.outcomes import outcome
from chainslo_dashboard.visit import Node, Visit

_LONGEST_TEXT = 20_000
_MOST_MESSAGES = 40
_CONTENT = {
    Attribute.ERROR_MESSAGE: "Error message",
    Attribute.SYSTEM_INSTRUCTIONS: "System instructions",
    Attribute.INPUT_MESSAGES: "Input",
    Attribute.OUTPUT_MESSAGES: "Output",
    Attribute.TOOL_ARGUMENTS: "Arguments",
    Attribute.TOOL_RESULT: "Result",
}
_KINDS = {"model": "Model call", "tool": "Tool call"}


def card(visit: Visit, run: reports.RunRecord, span: reports.TreeSpan) -> Node:
    attributes = span.attributes
    if attributes is None:
        alone = reports.run_detail(visit.database, run.run_id, span_id=span.span_id)
        attributes = (alone.spans[0].attributes if alone and alone.spans else None) or {}
    content: list[Node] = [
        html.Div([html.H3(title), *_content(attributes[key])], className="content")
        for key, title in _CONTENT.items()
        if attributes.get(key) not in (None, "")
    ]
    if not content and span.kind in _KINDS:
        how = ["No content was captured. Agents send it with ", html.Code("capture_content=True")]
        content = [html.Div(parts.note(how), className="content")]
    if rest := {key: value for key, value in attributes.items() if key not in _CONTENT}:
        listed = html.Details([html.Summary("Attributes"), _text(rest)], className="content")
        content.append(listed)
    whole = Address(f"/api/v1/runs/{run.run_id}").set(span=span.span_id)
    return parts.card(
        "inspector",
        parts.name(run.chain if span.kind == Kind.ATTEMPT else span_name(span)),
        _details(visit, span, attributes),
        *content,
        about=_KINDS.get(span.kind, span.kind.capitalize()),
        aside=html.A("JSON", href=str(whole), target="_blank", className="button"),
    )


def _details(visit: Visit, span: reports.TreeSpan, attributes: dict[str, Any]) -> Node:
    model = span.kind == Kind.MODEL
    counted = model and (span.input_tokens or span.output_tokens)
    cached = f" ({span.cached_tokens:,} cached)" if span.cached_tokens else ""
    reasoning = f" ({span.reasoning_tokens:,} reasoning)" if span.reasoning_tokens else ""
    return parts.details(
        {
            "Outcome": outcome(span.outcome) if span.outcome else None,
            "Error": span.error_type,
            "Raised at": str(attributes.get(Attribute.ERROR_LOCATION) or ""),
            "HTTP status": span.http_status and str(span.http_status),
            "Step": span.step,
            "Started": times.second(visit.calendar, span.started_at),
            "Duration": wording.duration(span.duration_seconds),
            "Provider": span.provider,
            "Tokens in": counted and f"{span.input_tokens:,}{cached}",
            "Tokens out": counted and f"{span.output_tokens:,}{reasoning}",
            "Cost": model and wording.dollars(span.cost_usd, span.unpriced),
        }
    )


def _content(value: Any) -> list[Node]:
    """Show messages in the GenAI conventions' form turn by turn, and anything else as it is."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if not (isinstance(value, list) and value and all(isinstance(m, dict) for m in value)):
        return [_text(value)]
    if not all("parts" in message or "content" in message for message in value):
        return [_text(value)]
    shown = [parts.note("Earlier messages are in the JSON.")] if len(value) > _MOST_MESSAGES else []
    for message in value[-_MOST_MESSAGES:]:
        pieces = message.get("parts", [message])
        shown.append(parts.note(str(message.get("role") or "")))
        shown += [
            _text(piece.get("content", piece) if isinstance(piece, dict) else piece)
            for piece in (pieces if isinstance(pieces, list) else [pieces])[:_MOST_MESSAGES]
        ]
    return shown


def _text(value: Any) -> Node:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    if len(text) > _LONGEST_TEXT:
        text = f"{text[:_LONGEST_TEXT]}\n… The rest is in the JSON."
    # Escaped JSON can decode to half of a surrogate pair, which cannot be sent.
    return html.Pre(text.encode(errors="replace").decode())
