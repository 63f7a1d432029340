"""CPU that instrumentation adds per node of a 10-node LangGraph graph that does nothing.

    python benchmarks/overhead.py [--rounds 30] [--runs 20] [--async | --client]

With --client, it is per call of the `openai` client, whose transport answers in the same process.

No instrumentation, chainslo and OpenInference each get a process. They take turns in short rounds,
so that a busy machine weighs on all alike. A round's time is the whole process's CPU time, its
export threads and a final flush included. Both send OTLP over HTTP to a receiver in this process,
which checks that every span came. Exits with 1 if chainslo adds over half as much as OpenInference,
or for a client call over 0.3.
"""

import argparse
import asyncio
import gzip
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, TypedDict

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

NODES = 10
TARGETS = {"sync": 0.5, "async": 0.5, "client": 0.3}
VARIANTS = ("none", "chainslo", "openinference")


class State(TypedDict):
    value: int


def instrument(variant: str, url: str, mode: str) -> Callable[[], object]:
    """Set the variant up as its own guide says to, and return its flush."""
    if variant == "chainslo":
        import chainslo

        chainslo.instrument(endpoint=url)
        return chainslo.flush
    if variant == "openinference":
        from openinference.instrumentation.langchain import LangChainInstrumentor
        from openinference.instrumentation.openai import OpenAIInstrumentor
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        provider = TracerProvider()
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
        instrumentor = OpenAIInstrumentor if mode == "client" else LangChainInstrumentor
        instrumentor().instrument(tracer_provider=provider)
        return provider.force_flush
    return lambda: None


def build_graph() -> Any:
    from langgraph.graph import START, StateGraph

    nodes = [(f"node_{number}", lambda state: {}) for number in range(NODES)]
    return StateGraph(State).add_sequence(nodes).add_edge(START, "node_0").compile(name="no-op")


def client_calls(variant: str) -> Callable[[], None]:
    """Return a run of as many calls as the graph has nodes."""
    import httpx
    import openai

    import chainslo

    reply = {"role": "assistant", "content": "The refund was sent this morning."}
    body = {
        "id": "c",
        "object": "chat.completion",
        "created": 1,
        "model": "gpt-4o-mini",
        "choices": [{"index": 0, "message": reply, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
    }
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json=body))
    client = openai.OpenAI(api_key="none", http_client=httpx.Client(transport=transport))
    messages = [
        {"role": "system", "content": "You answer questions about orders."},
        {"role": "user", "content": "Where is my refund?"},
    ]

    def run() -> None:
        for _ in range(NODES):
            client.chat.completions.create(model="gpt-4o-mini", messages=messages)

    return chainslo.chain("calls")(run) if variant == "chainslo" else run


def work(variant: str, url: str, runs: int, mode: str) -> None:
    """Run one round for each line of input, and print its CPU seconds."""
    flush, graph = instrument(variant, url, mode), build_graph()
    run = client_calls(variant) if mode == "client" else lambda: graph.invoke({"value": 0})

    async def run_async() -> None:
        for _ in range(runs):
            await graph.ainvoke({"value": 0})

    for _ in sys.stdin:
        began = time.process_time()
        if mode == "async":
            asyncio.run(run_async())
        else:
            for _ in range(runs):
                run()
        flush()
        print(time.process_time() - began, flush=True)


class Receiver(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    node_spans: Counter[str] = Counter()  # noqa: RUF012

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for scope in resource.scope_spans:
                count = sum(span.name.lower().startswith(("node_", "chat")) for span in scope.spans)
                self.node_spans[self.path.split("/")[1]] += count
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments: Any) -> None:
        pass


def measure(rounds: int, runs: int, mode: str, spool: str) -> dict[str, list[float]]:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    own = {k: v for k, v in os.environ.items() if not k.startswith(("CHAINSLO_", "OTEL_"))}
    quiet = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false", "NO_PROXY": "127.0.0.1"}
    workers = {
        variant: subprocess.Popen(
            [
                *(sys.executable, __file__, "--runs", str(runs), f"--{mode}"),
                *("--worker", variant, f"http://127.0.0.1:{server.server_port}/{variant}"),
            ],
            env={**own, **quiet, "CHAINSLO_SPOOL_DIR": spool},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for variant in VARIANTS
    }
    seconds: dict[str, list[float]] = {variant: [] for variant in VARIANTS}
    orders = itertools.cycle(itertools.permutations(VARIANTS))
    for order in itertools.islice(orders, rounds + 1):
        for variant in order:
            print(file=workers[variant].stdin, flush=True)
            seconds[variant].append(float(workers[variant].stdout.readline()))
    for worker in workers.values():
        worker.communicate()
    expected = dict.fromkeys(VARIANTS[1:], (rounds + 1) * runs * NODES)
    if Receiver.node_spans != expected:
        sys.exit(f"Expected {expected} node spans, but received {dict(Receiver.node_spans)}")
    return {variant: times[1:] for variant, times in seconds.items()}  # the first warms up


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--runs", type=int, default=20, help="runs of the graph in a round")
    for mode in TARGETS:
        parser.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode)
    parser.set_defaults(mode="sync")
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        work(*options.worker, options.runs, options.mode)
        return 0

    with tempfile.TemporaryDirectory() as spool:
        seconds = measure(options.rounds, options.runs, options.mode, spool)
    scale = 1e6 / (options.runs * NODES)
    print(f"alone           {statistics.median(seconds['none']) * scale:7.0f} µs of CPU each")
    added = {}
    for variant in VARIANTS[1:]:
        pairs = zip(seconds[variant], seconds["none"], strict=True)
        added[variant] = statistics.median(with_it - without for with_it, without in pairs)
        print(f"{variant:15} {added[variant] * scale:+7.0f} µs")
    ratio = added["chainslo"] / added["openinference"]
    print(f"ratio {ratio:.2f} (target: at most {TARGETS[options.mode]})")
    return int(ratio > TARGETS[options.mode])


if __name__ == "__main__":
    sys.exit(main())
