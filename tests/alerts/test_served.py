"""A real server, through its API and its commands."""

import json
import re
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from chainslo_server.cli.main import app
from tests.alerts.inboxes import ROUTING_KEY, Inbox, PagerDutyInbox
from tests.support.spans import Run
from tests.support.waiting import wait_for

CONFIG = """
evaluate_every: 500ms
defaults: {{slo: {{completion: 95%}}, severities: {{budget_spent: off}}}}
chains:
  unwatched: {{slo: null}}
  reloaded: {{slo: {{completion: {target}}}}}
receivers:
  hook: {{type: webhook, url: "{hook.url}/s3cret", secret: s3cret}}
  oncall: {{type: pagerduty, url: "{pagerduty.url}", routing_key: "${{PD_KEY}}"}}
"""


@pytest.fixture(scope="module")
def served(start_server):
    with closing(Inbox()) as hook, closing(PagerDutyInbox()) as pagerduty:
        config = CONFIG.format(hook=hook, pagerduty=pagerduty, target="90%")
        server = start_server(config, env={"PD_KEY": ROUTING_KEY})
        server.hook, server.pagerduty = hook, pagerduty
        yield server


def command(server, *arguments):
    place = ["--url", server.url, "--data-dir", str(server.data_dir)]
    return CliRunner().invoke(app, ["alerts", *arguments, *place])


def break_chain(server, chain):
    runs = [Run(chain).end("failed" if n % 4 == 0 else "completed") for n in range(200)]
    server.send([span for run in runs for span in run.spans])
    return wait_for(lambda: server.get("/api/v1/alerts", chain=chain)["alerts"], "an incident")[0]


def heard(server, chain):
    return [body["status"] for body in server.hook.bodies if body["chain"] == chain]


def test_a_page_that_was_owed_when_the_server_was_killed_arrives_after_a_restart(served):
    served.hook.status = 503
    alert = break_chain(served, "killed")
    wait_for(lambda: "has not reached hook: HTTP 503" in command(served, "list").output, "a try")
    shown = [
        served.http.get(f"{served.url}{path}").text
        for path in ("/api/v1/alerts", "/api/v1/receivers", "/metrics")
    ]
    assert not re.search(f"s3cret|{ROUTING_KEY}", "".join(shown) + served.log())

    served.kill()
    served.hook.status = None
    served.start()
    wait_for(lambda: heard(served, "killed"), "the page")
    [listed] = served.get("/api/v1/alerts", chain="killed")["alerts"]
    [page] = [body for body in served.hook.bodies if body["chain"] == "killed"]
    assert page == {field: listed[field] for field in page}
    assert (page["id"], page["kind"], page["severity"]) == (alert["id"], "completion", "page")

    [slo] = served.get("/api/v1/slos", chain="killed")["slos"]
    assert (slo["attained"], slo["budget_remaining"], slo["burn_rate"]) == (0.75, -4, 5)
    [burn_down] = served.get("/api/v1/slos/burn-down", chain="killed")["burn_downs"]
    assert burn_down["points"][-1]["budget_remaining"] == -4
    families = text_string_to_metric_families(served.http.get(f"{served.url}/metrics").text)
    gauges = {
        (sample.name, sample.labels.get("outcome")): sample.value
        for family in families
        for sample in family.samples
        if sample.labels.get("chain") == "killed"
    }
    assert gauges["chainslo_runs", "failed"] == 50
    assert gauges["chainslo_slo_budget_remaining", None] == -4
    assert gauges["chainslo_alerts_firing", None] == 1

    assert (
        "50 of 200 runs" in command(served, "backtest", "--chain", "killed", "--since", "1h").output
    )
    lenient = command(
        served, "backtest", "--chain", "killed", "--since", "1h", "--completion", "70%"
    )
    assert lenient.output.startswith("Nothing would have fired")
    idle = command(served, "backtest", "--chain", "reloaded").output
    assert idle.startswith("Pages: 0")
    assert idle.endswith("No run in this period has the chain reloaded.\n")

    assert command(served, "resolve", alert["id"]).exit_code == 0
    wait_for(lambda: heard(served, "killed")[-1] == "resolved", "the resolve")
    wait_for(lambda: f"chainslo-{alert['id']}" not in served.pagerduty.open, "PagerDuty's resolve")


def test_a_silence_holds_a_page_until_it_is_ended(served):
    made = command(served, "silence", "--chain", "quiet", "--for", "2H", "--reason", "[b]deploy")
    silence_id = made.output.split()[1]
    assert re.search(
        rf"{silence_id} +chain quiet .* \[b\]deploy", command(served, "silence").output
    )
    alert = break_chain(served, "quiet")
    assert [each["state"] for each in alert["deliveries"]] == ["silenced", "silenced"]
    assert heard(served, "quiet") == []

    assert command(served, "silence", "--end", silence_id).exit_code == 0
    wait_for(lambda: heard(served, "quiet") == ["firing"], "the held page")
    assert command(served, "silence").output == "No silences.\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("silence --chain a --for 2h", "needs --reason"),
        ("silence --reason r --for 2", "has no unit"),
        ("silence --reason r --until 2020-01-01T00:00:00Z", "must end in the future"),
        ("silence --reason r --for 1h --kind nodata", "Did you mean no_data? Use one of: comp"),
        ("silence --reason r --for 1h --alert nope", "No alert has the id"),
        ("silence --reason r --for 1h --alert nope --chain a", "Give either an alert"),
        ("test --chain relaoded", "days' runs. Did you mean reloaded?"),
        ("silence --end nope", "No silence in force"),
        ("resolve nope", "No alert has the id"),
        ("test --receiver nope", "Use: hook, oncall"),
        ("backtest --completion 95", "Write 95% or 0.95"),
        ("backtest --chain nope", "No run in this period has the chain nope"),
        ("backtest --since yesterday", "since must be"),
    ],
)
def test_a_bad_request_names_its_cause(served, arguments, cause):
    result = command(served, *arguments.split())
    assert (result.exit_code, cause in result.output) == (2, True), result.output


def test_a_silence_warns_of_a_misspelt_name_and_of_a_page_that_is_out(served):
    def silence(*matchers):
        made = command(served, "silence", *matchers, "--for", "1h", "--reason", "r").output
        assert command(served, "silence", "--end", made.split()[1]).exit_code == 0
        return made

    served.send(Run("paged", environment="production").end().spans)
    alert = break_chain(served, "paged")
    wait_for(lambda: "already has" in silence("--alert", alert["id"]), "the page's record")
    made = silence("--alert", alert["id"])
    assert "covers chain paged, no environment, kind completion (fast_burn) until" in made
    assert f"Warning: Receiver oncall already has alert {alert['id']}" in made

    misspelt = silence("--chain", "Paged", "--environment", "prod")
    assert re.findall(r"Did you mean (\w+)", misspelt) == ["paged", "production"]
    assert "Warning" not in silence("--chain", "reloaded", "--environment", "production")


def test_a_test_page_says_when_its_chain_would_not_page(served, monkeypatch):
    def output(chain, *more):
        return command(served, "test", "--receiver", "hook", "--chain", chain, *more).output

    assert output("reloaded") == "hook (webhook): sent and resolved.\n"
    assert "Warning: unwatched has no objective" in output("unwatched")
    monkeypatch.setenv("PD_KEY", ROUTING_KEY)
    assert "Did you mean reloaded?" in output("relaoded", "--config", str(served.config_path))
    served.hook.taken[:] = [each for each in served.hook.taken if each.json["kind"] != "test"]


def test_a_silence_needs_the_admin_token_and_no_misspelt_matcher(served):
    address, body = f"{served.url}/api/v1/silences", {"reason": "r", "duration": "1h", "chian": "a"}
    admin = {"Authorization": f"Bearer {served.admin_token}"}
    assert served.http.post(address, json=body).status_code == 401
    assert served.http.post(address, json=body, headers=admin).status_code == 422


def test_a_test_page_is_marked_resolved_and_not_stored(served, monkeypatch):
    result = command(served, "test")
    assert (result.exit_code, result.output.splitlines()) == (
        0,
        ["hook (webhook): sent and resolved.", "oncall (pagerduty): sent and resolved."],
    )
    sent = [body for body in served.hook.bodies if body["kind"] == "test"]
    assert [(body["summary"][:5], body["status"]) for body in sent] == [
        ("TEST:", "firing"),
        ("TEST:", "resolved"),
    ]
    assert not [key for key in served.pagerduty.open if "test" in key]
    assert "TEST" not in json.dumps(served.get("/api/v1/alerts"))

    monkeypatch.setenv("PD_KEY", "W" * 32)
    result = command(served, "test", "--config", str(served.config_path), "--receiver", "oncall")
    assert (result.exit_code, result.output) == (
        1,
        "oncall (pagerduty): not delivered. HTTP 400 Bad Request: invalid_payload.\n",
    )


def test_a_changed_file_is_picked_up_and_a_broken_one_is_not(served):
    def write(target):
        text = CONFIG.format(hook=served.hook, pagerduty=served.pagerduty, target=target)
        served.config_path.write_text(text)

    def target():
        return served.get("/api/v1/slos", chain="reloaded")["slos"][0]["target"]

    write("high")
    wait_for(lambda: "chains.reloaded.slo.completion" in served.log(), "the complaint")
    assert "is not a share" in wait_for(
        lambda: served.get("/api/v1/receivers")["config_error"], "it"
    )
    assert "chainslo_config_ok 0.0" in served.http.get(f"{served.url}/metrics").text
    assert target() == 0.9

    write("99%")
    wait_for(lambda: target() == 0.99, "the new target")
