"""OTLP requests that look like a four-agent workflow in the GenAI conventions, and a sender.

A run is 20 spans: a workflow, 4 agents, 9 model calls and 6 tool calls, each with 8 to 10
attributes. One run in ten fails.
"""

import http.client
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.spans import key_values

SPANS_PER_RUN = 20

_PLAN = {
    "planner": "model load_context model",
    "researcher": "model search_docs model fetch_page model",
    "writer": "model lookup_customer render_template model",
    "reviewer": "model check_policy model",
}
_MILLISECOND = 10**6


class _RunWriter:
    def __init__(self, spans, rng, start):
        self.spans, self.rng, self.now = spans, rng, start
        self.trace_id = rng.randbytes(16)
        self.common = {
            "gen_ai.conversation.id": f"conv-{self.token(8)}",
            "user.id": f"user-{rng.randrange(500)}",
            "app.tenant": f"tenant-{rng.randrange(20)}",
        }

    def token(self, size):
        return self.rng.randbytes(size).hex()

    def workflow(self, chain, failed):
        own_id, start = self.rng.randbytes(8), self.now
        for position, agent in enumerate(_PLAN, 1):
            self.agent(own_id, agent, position, failed and position == len(_PLAN))
        attributes = {
            "gen_ai.workflow.name": chain,
            "app.request.id": self.token(16),
            "app.trigger": "api",
            "app.region": self.rng.choice(["eu-west-1", "us-east-1"]),
            "app.plan": self.rng.choice(["free", "team", "enterprise"]),
            "app.attempt": 1,
        }
        self.emit("invoke_workflow", chain, own_id, b"", start, attributes, failed)

    def agent(self, parent_id, name, position, failed):
        own_id, start = self.rng.randbytes(8), self.now
        for call in _PLAN[name].split():
            self.model(own_id) if call == "model" else self.tool(own_id, call)
        attributes = {
            "gen_ai.agent.name": name,
            "gen_ai.agent.id": f"agent-{name}",
            "gen_ai.agent.description": f"Acts as the workflow's {name}",
            "gen_ai.agent.version": "1.0.0",
            "app.step.index": position,
            "app.attempt": 1,
        }
        self.emit("invoke_agent", name, own_id, parent_id, start, attributes, failed)

    def model(self, parent_id):
        attributes = {
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-4o-mini",
            "gen_ai.request.max_tokens": 1024,
            "gen_ai.response.id": f"chatcmpl-{self.token(12)}",
            "gen_ai.usage.input_tokens": self.rng.randrange(400, 1200),
            "gen_ai.usage.output_tokens": self.rng.randrange(50, 350),
        }
        self.call("chat", "gpt-4o-mini", parent_id, attributes, 1500)

    def tool(self, parent_id, name):
        attributes = {
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.description": f"Calls {name} on behalf of the request",
            "gen_ai.tool.call.id": f"call_{self.token(12)}",
            "gen_ai.tool.call.arguments": f'{{"id": {self.rng.randrange(10**6)}}}',
            "gen_ai.tool.call.result": f'{{"items": {self.rng.randrange(50)}}}',
        }
        self.call("execute_tool", name, parent_id, attributes, 300)

    def call(self, operation, name, parent_id, attributes, longest_ms):
        start = self.now
        self.now += self.rng.randrange(10 * _MILLISECOND, longest_ms * _MILLISECOND)
        self.emit(operation, name, self.rng.randbytes(8), parent_id, start, attributes, False)

    def emit(self, operation, name, own_id, parent_id, start, attributes, failed):
        error = {"error.type": "TimeoutError"} if failed else {}
        self.spans.add(
            trace_id=self.trace_id,
            span_id=own_id,
            parent_span_id=parent_id,
            name=f"{operation} {name}",
            start_time_unix_nano=start,
            end_time_unix_nano=self.now,
            status={"code": 2 if failed else 1},
            attributes=key_values(
                {"gen_ai.operation.name": operation, **self.common, **attributes, **error}
            ),
        )


def requests(
    runs, *, seed=0, per_request=25, chains=("bench",), over_seconds=3000, until_seconds_ago=60
):
    """Yield requests whose runs started at even intervals."""
    rng = random.Random(seed)
    earliest = time.time_ns() - (over_seconds + until_seconds_ago) * 10**9
    for first in range(0, runs, per_request):
        request = ExportTraceServiceRequest()
        group = request.resource_spans.add(
            resource={"attributes": key_values({"service.name": "bench"})}
        )
        spans = group.scope_spans.add(scope={"name": "bench"}).spans
        for number in range(first, min(first + per_request, runs)):
            start = earliest + number * over_seconds * 10**9 // runs
            _RunWriter(spans, rng, start).workflow(rng.choice(chains), number % 10 == 9)
        yield request.SerializeToString()


class Templates:
    """Endless requests at little cost to the sender: a few made once, with new trace ids."""

    def __init__(self, count, per_request):
        self._pieces = []
        for body in requests(count * per_request, per_request=per_request, over_seconds=60):
            spans = (
                ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans
            )
            self._pieces.append((body, {span.trace_id for span in spans}))

    def fresh(self, number):
        body, trace_ids = self._pieces[number % len(self._pieces)]
        for trace_id in trace_ids:
            body = body.replace(trace_id, random.randbytes(16))
        return body


def connect(url):
    address = urlsplit(url)
    return closing(http.client.HTTPConnection(address.hostname, address.port, timeout=600))


def post(connection, body, headers=None):
    headers = {"Content-Type": "application/x-protobuf", **(headers or {})}
    connection.request("POST", "/v1/traces", body, headers)
    response = connection.getresponse()
    response.read()
    return response.status


def send(url, bodies, connections=16, headers=None):
    """Post each body once over keep-alive connections, and count the answers by status."""
    remaining = iter(list(bodies))

    def work(_):
        with connect(url) as connection:
            return Counter(post(connection, body, headers) for body in remaining)

    with ThreadPoolExecutor(connections) as pool:
        return sum(pool.map(work, range(connections)), Counter())
