"""Receivers on loopback. The PagerDuty and Slack ones enforce the limits that those publish."""

import json
import re
import socket
import threading
from datetime import datetime
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from standardwebhooks import Webhook, WebhookVerificationError

ROUTING_KEY = "R0" * 16


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Request(NamedTuple):
    path: str
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Inbox:
    """Takes everything, unless `answers` or `status` says otherwise, or `gate` is shut."""

    def __init__(self):
        self.tried, self.taken = [], []
        self.answers = []
        self.status = None
        self.gate = threading.Event()
        self.gate.set()
        inbox = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, headers, text = inbox._answer(Request(self.path, self.headers, body))
                self.send_response(status)
                for name, value in {"Content-Length": len(text), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(text.encode())

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    @property
    def bodies(self):
        return [request.json for request in self.taken]

    def story(self, *fields):
        fields = fields or ("kind", "severity", "status")
        return [tuple(body[field] for field in fields) for body in self.bodies]

    def close(self):
        self.gate.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request):
        self.tried.append(request)
        self.gate.wait(60)
        if self.answers:
            return self.answers.pop(0)
        if self.status:
            return self.status, {}, f"Cannot POST {request.path}"
        try:
            status, text = self._accept(request)
        except (AssertionError, KeyError, ValueError):
            return 400, {}, "invalid_payload"
        self.taken.append(request)
        return status, {}, text

    def _accept(self, request):
        return 200, ""


class PagerDutyInbox(Inbox):
    def __init__(self):
        super().__init__()
        self.routing_keys = {ROUTING_KEY}
        self.open = {}

    def _accept(self, request):
        event = request.json
        assert len(request.body) <= 512 * 1024
        assert event["routing_key"] in self.routing_keys
        assert 0 < len(event["dedup_key"]) <= 255
        assert event["event_action"] in ("trigger", "acknowledge", "resolve")
        if event["event_action"] == "trigger":
            payload = event["payload"]
            assert 0 < len(payload["summary"]) <= 1024
            assert payload["source"]
            assert payload["severity"] in ("critical", "error", "warning", "info")
            datetime.fromisoformat(payload["timestamp"])
            assert all(link["href"] for link in event.get("links", ()))
            self.open.setdefault(event["dedup_key"], payload)
        else:
            self.open.pop(event["dedup_key"], None)
        return 202, json.dumps({"status": "success", "dedup_key": event["dedup_key"]})


class VerifyingInbox(Inbox):
    """Checks each request with the Standard Webhooks library."""

    def _accept(self, request):
        try:
            Webhook(self.secret).verify(request.body, dict(request.headers))
        except WebhookVerificationError:
            raise ValueError from None
        return 200, ""


class SlackInbox(Inbox):
    def _accept(self, request):
        message = request.json
        assert request.headers["Content-Type"] == "application/json"
        assert 0 < len(message["text"]) <= 4000
        assert len(message["blocks"]) <= 50
        for block in message["blocks"]:
            assert block["type"] == "section"
            assert 0 < len(block["text"]["text"]) <= 3000
            assert not re.search("&(?!amp;|lt;|gt;)", block["text"]["text"])
        return 200, "ok"
