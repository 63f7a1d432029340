"""A program that hangs in its second step until it is killed.

It instruments before it imports ADK, and has ADK's own spans turned on, as Agent Engine does.
"""

import asyncio
import sys

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import chainslo


def chat(chain, database, charge):
    from google.adk.sessions.sqlite_session_service import SqliteSessionService

    from tests.instrumentation.adk.scripted import Chat, agent, send, workflow

    root = workflow(chain, agent("quote"), agent("charge", charge), send)
    return Chat(root, resumable=True, sessions=SqliteSessionService(database))


async def main(chain, database):
    native, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(native))
    trace.set_tracer_provider(provider)
    chainslo.instrument()

    async def hang():
        spans = native.get_finished_spans()
        assert {span.instrumentation_scope.name for span in spans} == {"gcp.vertex.agent"}
        assert any("gen_ai.usage.input_tokens" in span.attributes for span in spans)
        print("charging", flush=True)
        await asyncio.Event().wait()

    await chat(chain, database, hang).say(invocation_id="order-7")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
