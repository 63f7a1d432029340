"""ClickHouse's HTTP interface in front of the embedded engine, for testing our side of it.

It has one user, and none of a server's sessions, quotas or replication. To run the suite on it:

    python -m tests.support.clickhouse_front FOLDER    # prints CHAINSLO_TEST_CLICKHOUSE_URL's value
"""

import re
import subprocess
import sys
from base64 import b64encode
from collections import defaultdict
from contextlib import contextmanager
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import parse_qsl, quote, urlsplit

USER, PASSWORD = "chainslo", "p@ss/word"

# A server's defaults for http_max_uri_size and http_max_field_value_size.
_MAX_URI_BYTES = 2**20
_MAX_FIELD_BYTES = 128 * 2**10
_INSERT = re.compile(rb"\s*(INSERT INTO [^\n]+?) FORMAT (\w+)\n")


class Front:
    """A front in a process of its own, which a test can stop and start again."""

    def __init__(self, folder):
        self._folder = folder
        self.port = 0
        self.process = None

    def start(self):
        self.process = subprocess.Popen(
            [sys.executable, __file__, self._folder, str(self.port)],
            stdout=subprocess.PIPE,
            text=True,
        )
        with self.process.stdout as output:
            self.port = urlsplit(output.readline().strip()).port
        assert self.port, "The front did not start."
        return self

    def url(self, database=""):
        return _url(self.port, database)

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()


def _url(port, database=""):
    return f"http://{USER}:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/{database}"


class _Engine:
    def __init__(self, folder):
        import chdb

        self._connect = lambda: chdb.connect(str(folder))
        self._idle = defaultdict(list)
        # The engine shuts down with its last connection.
        self._anchor = self._connect()

    @contextmanager
    def connection(self, database, settings):
        idle = self._idle[tuple(sorted(settings.items()))]
        try:
            connection = idle.pop()
        except IndexError:
            connection = self._connect()
            for name, value in settings.items():
                connection.query(f"SET {name} = {{value:String}}", params={"value": value})
        try:
            connection.query(f"USE `{database}`")
            yield connection
        finally:
            idle.append(connection)

    def run(self, fields, body):
        from clickhouse_connect.driver._backend.chdb_backend import CHDB_TRANSPORT_SETTINGS

        statement = fields.pop("query").encode() + b"\n" + body if "query" in fields else body
        parameters = {k[6:]: fields.pop(k) for k in list(fields) if k.startswith("param_")}
        settings = {k: v for k, v in fields.items() if k not in CHDB_TRANSPORT_SETTINGS}
        with self.connection(fields.get("database", "default"), settings) as connection:
            if not (insert := _INSERT.match(statement)):
                return connection.query(statement, "TabSeparated", params=parameters).bytes()
            with NamedTemporaryFile() as rows:
                rows.write(statement[insert.end() :])
                rows.flush()
                into, form = (part.decode() for part in insert.groups())
                connection.query(f"{into} FROM INFILE '{rows.name}' FORMAT {form}")
            return b""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_one_request(self):
        # The inherited one stops at a request line of 64 KiB.
        self.raw_requestline = self.rfile.readline()
        if not self.raw_requestline:
            self.close_connection = True
        elif self.parse_request():
            try:
                self._answer(200, self._run())
            except RuntimeError as error:
                code = re.search(r"Code: (\d+)", str(error))
                self._answer(500, str(error).encode(), code[1] if code else "1001")

    def _run(self):
        body = self._body()
        expected = b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] != f"Basic {expected}":
            raise RuntimeError("Code: 516. Authentication failed. (AUTHENTICATION_FAILED)")
        fields = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        if self.headers.get_content_type() == "multipart/form-data":
            head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
            for part in message_from_bytes(head + body).get_payload():
                name = part.get_param("name", header="Content-Disposition")
                fields[name] = part.get_payload(decode=True).decode()
            body = b""
        longest = max((len(value.encode()) for value in fields.values()), default=0)
        if len(self.path) > _MAX_URI_BYTES or longest > _MAX_FIELD_BYTES:
            raise RuntimeError("Code: 1000. HTML Form Exception: Field value too long.")
        return self.server.engine.run(fields, body)

    def _body(self):
        if self.headers["Transfer-Encoding"] == "chunked":
            body = b"".join(iter(self._chunk, b""))
        else:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return _decompressed(body, self.headers["Content-Encoding"])

    def _chunk(self):
        return self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]

    def _answer(self, status, body, code=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if code:
            self.send_header("X-ClickHouse-Exception-Code", code)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _decompressed(body, encoding):
    import lz4.frame

    assert encoding in (None, "lz4"), encoding
    if encoding is None:
        return body
    blocks = []
    while body:
        block, used = lz4.frame.decompress(body, return_bytes_read=True)
        blocks.append(block)
        body = body[used:]
    return b"".join(blocks)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *request):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(*request)


def _serve(folder, port="0"):
    engine = _Engine(Path(folder))
    server = _Server(("127.0.0.1", int(port)), _Handler)
    server.engine = engine
    print(_url(server.server_port), flush=True)
    server.serve_forever()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
