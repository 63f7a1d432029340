"""An OTLP receiver for what the server's API cannot show: the bytes, their order, and outages."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

import chainslo
from tests.support.waiting import wait_for


class Wire:
    def __init__(self, port=0):
        self.bodies = []
        """Accepted requests, decompressed."""
        self.requests = []
        """The path and headers of every request."""
        self.status = 200
        self.rejects = lambda span: None
        """Gives the cause for which a span is left out of a request that is otherwise taken."""
        self.answering = threading.Event()
        """Clear it to leave requests hanging."""
        self.answering.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _handler_for(self))
        self._server.handle_error = lambda request, address: None  # clients that are killed
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def received(self, kind=None):
        """Spans in order of arrival, each once, as dicts of their attributes."""
        spans = {
            (span["trace_id"], span["span_id"]): span
            for body in list(self.bodies)
            for span in decode(body)
        }
        return [span for span in spans.values() if kind in (None, span["chainslo.kind"])]

    def spans(self, kind=None):
        assert chainslo.flush(60)
        return self.received(kind)

    def wait_for(self, kind, count=1, **attributes):
        """Wait without flushing. `attributes` are those under `chainslo.`."""

        def matching():
            found = [
                span
                for span in self.received(kind)
                if all(span.get(f"chainslo.{name}") == want for name, want in attributes.items())
            ]
            return found if len(found) >= count else None

        return wait_for(matching, lambda: f"{count} {kind} spans among {self.received()[-5:]}")


def _handler_for(wire):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.headers["Content-Encoding"] == "gzip":
                body = gzip.decompress(body)
            wire.requests.append((self.path, self.headers))
            wire.answering.wait()
            status = wire.status(body) if callable(wire.status) else wire.status
            answer = b""
            if status == 200:
                body, answer = _sift(body, wire.rejects)
                wire.bodies.append(body)
            self.send_response(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *arguments):
            pass

    return Handler


def _sift(body, rejects):
    """What is kept of a request, and the answer to it."""
    causes = [rejects(span) for span in decode(body)]
    if not (rejected := list(filter(None, causes))):
        return body, b""
    request, verdicts = ExportTraceServiceRequest.FromString(body), iter(causes)
    for resource in request.resource_spans:
        for scope in resource.scope_spans:
            for span in [span for span in scope.spans if next(verdicts)]:
                scope.spans.remove(span)
    answer = ExportTraceServiceResponse()
    answer.partial_success.rejected_spans = len(rejected)
    answer.partial_success.error_message = f"{len(rejected)} rejected: {rejected[0]}"
    return request.SerializeToString(), answer.SerializeToString()


def decode(body):
    for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
        for scope in resource.scope_spans:
            for span in scope.spans:
                yield {
                    "name": span.name,
                    "trace_id": span.trace_id.hex(),
                    "span_id": span.span_id.hex(),
                    "parent_id": span.parent_span_id.hex(),
                    "start": span.start_time_unix_nano,
                    "end": span.end_time_unix_nano,
                    "is_error": span.status.code == span.status.STATUS_CODE_ERROR,
                    "links": [(link.trace_id.hex(), link.span_id.hex()) for link in span.links],
                    "scope": scope.scope.name,
                    "resource": _attributes(resource.resource),
                    **_attributes(span),
                }


def _attributes(holder):
    return {pair.key: _value(pair.value) for pair in holder.attributes}


def _value(value):
    if value.HasField("array_value"):
        return [_value(item) for item in value.array_value.values]
    return getattr(value, value.WhichOneof("value"))
