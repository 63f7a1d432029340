"""A Pydantic AI agent that reports to chainslo without its SDK. The model is scripted.

Start `chainslo serve`, then:

    OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 python examples/pydantic_ai_otlp.py
"""

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
Agent.instrument_all()

model = TestModel(model_name="gpt-4o-mini", custom_output_text="Your order ships on Monday.")
agent = Agent(model, name="order-status")


@agent.tool_plain
def find_order(number: int) -> str:
    """Return the state of an order."""
    return f"Order {number} is packed."


print(agent.run_sync("Where is my order?").output)
