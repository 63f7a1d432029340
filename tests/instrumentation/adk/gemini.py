"""A loopback server that speaks the Gemini API, for ADK's real client."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from google.adk.models import Gemini

from tests.instrumentation.adk.scripted import MODEL


def chunk(*parts, reason=None, **counts):
    usage = {f"{name}TokenCount": count for name, count in counts.items()}
    candidate = {"content": {"role": "model", "parts": list(parts)}, "finishReason": reason}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": MODEL}


@contextmanager
def gemini(*script, vertex=False):
    """Each entry answers one request: a body, a list of chunks to stream, or an error status."""
    replies = iter(script)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            reply, status = next(replies), 200
            if isinstance(reply, int):
                reply, status = {"error": {"code": reply, "message": "no"}}, reply
            if isinstance(reply, list):
                body = "".join(f"data: {json.dumps(each)}\n\n" for each in reply)
            else:
                body = json.dumps(reply)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield Gemini(
                model=MODEL,
                base_url=f"http://127.0.0.1:{server.server_port}",
                client_kwargs={"api_key": "dummy", "enterprise": vertex},
            )
        finally:
            server.shutdown()
