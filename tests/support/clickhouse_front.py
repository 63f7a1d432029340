"""ClickHouse's HTTP interface in front of the embedded engine, for testing our side of it.

It has one user, and none of a server's sessions, quotas or replication. It needs only a chdb wheel,
and is whichever release of ClickHouse that wheel embeds. This prints the value to give
CHAINSLO_TEST_CLICKHOUSE_URL:

    python tests/support/clickhouse_front.py FOLDER [PORT]

After the statement `LAG 0.3`, that share of reads miss each table's latest insert, whatever
consistency they ask for.
"""

import random
import re
import subprocess
import sys
import threading
from base64 import b64encode
from contextlib import contextmanager, nullcontext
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
_WITHOUT_LATEST = """
SELECT mapFromArrays(groupArray(concat(database, '.', table)), groupArray(condition)) FROM (
    SELECT database, table, concat('_part != ''', argMax(name, max_block_number), '''') AS condition
    FROM system.parts WHERE database = currentDatabase() AND active AND level = 0
    GROUP BY ALL
) FORMAT TabSeparatedRaw
"""
# These steer the HTTP exchange, which the engine has no part in.
_HTTP_FIELDS = {
    *("client_protocol_version", "enable_http_compression", "http_headers_progress_interval_ms"),
    *("query_id", "send_progress_in_http_headers", "wait_end_of_query"),
}


class Front:
    """A front in a process of its own, which a test can stop and start again."""

    def __init__(self, folder, python=sys.executable):
        self._folder = folder
        self._python = python
        self.port = 0
        self.process = None

    def start(self):
        self.process = subprocess.Popen(
            [self._python, __file__, self._folder, str(self.port)],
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


class _Session:
    """A connection, which keeps its settings and parameters from one statement to the next."""

    def __init__(self, connection):
        self._connection = connection
        self._values = {}

    def query(self, statement):
        return self._connection.query(statement, "TabSeparated").bytes()

    def set(self, values):
        """Put these in force, in place of the last request's."""
        before, self._values = self._values, self._values | dict.fromkeys(values)
        for name in before.keys() - values.keys():
            # A parameter cannot be unset.
            self.query(f"SET {name} = " + ("''" if name.startswith("param_") else "DEFAULT"))
        # Settings go first, since `max_query_size` may make the room for a parameter.
        for name, value in sorted(values.items(), key=lambda each: each[0].startswith("param_")):
            if before.get(name) != value:
                quoted = value.replace("\\", "\\\\").replace("'", "\\'")
                self.query(f"SET {name} = '{quoted}'")
        self._values = values


class _Engine:
    def __init__(self, folder):
        import chdb

        self._connect = lambda: _Session(chdb.connect(str(folder)))
        self._idle = [self._connect()]
        self._lag, self._dice = 0.0, random.Random(1)
        # Before chdb 4, all of a process's connections are one session, so requests take turns.
        shared = int(chdb.engine_version.partition(".")[0]) < 26
        self._turn = threading.Lock() if shared else nullcontext()

    @contextmanager
    def _session(self):
        with self._turn:
            try:
                session = self._idle.pop()
            except IndexError:
                session = self._connect()
            try:
                yield session
            finally:
                self._idle.append(session)

    def run(self, fields, body, encoding):
        with self._session() as session:
            if encoding:
                with _file(body) as path:
                    source = f"file('{path}', RawBLOB, 'body String', '{encoding}')"
                    body = session.query(f"SELECT * FROM {source} FORMAT RawBLOB")
            statement = fields.pop("query").encode() + b"\n" + body if "query" in fields else body
            if statement.startswith(b"LAG "):
                self._lag = float(statement.split()[1])
                return b""
            session.query(f"USE `{fields.pop('database', 'default')}`")
            if b"SELECT" in statement[:2000] and self._dice.random() < self._lag:
                session.set({})
                fields["additional_table_filters"] = session.query(_WITHOUT_LATEST).decode().strip()
            session.set({name: fields[name] for name in fields.keys() - _HTTP_FIELDS})
            if not (insert := _INSERT.match(statement)):
                return session.query(statement)
            into, form = (part.decode() for part in insert.groups())
            with _file(statement[insert.end() :]) as path:
                return session.query(f"{into} FROM INFILE '{path}' FORMAT {form}")


@contextmanager
def _file(content):
    with NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        yield file.name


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
        return self.server.engine.run(fields, body, self.headers["Content-Encoding"])

    def _body(self):
        if self.headers["Transfer-Encoding"] == "chunked":
            return b"".join(iter(self._chunk, b""))
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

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
