"""A real server on each long-term release of ClickHouse does what one on the embedded engine does.

A release's tests share one server, and those that change its data come last.
"""

import json
from contextlib import closing
from datetime import timedelta
from uuid import uuid4

import pytest

from chainslo_server.options import ServerOptions
from chainslo_server.server import running
from chainslo_storage import database as connections
from chainslo_storage.clock import utc_now
from chainslo_storage.database import Database
from chainslo_storage.errors import StorageError
from chainslo_storage.retention import apply_retention
from tests.alerts.inboxes import Inbox
from tests.producers.traces import Trace
from tests.support.long_term import RELEASES, long_term_front
from tests.support.server import Server
from tests.support.spans import Run
from tests.support.waiting import wait_for

CONFIG = """
evaluate_every: 1s
prices: {gpt-4o-mini: {input: 1, output: 2}}
chains: {refund: {slo: {completion: 95%}}}
"""
EMBEDDED = {"CHAINSLO_CLICKHOUSE_URL": ""}
QUESTION = {"chain": "refund", "since": "20d", "min_completion": 0.5}
# These tell of the server itself, or of the moment at which it was asked.
NOT_COMPARED = {
    *("/healthz", "/readyz", "/metrics", "/api/v1/backup", "/api/v1/receivers", "/api/v1/audit"),
    *("/api/v1/alerts", "/api/v1/alerts/backtest", "/api/v1/slos/burn-down"),
}
SPANS = "SELECT * FROM spans ORDER BY run_id, span_id"


@pytest.fixture(scope="module")
def history():
    """Returns a function that gives a server the same runs each time."""

    def ago(**duration):
        return utc_now() - timedelta(**duration)

    looping = Run("refund", ago(days=2), run_id="looping", labels={"tenant": "名'\\"}, version="1")
    for _ in range(4):
        looping.tool("pay", step="ask", fingerprint=1, effect=1)
    runs = [
        Run("refund", ago(days=10), run_id="old").model(step="ask").step("ask").end(),
        looping.step("ask").end("waiting").resume(hours=1).model("unknown").end(),
    ]
    for number in range(40):
        run = Run("refund", ago(seconds=90 - number), version=str(number % 2)).model(step="ask")
        if number % 2:
            runs.append(run.step("ask").end())
        else:
            runs.append(run.step("ask", "failed").end("failed", stopped_at="ask", error="KeyError"))
    foreign = Trace()
    foreign.chat(foreign.agent("read", foreign.workflow("foreign")))

    def send(server):
        server.send([span for run in runs for span in run.spans])
        protobuf = {"Content-Type": "application/x-protobuf"}
        server.http.post(f"{server.url}/v1/traces", content=foreign.encode(), headers=protobuf)
        server.wait_for_runs("refund", 42, since="20d")
        server.wait_for_runs("foreign")
        server.http.headers["Authorization"] = f"Bearer {server.admin_token}"
        return server

    return send


@pytest.fixture(scope="module")
def embedded(start_server, history):
    return history(start_server(CONFIG, env=EMBEDDED))


@pytest.fixture(scope="module", params=RELEASES)
def site(request, tmp_path_factory, history):
    with (
        long_term_front(request.param, tmp_path_factory.mktemp("front")) as front,
        closing(Inbox()) as hook,
        closing(Database.remote(front.url())) as database,
    ):
        assert database.value("SELECT version()").startswith(f"{request.param}.")
        config = f"{CONFIG}receivers: {{hook: {{type: webhook, url: '{hook.url}'}}}}"
        env = {"CHAINSLO_CLICKHOUSE_URL": front.url()}
        with closing(Server(tmp_path_factory.mktemp("server"), config, env=env)) as server:
            server.front, server.hook, server.database = front, hook, database
            yield history(server.start())


def ask(server, route):
    path = route.replace("{run_id}", "looping")
    response = server.http.get(server.url + path, params=QUESTION)
    assert response.status_code == 200, f"{path}: {response.text}"
    return response.text


def sql(server, query):
    result = server.cli("sql", "--format", "json", query)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_every_route_answers_as_on_the_embedded_engine(site, embedded):
    paths = site.get("/api/v1/openapi.json")["paths"]
    routes = {route for route, methods in paths.items() if "get" in methods}
    assert routes > NOT_COMPARED
    wait_for(
        lambda: all('"burning"' in ask(server, "/api/v1/slos") for server in (site, embedded)),
        "both servers to open the incident",
    )

    answers = {route: ask(site, route) for route in routes}

    for route in routes - NOT_COMPARED:
        assert answers[route] == ask(embedded, route), route
    assert site.runs("foreign") == embedded.runs("foreign")


def test_a_failing_chain_pages_and_the_backtest_agrees(site):
    [page] = wait_for(
        lambda: [body for body in site.hook.bodies if body["kind"] == "completion"], site.log
    )

    assert (page["chain"], page["severity"]) == ("refund", "page")
    assert "20 of 40 runs" in ask(site, "/api/v1/alerts")
    assert " runs" in site.cli("alerts", "backtest", "--chain", "refund", "--since", "1h").stdout


@pytest.mark.parametrize(
    "address", ["/", "/chain?chain=refund", "/runs", "/runs/looping", "/runaways", "/alerts"]
)
def test_the_dashboard_draws(site, address):
    [draw] = [each for each in site.get("/_dash-dependencies") if "body." in each["output"]]
    outputs = [each.split(".") for each in draw["output"].strip(".").split("...")]
    visit = {"address": address, "origin": site.url, "narrow": False, "showing": None}
    call = {
        "output": draw["output"],
        "outputs": [{"id": part, "property": name} for part, name in outputs],
        "inputs": [{"id": "visit", "property": "data", "value": visit}],
    }

    drawn = site.http.post(f"{site.url}/_dash-update-component", json=call).text

    assert "refund" in drawn
    assert '"id":"problem"' not in drawn


def test_sql_answers_as_on_the_embedded_engine(site, embedded):
    for query, rows in ((SPANS, 134), ("SELECT * FROM runs ORDER BY run_id", 43)):
        answer = sql(site, query)
        assert len(answer) == rows
        assert answer == sql(embedded, query)


def test_a_backup_moves_from_the_embedded_engine_and_back(site, embedded, start_server):
    source, expected = embedded, ask(embedded, "/api/v1/runs/looping")
    for url in (site.front.url("moved"), ""):
        target = start_server(CONFIG, env={"CHAINSLO_CLICKHOUSE_URL": url})
        file = target.folder / "backup.zip"
        assert source.cli("backup", file).returncode == 0

        result = target.cli("restore", file)

        assert result.returncode == 0, result.stderr
        if source is not embedded:
            source.stop()
        source = target
    wait_for(lambda: ask(target, "/api/v1/runs/looping") == expected, "the same spans and prices")
    assert ask(target, "/api/v1/export") == ask(embedded, "/api/v1/export")
    target.stop()


def test_4000_ids_are_deleted_at_once(site):
    runs = [Run("doomed", run_id=str(uuid4())).end() for _ in range(5)]
    site.send([span for run in runs for span in run.spans])
    ids = [run["user_run_id"] for run in site.wait_for_runs("doomed", 5)]
    absent = [str(uuid4()) for _ in range(3998)]

    by_command = site.cli("delete", "--yes", *(f"--run={each}" for each in absent + ids[:2]))
    by_api = site.http.request(
        "DELETE", f"{site.url}/api/v1/runs", json={"run_id": absent + ids[2:4]}
    )

    assert by_command.stdout == "Deleted 2 runs.\n", by_command.stderr
    assert by_api.json() == {"runs": 2, "deleted": True}
    assert [run["user_run_id"] for run in site.runs("doomed")] == ids[4:]
    assert site.database.value("SELECT uniqExact(trace_id) FROM spans WHERE chain = 'doomed'") == 1


def test_retention_drops_old_spans_and_keeps_their_run(site, embedded):
    whole = embedded.get("/api/v1/runs/old")

    def expire():
        apply_retention(site.database, utc_now() + timedelta(hours=1), timedelta(5), timedelta(400))
        return site.get("/api/v1/runs/old")

    expired = wait_for(lambda: (found := expire())["spans_expired"] and found, "the spans to go")
    assert (expired["run"], expired["spans"]) == (whole["run"], [])


def test_a_release_that_is_too_old_is_refused_by_name(site, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(connections, "OLDEST_RELEASE", "26.10")
    version = site.database.value("SELECT version()")
    options = ServerOptions(tmp_path, clickhouse_url=site.front.url("refused"), port=0)
    refused = pytest.raises(StorageError, match=f"release {version}, .* needs 26.10 or later")

    with refused, running(options):
        pass

    assert "Waiting" not in caplog.text
    assert not site.database.value("EXISTS DATABASE refused")


def test_it_stops_cleanly_and_remembers_its_config(site):
    assert site.stop() == 0
    assert "ERROR" not in site.log()
    site.config_path.unlink()

    assert site.launch().process.wait(120) != 0
    assert str(site.config_path) in site.log()
