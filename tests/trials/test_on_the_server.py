"""Side effects and approvals, from a real agent to the API, the reports and SQL."""

import csv
import io
import json
from urllib.parse import quote

import pytest

import chainslo
from tests.instrumentation.programs import finish
from tests.support.pages import draw

BY = "=1+1 <b>ops</b>"
DIES_IN_A_REFUND = """
import os, sys, chainslo
from langchain_core.tools import tool
chainslo.instrument(side_effect_tools=["refund"])

@tool
def refund(order: str) -> str:
    "Pay."
    if os.environ.get("DIE"):
        os.kill(os.getpid(), 9)
    return "paid"

with chainslo.chain("killed", run_id=os.environ["JOB"]):
    refund.invoke({"order": os.environ["ORDER"]})
"""


@chainslo.tool
def refund(dollars):
    return "paid"


@pytest.fixture(scope="module")
def site(start_server):
    server = start_server("chains: {'refund*': {approval_required: [refund]}}")
    chainslo.uninstrument()
    chainslo.instrument(endpoint=server.url)
    for job, paid in (("kept", 40), ("changed", 400)):
        with chainslo.chain("refunds", run_id=job) as run:
            run.pause("approval")
        chainslo.approval("refund", {"dollars": 40}, by=BY, run=job, chain="refunds")
        with chainslo.chain("refunds", run_id=job):
            refund(paid)
    assert chainslo.flush(60)
    chainslo.uninstrument()
    server.changed, server.kept = server.wait_for_runs(
        "refunds", 2, lambda run: run["tool_calls"] and run["ended_at"]
    )
    return server


def test_approvals_are_listed_with_their_waits(site):
    answer = site.get("/api/v1/approvals")

    assert [
        (each["run_id"], each["tool"], each["approved"], each["by"]) for each in answer["approvals"]
    ] == [(run["run_id"], "refund", True, BY) for run in (site.changed, site.kept)]
    assert all(each["asked_at"] < each["decided_at"] for each in answer["approvals"])
    assert (site.kept["approval_bypasses"], site.changed["approval_bypasses"]) == ([], ["refund"])
    assert site.runs("refunds", approval_bypass="refund") == [site.changed]
    printed = site.cli("report", "approvals").stdout
    assert "Ran without approval" in printed
    assert printed.count("<b>ops</b>") == 2


def test_they_are_in_sql_in_exports_and_on_the_pages(site):
    query = "SELECT approvals[1].by AS by, approval_bypasses FROM runs ORDER BY started_at"
    assert json.loads(site.cli("sql", "--format", "json", query).stdout) == [
        {"by": BY, "approval_bypasses": bypasses} for bypasses in ([], ["refund"])
    ]
    rows = list(csv.DictReader(io.StringIO(site.cli("export", "--chain", "refunds").stdout)))
    assert ["refund" in row["approval_bypasses"] for row in rows] == [False, True]
    assert [json.loads(row["approvals"])[0]["by"] for row in rows] == [BY, BY]

    for run, is_flagged in ((site.changed, True), (site.kept, False)):
        page = json.dumps(draw(site, f"/runs/{quote(run['run_id'])}"))
        assert ("Approved" in page, "without approval" in page) == (True, is_flagged)
    assert "approval_bypass=refund" in json.dumps(draw(site, "/chain?chain=refunds"))


def test_a_kill_inside_a_side_effect_cannot_hide_it(site, start, wire):
    wire.status = 503
    for job, second in (("again", "A-17"), ("another", "B-2")):
        finish(start(wire.url, DIES_IN_A_REFUND, JOB=job, ORDER="A-17", DIE="1"), code=-9)
        wire.status = 200
        finish(start(wire.url, DIES_IN_A_REFUND, JOB=job, ORDER=second))
    headers = {"Content-Type": "application/x-protobuf"}
    site.http.post(f"{site.url}/v1/traces", content=b"".join(wire.bodies), headers=headers)

    runs = site.wait_for_runs("killed", 2)
    assert {run["user_run_id"]: run["repeated_effects"] for run in runs} == {
        "again": ["refund"],
        "another": [],
    }
