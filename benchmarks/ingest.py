"""Spans per server CPU-second, beside MLflow's server, and the disk that a span takes."""

import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from benchmarks import workload
from benchmarks.measuring import cpu_seconds, scratch_server, wait_until_listed
from chainslo_storage.database import Database
from tests.support.waiting import wait_for

RUNS = 50_000
PEER_RUNS = 2_000
WARM_UP_RUNS = 50
PEER = "mlflow==3.18.2"
# Its own environment, since it pins libraries that chainslo needs in other versions.
PEER_ENVIRONMENT = Path(sys.prefix) / "peers" / "mlflow"


def measure_chainslo():
    with scratch_server() as server:
        server.start()
        workload.send(server.url, workload.requests(WARM_UP_RUNS, seed=1))
        wait_until_listed(server, WARM_UP_RUNS)
        bodies = list(workload.requests(RUNS))

        before, started = cpu_seconds(server.process.pid), time.monotonic()
        statuses = workload.send(server.url, bodies)
        wait_until_listed(server, WARM_UP_RUNS + RUNS)
        used, took = cpu_seconds(server.process.pid) - before, time.monotonic() - started

        assert set(statuses) == {200}, statuses
        server.stop()
        with closing(Database.embedded(server.data_dir)) as database:
            stored = database.value(
                "SELECT sum(bytes_on_disk) FROM system.parts "
                "WHERE active AND database = currentDatabase()"
            )
    spans = RUNS * workload.SPANS_PER_RUN
    return spans / used, spans / took, stored / spans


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


def measure_mlflow():
    headers = {"x-mlflow-experiment-id": "0"}
    with tempfile.TemporaryDirectory() as folder, mlflow_server(folder) as (url, pid):
        workload.send(url, workload.requests(WARM_UP_RUNS, seed=1), 1, headers)
        bodies = list(workload.requests(PEER_RUNS))

        before, started = cpu_seconds(pid), time.monotonic()
        statuses = workload.send(url, bodies, headers=headers)
        used, took = cpu_seconds(pid) - before, time.monotonic() - started

        assert set(statuses) == {200}, statuses
        file = Path(folder) / "mlflow.db"
        with closing(sqlite3.connect(file)) as database:
            [stored] = database.execute("SELECT count(*) FROM spans").fetchone()
        assert stored == (WARM_UP_RUNS + PEER_RUNS) * workload.SPANS_PER_RUN
        spans = PEER_RUNS * workload.SPANS_PER_RUN
        return spans / used, spans / took, file.stat().st_size / stored


def main():
    ours, theirs = measure_chainslo(), measure_mlflow()
    print(
        "| Server | Spans per CPU-second | Spans per second | Bytes per span |\n|---|---|---|---|"
    )
    for name, figures in (("chainslo", ours), (PEER, theirs)):
        print(f"| {name} |", " | ".join(f"{figure:,.0f}" for figure in figures), "|")
    print(f"Ratio per CPU-second: {ours[0] / theirs[0]:.1f}")


if __name__ == "__main__":
    main()
