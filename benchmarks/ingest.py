"""Spans per server CPU-second, beside MLflow's server, and the disk that a span takes."""

import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import harmonic_mean

import httpx
import psutil

from benchmarks import workload
from benchmarks.measuring import cpu_seconds, scratch_server, wait_until_listed
from chainslo_storage.database import Database
from tests.support.waiting import wait_for

ROUNDS = 7
RUNS = 20_000
PEER_RUNS = 800
WARM_UP_RUNS = 50
PEER = "mlflow==3.18.2"
PEER_HEADERS = {"x-mlflow-experiment-id": "0"}
# Its own environment, since it pins libraries that chainslo needs in other versions.
PEER_ENVIRONMENT = Path(sys.prefix) / "peers" / "mlflow"


@contextmanager
def mlflow_server(folder):
    uv, mlflow = Path(sys.executable).with_name("uv"), PEER_ENVIRONMENT / "bin" / "mlflow"
    if not mlflow.exists():
        subprocess.run([uv, "venv", "-q", "-p", sys.executable, PEER_ENVIRONMENT], check=True)
        subprocess.run([uv, "pip", "install", "-q", "-p", PEER_ENVIRONMENT, PEER], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = psutil.Popen(
        [mlflow, "server", "--port", str(port), "--workers", "1"],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={
            **os.environ,
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "DO_NOT_TRACK": "true",
            # Its job workers would use CPU that has nothing to do with ingest.
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            # Otherwise it fetches its price list.
            "MLFLOW_MODEL_CATALOG_URI": "",
        },
    )
    url = f"http://127.0.0.1:{port}"

    def healthy():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health").is_success

    try:
        wait_for(healthy, "MLflow to start", 300)
        yield url, process.pid
    finally:
        for each in [*process.children(recursive=True), process]:
            each.kill()
        process.wait()


def flood(url, pid, runs, seed, headers=None, then=lambda: None):
    """Return spans per server CPU-second and per second, until `then` has returned."""
    bodies = list(workload.requests(runs, seed=seed))
    before, started = cpu_seconds(pid), time.monotonic()
    statuses = workload.send(url, bodies, headers=headers)
    then()
    used, took = cpu_seconds(pid) - before, time.monotonic() - started
    assert set(statuses) == {200}, statuses
    spans = runs * workload.SPANS_PER_RUN
    return spans / used, spans / took


def our_bytes_per_span(server):
    server.stop()
    with closing(Database.embedded(server.data_dir)) as database:
        return database.value(
            "SELECT sum(bytes_on_disk) / (SELECT count() FROM spans) FROM system.parts "
            "WHERE active AND database = currentDatabase()"
        )


def their_bytes_per_span(folder):
    file = Path(folder) / "mlflow.db"
    with closing(sqlite3.connect(file)) as database:
        [stored] = database.execute("SELECT count(*) FROM spans").fetchone()
    assert stored == (WARM_UP_RUNS + ROUNDS * PEER_RUNS) * workload.SPANS_PER_RUN
    return file.stat().st_size / stored


def main():
    with (
        scratch_server() as server,
        tempfile.TemporaryDirectory() as folder,
        mlflow_server(folder) as peer,
    ):
        own = server.start().url, server.process.pid
        flood(*own, WARM_UP_RUNS, 0, then=partial(wait_until_listed, server, WARM_UP_RUNS))
        flood(*peer, WARM_UP_RUNS, 0, PEER_HEADERS)
        # In turns, so that a machine whose speed drifts weighs on both alike.
        ours, theirs = [], []
        for turn in range(1, ROUNDS + 1):
            listed = partial(wait_until_listed, server, WARM_UP_RUNS + turn * RUNS)
            ours.append(flood(*own, RUNS, turn, then=listed))
            theirs.append(flood(*peer, PEER_RUNS, turn, PEER_HEADERS))
        sizes = our_bytes_per_span(server), their_bytes_per_span(folder)

    print("| Server | Spans per CPU-second | Spans per second | Bytes per span |")
    # Each turn sends as many spans, so this mean is all the spans over all the time.
    totals = [list(map(harmonic_mean, zip(*turns, strict=True))) for turns in (ours, theirs)]
    for name, total, size in zip(("chainslo", PEER), totals, sizes, strict=True):
        print(f"| {name} |", " | ".join(f"{figure:,.0f}" for figure in (*total, size)), "|")
    ratios = (f"{mine[0] / other[0]:.1f}" for mine, other in zip(ours, theirs, strict=True))
    print(f"Ratio per CPU-second: {totals[0][0] / totals[1][0]:.1f}; by turn:", *ratios)


if __name__ == "__main__":
    main()
