"""An agent whose clock is wrong, against a real server."""

import subprocess
import sys
from datetime import timedelta

import pytest

from chainslo_storage.clock import utc_now
from tests.support.spans import Run
from tests.support.waiting import wait_for

CONFIG = """
evaluate_every: 1s
prices: {mine: {input: 1, output: 0}}
defaults: {max_spend: {hour: 5}, slo: {completion: 95%}, page_after_failures: 1}
"""
AGENT = """
import sys, time
url, chain, hours = sys.argv[1:]
real = time.time_ns
time.time_ns = lambda: real() + int(hours) * 3600 * 10**9
time.time = lambda: time.time_ns() / 1e9

import chainslo
chainslo.instrument(endpoint=url, service=chain, spool_max_mb=0)
with chainslo.chain(chain) as run:
    for _ in range(5):
        chainslo.record_model_call("mine", input_tokens=2_000_000, input="same", output="same")
    run.fail()
print(chainslo.flush(30))
"""


@pytest.fixture(scope="module")
def server(start_server):
    return start_server(CONFIG)


def agent(server, chain, hours):
    command = [sys.executable, "-c", AGENT, server.url, chain, str(hours)]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def alerts(server, **filters):
    return {alert["kind"]: alert for alert in server.get("/api/v1/alerts", **filters)["alerts"]}


def looping_two_hours_ago(chain):
    run = Run(chain, utc_now() - timedelta(hours=2))
    for _ in range(5):
        run.model("mine", input_tokens=2_000_000, fingerprint=1)
    return run


def test_one_that_is_two_hours_behind_raises_its_alerts_and_a_backfill_none(server):
    server.send(looping_two_hours_ago("backfill").end().spans)
    server.wait_for_runs("backfill")

    assert agent(server, "behind", -2).stdout == "True\n"

    expected = {"runaway", "spend", "completion"}
    wait_for(lambda: expected <= alerts(server, chain="behind").keys(), "three alerts")
    assert alerts(server, chain="backfill") == {}


def test_heartbeats_show_the_time_of_one_that_does_not_tell_it(server):
    run = looping_two_hours_ago("old-sdk").heartbeat()
    server.send(run.take())

    wait_for(lambda: "spend" in alerts(server, chain="old-sdk"), "the spend alert")


def test_one_that_is_25_hours_ahead_is_counted_as_lost_with_the_cause(server):
    cause = "the agent's clock is 25 hours ahead"

    result = agent(server, "ahead", 25)

    ticket = wait_for(lambda: alerts(server).get("telemetry_lost"), "the ticket")
    [notice] = (n for n in server.get("/api/v1/notices")["notices"] if n["kind"] == "dropped_spans")
    assert (result.stdout, notice["count"] >= 6, server.runs("ahead")) == ("False\n", True, [])
    assert all(cause in text for text in (result.stderr, ticket["details"][0], notice["message"]))
