"""A model provider on loopback, for real clients."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 200,
    "total_tokens": 1200,
    "prompt_tokens_details": {"cached_tokens": 400},
    "completion_tokens_details": {"reasoning_tokens": 50},
}


@contextmanager
def provider(*replies, headers=None):
    """Serves `replies`, the last for ever: a body, events, a status, both, or a function."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.path = self.path
            server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            reply = replies[min(len(server.requests), len(replies)) - 1]
            status, kind, body = _encode(reply() if callable(reply) else reply)
            self.send_response(status)
            self.send_header("Content-Type", kind)
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda request, address: None  # clients that are killed
    server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def _encode(reply):
    if isinstance(reply, int):
        return reply, "application/json", b'{"error": {"message": "refused"}}'
    if isinstance(reply, bytes):
        return 200, "application/octet-stream", reply
    if isinstance(reply, tuple):
        return reply[0], "application/json", json.dumps(reply[1]).encode()
    if isinstance(reply, list):
        events = (
            (f"event: {each['type']}\n" if "type" in each else "") + f"data: {json.dumps(each)}\n\n"
            for each in reply
        )
        return 200, "text/event-stream", "".join(events).encode()
    return 200, "application/json", json.dumps(reply).encode()


def completion(content="done", finish="stop", usage=USAGE):
    message = {"role": "assistant", "content": content}
    if isinstance(content, list):
        calls = [{**call, "id": uuid4().hex} for call in content]
        message, finish = {"role": "assistant", "tool_calls": calls}, "tool_calls"
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {**_HEAD, "object": "chat.completion", "choices": [choice], "usage": usage}


def chunks(*texts):
    head = {**_HEAD, "object": "chat.completion.chunk"}
    deltas = [{"index": 0, "delta": {"content": text}} for text in texts]
    deltas.append({"index": 0, "delta": {}, "finish_reason": "stop"})
    last = {**head, "choices": [], "usage": USAGE}
    return [*({**head, "choices": [delta]} for delta in deltas), last]


_HEAD = {"id": "c1", "created": 1, "model": "gpt-4o-mini"}
