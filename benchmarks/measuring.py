"""A scratch server, and what a process uses."""

import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.server import Server


@contextmanager
def scratch_server(config=None):
    with (
        tempfile.TemporaryDirectory(prefix="chainslo-bench-") as folder,
        closing(Server(Path(folder), config)) as server,
    ):
        yield server


def cpu_seconds(pid):
    """User and system time of a process and its children, all threads included."""
    root, total = psutil.Process(pid), 0.0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def megabytes(pid):
    return psutil.Process(pid).memory_info().rss / 1e6


def finished_runs(server):
    chains = server.get("/api/v1/chains")["chains"]
    return sum(chain["runs"] - chain["outcomes"].get("running", 0) for chain in chains)


def wait_until_listed(server, runs):
    # Asking costs the server CPU too, so not too often.
    for _ in range(300):
        if finished_runs(server) >= runs:
            return
        time.sleep(2)
    raise TimeoutError(f"Only {finished_runs(server)} of {runs} runs are in the API.")
