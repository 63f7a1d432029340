"""A collector in this process, on a real port, and requests to send it."""

import json
import socket
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPResponse
from types import SimpleNamespace

import httpx
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from chainslo._judging.vocabulary import Attribute
from chainslo_collector.committer import Committer
from chainslo_collector.http import OtlpApp
from chainslo_collector.intake import Intake
from chainslo_collector.wire import PROTOBUF
from chainslo_server.listening import listen, serving_http
from tests.support.pipeline import FakeClock


class Valve:
    """Stands before a database, and holds back or fails the span inserts that a test picks."""

    def __init__(self, database):
        self._database = database
        self.opened = threading.Event()
        self.opened.set()
        self.holding = threading.Event()
        self.holds = lambda block: True
        self.fails = lambda block: False

    def __getattr__(self, name):
        return getattr(self._database, name)

    def insert_native(self, table, columns, block):
        if self.holds(block) and not self.opened.is_set():
            self.holding.set()
            self.opened.wait()
        if self.fails(block):
            raise ValueError("storage will not take this")
        self._database.insert_native(table, columns, block)


class Collector:
    def __init__(self, port, http, **parts):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.http = http
        vars(self).update(parts)

    def post(self, body, media_type=PROTOBUF, path="/v1/traces", **headers):
        return self.http.post(
            self.url + path,
            content=json.dumps(body) if isinstance(body, dict) else body,
            headers={
                "Content-Type": media_type,
                **{name.replace("_", "-"): value for name, value in headers.items()},
            },
        )


@contextmanager
def collector_on(database):
    valve, clock = Valve(database), FakeClock()
    settings = SimpleNamespace(store_content=False, chains=set())
    with (
        closing(Committer(valve, clock)) as committer,
        closing(Intake(committer, lambda: settings, clock)) as intake,
        listen("127.0.0.1", 0) as listener,
        serving_http(OtlpApp(intake), listener, None),
        httpx.Client(timeout=120, verify=False) as http,
    ):
        parts = {"valve": valve, "clock": clock, "settings": settings, "intake": intake}
        try:
            yield Collector(listener.getsockname()[1], http, **parts)
        finally:
            valve.opened.set()


def begin_post(port, length, first_bytes=b"", headers=""):
    """Return a connection on which a request's body is still to be finished."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    head = (
        f"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: {PROTOBUF}\r\n"
        f"Content-Length: {length}\r\n{headers}\r\n"
    )
    connection.sendall(head.encode() + first_bytes)
    return connection


def response_on(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response


def cause(response):
    if response.headers["Content-Type"] == PROTOBUF:
        return Status.FromString(response.content).message
    return response.json()["message"]


def partial_success(response):
    assert response.status_code == 200, response.content
    return ExportTraceServiceResponse.FromString(response.content).partial_success


def stored(database, columns="name"):
    rows = database.rows(f"SELECT {columns} FROM spans FINAL ORDER BY started_at, kind")
    return [tuple(row.values()) for row in rows]


def json_span(**fields):
    attributes = {
        Attribute.KIND: {"stringValue": "model"},
        Attribute.INPUT_TOKENS: {"intValue": "7"},
    }
    return {
        "traceId": "5B8EFFF798038103D269B633813FC60C",
        "spanId": "eee19b7ec3c1b174",
        "parentSpanId": "",
        "name": "chat",
        "kind": 3,
        "startTimeUnixNano": str(time.time_ns()),
        "endTimeUnixNano": time.time_ns(),
        "attributes": [{"key": key, "value": value} for key, value in attributes.items()],
        "fieldFromTheFuture": {"a": 1},
        **fields,
    }


def json_request(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def places(document):
    """Yield the parent and the key of every value in a JSON document."""
    for key in list(document) if isinstance(document, dict) else range(len(document)):
        yield document, key
        if isinstance(document[key], dict | list):
            yield from places(document[key])


async def anybody(authorization, address):
    return ""
