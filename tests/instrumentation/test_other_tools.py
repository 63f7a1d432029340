"""Beside other tracing tools, and across MCP and LangGraph's server protocol."""

import contextvars
import os
import sys
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import openai
import pytest
from langgraph.pregel.remote import RemoteGraph
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from openinference.instrumentation.langchain import LangChainInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import chainslo
from tests.instrumentation.clients.shapes import HELLO
from tests.instrumentation.langgraph.graphs import asks, line, model, ok
from tests.instrumentation.provider import completion, provider


@pytest.fixture
def chain(server):
    chainslo.uninstrument()
    chainslo.instrument(endpoint=server.url, service=(name := f"chain{uuid4().hex[:8]}z"))
    yield name
    chainslo.uninstrument()


@contextmanager
def also_sent_by(instrumentor, server):
    traces = TracerProvider()
    traces.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{server.url}/v1/traces")))
    instrumentor.instrument(tracer_provider=traces)
    try:
        yield traces.get_tracer("app")
    finally:
        instrumentor.uninstrument()
        traces.shutdown()


def test_what_openinference_sends_too_counts_once(server, chain):
    with also_sent_by(LangChainInstrumentor(), server):
        line(chain, answer=asks(model())).invoke({})
    with provider(completion()) as api, also_sent_by(OpenAIInstrumentor(), server) as tracer:
        client = openai.OpenAI(base_url=api.url, api_key="none")
        with tracer.start_as_current_span(chain), chainslo.chain(chain):
            client.chat.completions.create(model="gpt-4o-mini", messages=HELLO * 100)
    assert chainslo.flush(30)

    runs = server.wait_for_runs(chain, 2, lambda run: run["source"] == "chainslo")
    assert [(run["source"], run["model_calls"]) for run in runs] == [("chainslo", 1)] * 2


def test_other_tools_ids_find_the_run(server, chain):
    served = str(uuid4())
    with TracerProvider().get_tracer("langfuse-sdk").start_as_current_span("request") as span:
        line(chain, answer=ok).invoke({}, {"metadata": {"graph_id": "agent", "run_id": served}})
    assert chainslo.flush(30)

    [run] = server.wait_for_runs(chain)
    trace = f"{span.get_span_context().trace_id:032x}"
    assert run["other_ids"] == {"trace": trace, "langfuse": trace, "langgraph": served}
    for text in (trace, served.upper(), run["run_id"][:8]):
        assert server.runs(chain, search=text) == [run]
    assert server.get(f"/api/v1/runs/{served}")["run"] == run


async def test_an_mcp_tool_joins_through_meta(server, chain):
    program = str(Path(__file__).with_name("langgraph") / "mcp_server.py")
    env = {**os.environ, "CHAINSLO_ENDPOINT": server.url, "CHAINSLO_FLUSH_ON_RETURN": "true"}
    started = StdioServerParameters(command=sys.executable, args=[program, "joins"], env=env)
    async with stdio_client(started) as pipes, ClientSession(*pipes) as session:
        await session.initialize()
        with chainslo.chain(chain), chainslo.tool("research"):
            await session.call_tool("research", {}, meta=chainslo.headers())
    assert chainslo.flush(30)

    [run] = server.wait_for_runs(chain, where=lambda run: run["cost_usd"] and run["ended_at"])
    assert (run["outcome"], run["cost_usd"]) == ("completed", 0.5)


def test_a_remote_graph_joins_through_its_metadata(server, chain):
    def run_stream():
        config = api.requests[-1]["config"]
        contextvars.Context().run(line("billing", price=asks(model())).invoke, {}, config)
        return [{"type": "values"}]

    with provider(run_stream) as api, chainslo.chain(chain):
        RemoteGraph("billing", url=api.url).invoke({}, {"metadata": chainslo.headers()})
    assert chainslo.flush(30)

    [run] = server.wait_for_runs(chain)
    steps = server.get(f"/api/v1/runs/{run['run_id']}")["steps"]
    assert ([step["name"] for step in steps], run["model_calls"]) == (
        ["billing", "billing/price"],
        1,
    )
