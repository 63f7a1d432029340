"""The report routes and commands, against a real server."""

import csv
import io
import json
import time
from datetime import timedelta
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from typer.testing import CliRunner

from chainslo_server.cli import check
from chainslo_server.cli.main import app
from chainslo_server.cli.report import ReportName
from chainslo_storage.clock import utc_now
from tests.analysis.history import batch
from tests.support.spans import Run
from tests.support.waiting import wait_for

CHAIN = '=o\'brien/"请求" [red]|<b>'
STEP = "st\x1b[2Jep"
CONFIG = """
timezone: Asia/Tokyo
prices:
  house-model: {input: 1000, output: 0}
"""


@pytest.fixture(scope="module")
def live(start_server):
    server = start_server(CONFIG)
    common = {"model": "house-model", "stopped_at": STEP, "labels": {"url": "http://a/b"}}
    runs = [
        *batch(CHAIN, 39, 1, version="1", at=utc_now() - timedelta(hours=2), **common),
        *batch(CHAIN, 20, 20, version="2", at=utc_now() - timedelta(hours=1), **common),
    ]
    looping = Run(CHAIN, run_id="order/7?x=ü", conversation_id="t", version="3").model("nameless")
    looping.approval("charge")
    for _ in range(4):
        looping.tool("charge", fingerprint=1, effect=1)
    runs[0].end(attributes={"chainslo.flaw": "last_model_error"}).feedback("grader", passed=True)
    server.send([span for run in (*runs, looping.end("waiting")) for span in run.spans])
    server.wait_for_runs(CHAIN, 81)
    server.wait_for_runs(CHAIN, where=lambda run: run["feedback"])
    return server


@pytest.fixture
def cli(live):
    def run(*arguments, **options):
        where = ["--url", live.url, "--data-dir", str(live.data_dir)]
        return CliRunner().invoke(app, [*arguments, *where], catch_exceptions=False, **options)

    return run


def test_chains_are_filtered_and_priced_as_the_config_says(live):
    filters = {"chain": CHAIN, "version": "2", "label": "url:http://a/b", "since": "3h"}
    (chain,) = live.get("/api/v1/chains", **filters)["chains"]
    assert (chain["chain"], chain["runs"], chain["completion_rate"]) == (CHAIN, 40, 0.5)
    assert chain["cost_usd"] == pytest.approx(sum(100 + n % 7 for n in range(40)) / 1000)
    assert live.get("/api/v1/runs", model_set="nameless")["total"] == 1
    assert live.get("/api/v1/chains", label=["url:http://a/b", "other:1"]) == {"chains": []}


def test_buckets_start_at_midnight_in_the_configured_zone(live):
    answer = live.get("/api/v1/completion", bucket="day")
    assert answer["timezone"] == "Asia/Tokyo"
    assert {bucket["start"][10:] for bucket in answer["buckets"]} == {"T00:00:00+09:00"}
    assert sum(bucket["runs"] for bucket in answer["buckets"]) == 81


def test_a_run_opens_by_an_id_of_any_characters(live):
    answer = live.get(f"/api/v1/runs/{quote('order/7?x=ü', safe='')}")
    assert (answer["run"]["runaway"], answer["run"]["stopped_at"]) == (True, None)
    assert (len(answer["attempts"]), len(answer["spans"])) == (1, 7)
    assert live.get(f"/api/v1/runs/{answer['run']['run_id']}") == answer


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/chains?since=lately", 400, "since must be"),
        ("/chains?since=1d&until=2d", 400, "must be before"),
        ("/chains?label=tenant", 400, "key:value"),
        ("/chains?label=a:1&label=a:2", 400, "two values"),
        ("/chains?enviroment=production", 400, "Did you mean environment"),
        ("/steps?env=production", 400, "Did you mean environment"),
        ("/completion?bucket=month", 422, "'hour', 'day' or 'week'"),
        ("/runs?outcome=broken", 400, "completed, failed"),
        ("/runs?runaway=perhaps", 422, "boolean"),
        ("/runs?cursor=%FF%00", 400, "cursor is not"),
        ("/runs?cursor=bmV3ZXN0IDEgeA", 400, "cursor is not"),
        ("/runs?limit=0", 400, "limit must be"),
        ("/runaways?limit=-1&chain=none", 400, "limit must be"),
        ("/runs/nothing", 404, "no run with the id"),
        ("/compare?by=colour", 400, "label:KEY"),
        ("/compare?baseline=0", 400, "no run has version"),
        ("/check?min_completion=0.9", 400, "needs a chain"),
        ("/check?chain=a&min_completion=nan", 422, "min_completion"),
        ("/export?format=xlsx", 422, "'csv', 'jsonl'"),
    ],
)
def test_a_bad_question_gets_its_cause(live, path, status, cause):
    response = live.http.get(f"{live.url}/api/v1{path}")
    assert (response.status_code, cause in response.text) == (status, True), response.text


@pytest.mark.parametrize(
    "query",
    ["chain=%00%5CN%27", "since=0001-01-01&until=9999-12-31", "since=2999-01-01", "until=99999d"],
)
@pytest.mark.parametrize("path", ["/chains", "/completion", "/steps", "/export", "/notices"])
def test_extreme_filters_are_answered(live, path, query):
    assert live.http.get(f"{live.url}/api/v1{path}?{query}").status_code == 200


@pytest.mark.parametrize("topic", ReportName)
def test_every_report_prints_in_every_format_and_names_stay_text(cli, topic):
    table, markdown, as_json, as_csv = (
        cli("report", topic, "--format", form).stdout
        for form in ("table", "markdown", "json", "csv")
    )
    rows = list(csv.DictReader(io.StringIO(as_csv)))
    assert len(rows) in [
        len(value) for value in json.loads(as_json).values() if type(value) is list
    ]
    assert rows
    assert "\x1b" not in table + markdown
    if "chain" in rows[0]:
        assert rows[0]["chain"] == f"'{CHAIN}"
        assert CHAIN in table
        assert r"\[red\]\|\<b\>" in markdown


def test_the_plain_report_says_what_to_fix_and_warns_of_unpriced_calls(cli):
    result = cli("report")
    assert "73.8%" in result.stdout
    assert r"Fix st\x1b[2Jep first: completion would be 100.0% (+26.2 points)." in result.stdout
    assert "≥$" in result.stdout
    assert "nameless" in result.stderr
    assert "Nothing to report" in cli("report", "--chain", "none").stdout


def test_cost_can_be_split_one_way(cli):
    split = cli("report", "cost", "--by", "model", "--format", "csv").stdout
    assert [row["model"] for row in csv.DictReader(io.StringIO(split))] == [
        "house-model",
        "nameless",
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("report --since lately", "since must be"),
        ("report --bucket day", "chainslo report completion"),
        ("report cost --by colour", "chain, step, model"),
        ("check --chain a", "has no objective"),
        ("check --chain a --min-completion 95", "such as 95%"),
        ("export --output /nowhere/runs.csv", "Cannot write"),
        ("sql chain", "Unknown expression identifier"),
    ],
)
def test_a_bad_command_exits_with_2_and_its_cause(cli, arguments, cause):
    result = cli(*arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        ("--version 1 --min-completion 95%", 0, "PASSED"),
        ("--version 2 --min-completion 0.95", 1, "20 of 40 runs completed (50.00%), under 95%"),
        ("--version 2 --not-worse-than 1", 1, "worse, mostly at"),
        ("--version 1 --not-worse-than 2 --format json", 0, '"result": "passed"'),
        ("--version 3 --min-completion 0% --wait 1", 3, "NOT ENOUGH RUNS"),
    ],
)
def test_a_check_answers_by_its_exit_code(cli, arguments, code, said):
    result = cli("check", "--chain", CHAIN, *arguments.split())
    assert (result.exit_code, said in result.stdout) == (code, True), result.stdout


def test_an_export_goes_to_a_file_or_standard_output(live, cli, tmp_path):
    assert cli("export", "--output", str(tmp_path / "runs.jsonl")).exit_code == 0
    (file,) = tmp_path.iterdir()
    assert [json.loads(line) for line in file.read_text().splitlines()] == live.runs(CHAIN)[::-1]
    assert len(list(csv.DictReader(io.StringIO(cli("export", "--outcome", "bad").stdout)))) == 21


def test_sql_needs_the_admin_token(live, cli):
    query = "SELECT chain, count() AS runs FROM runs GROUP BY chain"
    assert live.http.post(f"{live.url}/api/v1/sql", json={"query": query}).status_code in (401, 403)
    assert cli("sql", query, "--token", "wrong").exit_code == 2
    answer = cli("sql", "-", "--format", "json", "--since", "1d", input=query)
    assert json.loads(answer.stdout) == [{"chain": CHAIN, "runs": 81}]
    assert cli("sql", query, "--format", "csv").stdout.splitlines()[1].startswith("\"'=")
    assert CHAIN in cli("sql", query).stdout


def test_a_check_counts_the_runs_sent_just_before_it(live, cli):
    old = utc_now() - timedelta(days=30)
    live.send([span for run in batch("fresh", 0, 2, at=old) for span in run.spans])
    assert (
        cli("check", "--chain", "fresh", "--since", "40d", "--min-completion", "1%").exit_code == 1
    )


@pytest.mark.parametrize(("ending", "code"), [("completed", 0), ("failed", 1)])
def test_a_check_waits_for_the_open_runs_that_decide_it(live, cli, monkeypatch, ending, code):
    chain = f"later {ending}"
    runs = [Run(chain).end(), *(Run(chain).heartbeat() for _ in range(19))]
    live.send([span for run in runs for span in run.take()])
    wait_for(lambda: len(live.runs(chain)) == 20, "the runs")
    answer = live.get("/api/v1/check", chain=chain, min_completion=0.95)
    assert (answer["result"], answer["pending"]) == ("not_enough_runs", True)

    def end_the_runs(seconds):
        if spans := [span for run in runs[1:] for span in run.end(ending).take()]:
            live.send(spans)
        runs.clear()
        time.sleep(seconds)

    monkeypatch.setattr(
        check, "time", SimpleNamespace(monotonic=time.monotonic, sleep=end_the_runs)
    )
    assert cli("check", "--chain", chain, "--min-completion", "95%").exit_code == code
