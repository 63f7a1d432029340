"""A data folder, a backup and a spool that the last release wrote open whole.

The release's source comes from this repository's history, and runs as a real server and agent.
"""

import os
import subprocess
import sys
import tarfile
from contextlib import closing
from datetime import timedelta
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace

import pytest

from chainslo_storage.clock import utc_now
from tests.producers.traces import Trace
from tests.support.server import Server
from tests.support.spans import Run
from tests.support.waiting import wait_for

RELEASE = "cb962cd"
PACKAGES = ("alerts", "analysis", "collector", "dashboard", "instrumentation", "server", "storage")
CONFIG = """
evaluate_every: 1s
retention: {spans: 60d}
prices: {gpt-4o-mini: {input: 1, output: 2}}
chains: {refund: {required_tools: [pay], page_after_failures: 1}}
"""
EXPIRE = """
import sys
from datetime import timedelta
from pathlib import Path
from chainslo_storage.clock import utc_now
from chainslo_storage.database import Database
from chainslo_storage.retention import apply_retention
database = Database.embedded(Path(sys.argv[1]))
apply_retention(database, utc_now() + timedelta(hours=1), timedelta(60), timedelta(400))
database.close()
"""
AGENT = """
import sys, chainslo
chainslo.instrument(endpoint=sys.argv[1], spool_dir=sys.argv[2])
with chainslo.chain("spooled", run_id="order-2") as run:
    chainslo.record_model_call("gpt-4o-mini", input_tokens=100, output_tokens=20)
    if sys.argv[3] == "pause":
        run.pause("approval")
chainslo.flush(30 if sys.argv[3] == "resume" else 1)
"""
SPANS = "SELECT * EXCEPT fingerprint FROM spans ORDER BY run_id, span_id"
RUNS = "SELECT * FROM runs ORDER BY run_id"


def history():
    def ago(days):
        return utc_now() - timedelta(days=days)

    looping = Run("refund", ago(2), labels={"tenant": "名"}).model(step="ask")
    for _ in range(4):
        looping.tool("pay", step="ask", fingerprint=1, effect=1)
    runs = [
        Run("refund", ago(90), run_id="expired").model(step="ask").step("ask").end(),
        Run("refund", ago(45)).model().tool("pay").end(),
        looping.step("ask").end(),
        Run("refund").model("unknown").end("failed", stopped_at="ask", error="KeyError"),
    ]
    return [span for run in runs for span in run.spans]


def admin(server, path, **body):
    headers = {"Authorization": f"Bearer {server.admin_token}"}
    response = server.http.post(f"{server.url}/api/v1{path}", json=body, headers=headers)
    assert response.is_success, response.text
    return response.json()


def contents(server):
    runs = server.get("/api/v1/runs", since="200d")["runs"]
    details = [server.get(f"/api/v1/runs/{run['run_id']}") for run in runs]
    for span in (span for detail in details for span in detail["spans"]):
        del span["fingerprint"]  # A reader now sees serial numbers.
    alerts = server.get("/api/v1/alerts", since="1d")["alerts"]
    return {
        "runs": details,
        # By position, as `SELECT *` gives them.
        **{
            query: [dict(enumerate(row)) for row in admin(server, "/sql", query=query)["rows"]]
            for query in (SPANS, RUNS)
        },
        "alerts": {alert["id"]: alert["summary"] for alert in alerts},
        "silences": [each["id"] for each in server.get("/api/v1/silences")["silences"]],
    }


def differences(found, expected, at=""):
    """Later releases may add fields."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            yield from differences(found.get(key, "missing"), value, f"{at}/{key}")
    elif isinstance(expected, list) and len(found) == len(expected):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            yield from differences(*pair, f"{at}/{index}")
    elif found != expected:
        yield f"{at} is {found}, not {expected}"


def assert_whole(server, expected):
    def changes():
        return list(differences(contents(server), expected))

    wait_for(lambda: not changes(), changes)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    source, folder = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("released")
    archive = subprocess.run(
        ["git", "archive", RELEASE, *PACKAGES], cwd=Path(__file__).parents[2], capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"This needs a clone whose history holds {RELEASE}.")
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(source, filter="data")
    env = {"PYTHONPATH": os.pathsep.join(str(source / package) for package in PACKAGES)}
    embedded = {"CHAINSLO_CLICKHOUSE_URL": ""}

    def python(*arguments):
        subprocess.run([sys.executable, "-c", *arguments], env=os.environ | env, check=True)

    python(f"import chainslo; assert chainslo.__file__.startswith({str(source)!r})")
    paused, foreign = Run("approval").model().end("waiting"), Trace()
    foreign.chat(foreign.agent("read", foreign.workflow("foreign")))
    with closing(Server(folder, CONFIG, env=env | embedded)) as old:
        old.start().send(history() + paused.take())
        protobuf = {"Content-Type": "application/x-protobuf"}
        old.http.post(f"{old.url}/v1/traces", content=foreign.encode(), headers=protobuf)
        old.wait_for_runs("foreign")
        wait_for(lambda: len(old.get("/api/v1/alerts", status="firing")["alerts"]), "a page")
        admin(old, "/silences", chain="refund", duration="1d", reason="known")
        old.stop()
        python(EXPIRE, old.data_dir)
        python(AGENT, old.url, folder / "spool", "pause")
        expected = contents(old.start())
        assert old.cli("backup", folder / "backup.zip").returncode == 0
        old.stop()

    assert [(d["run"]["outcome"], d["spans_expired"]) for d in expected["runs"]][-2:] == [
        ("completed", False),
        ("incomplete", True),
    ]
    assert (len(expected["runs"]), len(expected[SPANS]), len(expected["silences"])) == (6, 17, 1)
    with closing(Server(folder, env=embedded)) as new:
        new.url = old.url
        yield SimpleNamespace(server=new.start(), expected=expected, paused=paused, folder=folder)


def test_the_data_folder(released):
    assert_whole(released.server, released.expected)


def test_the_backup(released, start_server):
    target = start_server(CONFIG)

    result = target.cli("restore", released.folder / "backup.zip")

    assert result.returncode == 0, result.stderr
    assert_whole(target, released.expected)


def test_a_run_that_paused_before_the_upgrade_ends_after_it(released):
    released.server.send(released.paused.resume(seconds=1).model().end().take())

    [run] = released.server.wait_for_runs("approval", where=lambda run: run["attempts"] == 2)

    assert (run["outcome"], run["model_calls"]) == ("completed", 2)


def test_the_spool(released):
    server, spool = released.server, released.folder / "spool"
    assert list(spool.glob("*/*.gz"))

    subprocess.run([sys.executable, "-c", AGENT, server.url, spool, "resume"], check=True)

    [run] = server.wait_for_runs("spooled", where=lambda run: run["attempts"] == 2)
    assert (run["outcome"], run["model_calls"]) == ("completed", 2)
