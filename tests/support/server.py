"""A real `chainslo serve` process."""

import os
import re
import socket
import subprocess
import sys
from urllib.parse import urlsplit
from uuid import uuid4

import httpx

from tests.support.spans import encode
from tests.support.waiting import wait_for

COMMAND = [sys.executable, "-m", "chainslo_server"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    def __init__(self, folder, config=None, arguments=(), env=None, token=None, command=COMMAND):
        self.folder = folder
        self.data_dir = folder / "data"
        self.config_path = folder / "chainslo.yaml"
        if config is not None:
            self.config_path.write_text(config, encoding="utf-8")
        self.url = None
        self.process = None
        self.http = httpx.Client(
            timeout=60, headers={"Authorization": f"Bearer {token}"} if token else None
        )
        self._command = command
        self._arguments = list(arguments)
        self._env = {**os.environ, **(env or {})}
        if remote := os.environ.get("CHAINSLO_TEST_CLICKHOUSE_URL"):
            own = urlsplit(remote)._replace(path=f"/test_{uuid4().hex}")
            self._env.setdefault("CHAINSLO_CLICKHOUSE_URL", own.geturl())
        self._log = folder / "server.log"

    def start(self):
        """Start, or start again on the same port and data."""
        return self.launch().wait_until_serving()

    def launch(self):
        port = urlsplit(self.url).port if self.url else 0
        options = ["--data-dir", self.data_dir, "--port", str(port), "--grpc-port", "0"]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*self._command, "serve", *options, *self._arguments],
                cwd=self.folder,
                env=self._env,
                stdout=log,
                stderr=log,
            )
        return self

    def wait_until_serving(self):
        def address():
            assert self.process.poll() is None, f"The server exited:\n{self.log()}"
            return re.search(r"serving at (\S+)\s", self.log())

        self.url = wait_for(address, lambda: f"the server to start:\n{self.log()}", 120)[1]
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        if self.process:
            self.kill()
        self.http.close()

    def log(self):
        return self._log.read_text()

    @property
    def admin_token(self):
        return (self.data_dir / "admin-token").read_text().strip()

    def get(self, path, **params):
        response = self.http.get(self.url + path, params=params)
        assert response.is_success, f"{response.status_code}: {response.text}"
        return response.json()

    def post(self, spans, **headers):
        """Post spans made by `tests.support.spans`, and return the response."""
        return self.http.post(
            f"{self.url}/v1/traces",
            content=encode(spans),
            headers={"Content-Type": "application/x-protobuf", **headers},
        )

    def send(self, spans):
        response = self.post(spans)
        assert (response.status_code, response.content) == (200, b""), response.content

    def runs(self, chain, **params):
        """Return all of a chain's runs, newest first."""
        found, cursor = [], {}
        while True:
            page = self.get("/api/v1/runs", chain=chain, limit=200, **params, **cursor)
            found += page["runs"]
            if not page["next"]:
                return found
            cursor = {"cursor": page["next"]}

    def wait_for_runs(self, chain, count=1, where=None, timeout=60, **params):
        """Wait until `count` runs meet `where` (default: are not running), and return all runs."""
        where = where or (lambda run: run["outcome"] != "running")
        seen = []

        def enough():
            seen[:] = self.runs(chain, **params)
            return sum(map(bool, map(where, seen))) >= count

        wait_for(enough, lambda: f"{count} runs of {chain}: {seen[:3]}\n{self.log()}", timeout)
        return seen

    def cli(self, *arguments):
        """Run a `chainslo` command against this server."""
        env = {**self._env, "CHAINSLO_URL": self.url, "CHAINSLO_DATA_DIR": str(self.data_dir)}
        return subprocess.run(
            [*self._command, *arguments], cwd=self.folder, env=env, capture_output=True, text=True
        )
