"""A marker goes wherever a user or a config can put private text, and then shows nowhere."""

import gzip
import hashlib
import json
import stat
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace
from zipfile import ZipFile

import pytest

from chainslo._tracker.content import digest
from tests.alerts.inboxes import Inbox
from tests.producers.traces import USAGE, Trace
from tests.support.pages import draw
from tests.support.server import Server
from tests.support.waiting import wait_for

MARKER = "Zq7xK9"
READ, INGEST, ADMIN = (f"{kind}-{MARKER}-0123456789" for kind in ("read", "ingest", "admin"))
CONFIG = """
evaluate_every: 1s
auth: {{read_token: {read}, ingest_token: {ingest}, admin_token: {admin}}}
heartbeat_url: "{broken}/{marker}"
chains: {{checkout: {{page_after_failures: 1, slo: {{completion: 95%}}}}}}
receivers:
  hook: {{type: webhook, url: "{hook}"}}
  sign: {{type: webhook, url: "{broken}/{marker}", secret: {marker}, headers: {{X-Key: {marker}}}}}
  slack: {{type: slack, url: "{broken}/services/{marker}"}}
  oncall: {{type: pagerduty, url: "{broken}/{marker}", routing_key: {marker:x<32}}}
  prometheus: {{type: alertmanager, url: "http://bot:{marker}@{host}"}}
  mail: {{type: apprise, url: "json://bot:{marker}@{host}/{marker}"}}
"""
AGENT = """
import logging, re, sys, chainslo
from langchain_core.language_models import FakeListChatModel

logging.basicConfig(level=logging.INFO)
url, token, spool, marker = sys.argv[1:]
email = f"{marker}@example.com"
chainslo.instrument(
    endpoint=url, token=token, spool_dir=spool, redact=lambda t: re.sub(r"\\S+@\\S+", "[email]", t)
)
verify_pin = chainslo.tool("verify_pin")(lambda pin: False)
for _ in range(2):
    with chainslo.chain("checkout", run_id=email, labels={"user": email, email: "1"}) as run:
        FakeListChatModel(responses=[marker]).invoke(marker, {"metadata": {"note": marker}})
        chainslo.record_model_call("gpt-4o", input=marker, output=marker, input_tokens=marker)
        with chainslo.tool("pay", arguments=marker, side_effect=True, idempotency_key=marker) as t:
            t.set_result(marker)
        for _ in range(4):
            verify_pin("4821")
        try:
            with chainslo.step(f"mail {email}"):
                raise ValueError(marker)
        except ValueError:
            run.fail(f"{email} is unknown")
chainslo.flush(2)
"""
FOREIGN = {
    **dict.fromkeys(("gen_ai.input.messages", "gen_ai.tool.call.arguments", "url.full"), MARKER),
    **dict.fromkeys(("input.value", "metadata", "user.email", "db.statement"), MARKER),
}
MALFORMED = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [{"flags": MARKER}]}]}]})
TABLES = "SELECT * FROM runs", "SELECT * FROM spans"


def other_producers_trace():
    trace = Trace()
    event = {"name": "exception", "attributes": [{"key": "exception.message"}]}
    event["attributes"][0]["value"] = {"string_value": MARKER}
    failure = {"status": {"code": 2, "message": MARKER}, "events": [event]}
    root = trace.workflow("foreign", attributes=FOREIGN, **failure)
    trace.chat(root, FOREIGN | USAGE)
    trace.tool("search", root, attributes=FOREIGN)
    trace.span(f"GET /orders?token={MARKER}", root, FOREIGN)
    return trace.encode()


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    spool = folder / "spool"

    def agent(url):
        command = [sys.executable, "-c", AGENT, url, INGEST, spool, MARKER]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    with closing(Inbox()) as hook, closing(Inbox()) as broken:
        broken.status = 503
        tokens = {"read": READ, "ingest": INGEST, "admin": ADMIN, "marker": MARKER}
        host = broken.url.removeprefix("http://")
        config = CONFIG.format(**tokens, hook=hook.url, broken=broken.url, host=host)
        (folder / "data").mkdir(mode=0o755)
        with closing(Server(folder, config, token=ADMIN)) as server:
            logs = agent(server.start().url) + agent(broken.url.replace("//", f"//bot:{MARKER}@"))
            for body, form in ((other_producers_trace(), "x-protobuf"), (MALFORMED, "json")):
                headers = {"Content-Type": f"application/{form}"}
                answer = server.http.post(f"{server.url}/v1/traces", content=body, headers=headers)
                logs += answer.text
            server.wait_for_runs("foreign")
            wait_for(lambda: hook.taken, "a page")
            wait_for(lambda: server.log().count("did not take") >= 5, "every receiver to fail")
            server.config_path.write_text(config.replace(ADMIN, f"{ADMIN}, {MARKER}-new"))
            wait_for(lambda: server.get("/api/v1/receivers")["config_error"], "the mistake to show")
            yield SimpleNamespace(server=server, hook=hook, spool=spool, logs=logs)


def assert_absent(texts):
    assert {place: text for place, text in texts.items() if MARKER in str(text)} == {}


def test_the_api_and_the_dashboard(planted):
    server = planted.server
    runs = [f"/runs/{run['run_id']}" for run in server.get("/api/v1/runs")["runs"]]
    routes = [
        path
        for path, methods in server.get("/api/v1/openapi.json")["paths"].items()
        if "get" in methods and "{" not in path and not path.endswith("backup")
    ]
    routes += [f"/api/v1{run}" for run in runs]
    shown = {path: server.http.get(server.url + path).text for path in routes}
    for path in routes:
        shown[f"{path}?"] = server.http.get(server.url + path, params={"chain": "checkout"}).text
    for page in ("/", "/chain?chain=checkout", "/runs", "/runaways", "/alerts", *runs):
        shown[f"page {page}"] = draw(server, page)
    for query in TABLES:
        shown[query] = server.http.post(f"{server.url}/api/v1/sql", json={"query": query}).json()

    assert (len(runs), len(routes) > 20) == (2, True)
    assert all("[email]" in str(shown[place]) for place in (*TABLES, "page /runs", "/api/v1/runs"))
    assert_absent(shown)


def test_logs_commands_and_alerts(planted):
    server = planted.server
    commands = [("validate",), ("alerts", "list"), ("alerts", "test"), ("report",), ("export",)]
    said = {}
    for command in commands:
        result = server.cli(*command, *(() if command == ("validate",) else ("--token", ADMIN)))
        said[command] = result.stdout + result.stderr
    said |= {"server": server.log(), "agent": planted.logs, "alerts": planted.hook.bodies}

    assert all(said.values())
    assert_absent(said)


def test_what_is_stored(planted):
    server, backup = planted.server, planted.server.folder / "backup.zip"
    assert server.cli("backup", backup, "--token", ADMIN).returncode == 0
    with ZipFile(backup) as tables:
        stored = {name: tables.read(name) for name in tables.namelist()}
    spooled = list(planted.spool.glob("*/*.gz"))
    stored |= {path: gzip.decompress(path.read_bytes()) for path in spooled}
    stored |= {path: path.read_bytes() for path in server.data_dir.iterdir() if path.is_file()}
    folders = [server.data_dir, *server.data_dir.iterdir(), *planted.spool.rglob("*")]

    assert b"[email]" in stored["spans.native"]
    assert spooled
    assert_absent(stored | {"names": folders})
    assert [path for path in (*folders, backup) if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_a_reader_cannot_test_a_guess_and_repeats_still_show(planted):
    server = planted.server
    [run] = server.runs("checkout")
    guess, key = digest("verify_pin", {"pin": "4821"}), bytes.fromhex(run["run_id"])
    halves = [
        hashlib.blake2b(each, key=key, digest_size=4).digest()
        for each in (guess, guess + digest(False))
    ]
    sent = b"".join(halves)
    detail = server.http.get(f"{server.url}/api/v1/runs/{run['run_id']}").text
    table = server.http.post(f"{server.url}/api/v1/sql", json={"query": TABLES[1]}).text
    backup = server.folder / "for-its-owner.zip"
    assert server.cli("backup", backup, "--token", ADMIN).returncode == 0

    with ZipFile(backup) as tables:
        assert sent[::-1] in tables.read("spans.native"), "the guess is what the agent sent"
    assert [half for half in halves if half.hex() in detail + table] == []
    assert (run["loop_block"], run["repeated_effects"]) == (["verify_pin"], ["pay"])
