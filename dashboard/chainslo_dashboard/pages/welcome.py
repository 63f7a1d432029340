"""The first page of a server that has no runs yet."""

import json
from typing import NamedTuple

from dash import html

from chainslo_dashboard import announcements, parts
from chainslo_dashboard.visit import Node, Page, Visit


class _Setup(NamedTuple):
    title: str
    where: str
    then: str


_SETUPS = {
    "langgraph": _Setup(
        "LangGraph", "before the graph is invoked", "Each graph is a chain, and each node a step."
    ),
    "crewai": _Setup(
        "CrewAI",
        "before the crew or flow is kicked off",
        "Each crew or flow is a chain, and each task or flow method a step.",
    ),
    "adk": _Setup(
        "Google ADK",
        "before the runner starts",
        "The root agent is a chain, and each sub-agent or workflow node a step.",
    ),
    **{
        key: _Setup(title, "at start-up", f"Each {chain} is a chain, and each {step} a step.")
        for key, title, chain, step in (
            ("openai-agents", "OpenAI Agents", "starting agent", "agent that it hands to"),
            ("pydantic-ai", "Pydantic AI", "agent", "agent inside it"),
            ("agent-framework", "Agent Framework", "workflow or agent", "executor"),
            ("autogen", "AutoGen", "team", "member"),
            ("semantic-kernel", "Semantic Kernel", "agent", "agent inside it"),
            ("langchain", "LangChain", "`AgentExecutor`", "executor inside it"),
            ("temporal", "Temporal", "workflow type", "activity or child workflow"),
        )
    },
    "n8n": _Setup("n8n", "in n8n's environment", "Each workflow is a chain, and each node a step."),
    "python": _Setup(
        "Plain Python",
        "at start-up",
        'Then put a run in `with chainslo.chain("name"):` and each of its steps in '
        '`with chainslo.step("name"):`.',
    ),
    "otel": _Setup(
        "OpenTelemetry",
        "in the environment of an agent that already sends traces",
        "Spans in the GenAI conventions, OpenInference and OpenLLMetry all become runs. So do "
        "those of Strands, and of managed agents whose telemetry destination is this server.",
    ),
}


def page(visit: Visit) -> Page:
    chosen = visit.address.word("setup", list(_SETUPS))
    setup = _SETUPS[chosen]
    frameworks = parts.switch(
        (each.title, visit.address.set(setup=key), key == chosen) for key, each in _SETUPS.items()
    )
    content = [
        html.H1("Send your first run"),
        parts.note("chainslo measures whether whole chains finish, and which step to fix."),
        frameworks,
        html.P(f"Paste this {setup.where}:"),
        parts.copyable(_lines(visit, chosen), "block"),
        html.P(parts.with_code(setup.then)),
        _with_token(visit, chosen),
        html.Div("Waiting for a run. This page turns into the overview.", className="listening"),
        parts.note(
            parts.with_code("No agent at hand? `chainslo demo` starts a server full of runs.")
        ),
    ]
    notices = announcements.notices(visit, visit.selection())
    return Page("Get started", None, [notices, parts.card("welcome", None, *content)], list, 3)


def _lines(visit: Visit, setup: str) -> str:
    if setup == "n8n":
        return (
            f"export N8N_OTEL_ENABLED=true\nexport N8N_OTEL_EXPORTER_OTLP_ENDPOINT={visit.origin}"
        )
    if setup == "otel":
        return (
            f"export OTEL_EXPORTER_OTLP_ENDPOINT={visit.origin}\n"
            "export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"
        )
    return f"import chainslo\nchainslo.instrument(endpoint={json.dumps(visit.origin)})"


def _with_token(visit: Visit, setup: str) -> Node:
    if not visit.sources.ingest_needs_token():
        return None
    setting = {
        "n8n": "N8N_OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer …",
        "otel": "OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20…",
    }.get(setup, "CHAINSLO_TOKEN=…")
    return html.P(parts.with_code(f"This server needs its ingest token: set `{setting}` as well."))
