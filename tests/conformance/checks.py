"""What must hold of every adapter that the server's API cannot show. Test modules import these."""

import json
import re
import runpy
import sys
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import pytest

import chainslo
from chainslo import testing
from chainslo._frameworks.kit.adapter import version_of
from chainslo._frameworks.supported import Adapter
from tests.conformance.driver import named, stored
from tests.conformance.model import Say, model, uses
from tests.instrumentation.programs import finish
from tests.producers.traces import runs_in
from tests.support.manual import DOCS

__all__ = [
    "driver",
    "test_a_call_needs_an_approval_for_its_own_arguments",
    "test_a_fault_takes_the_place_of_a_call",
    "test_a_pause_a_kill_and_its_own_tracing_in_another_process",
    "test_a_side_effect_that_runs_again_is_listed",
    "test_content_stays_in_the_process_unless_it_is_captured",
    "test_the_example_makes_good_runs",
    "test_the_model_is_sent_the_same_with_chainslo_as_without",
    "test_the_support_table_says_what_is_tested",
]

OTHER_PROCESS = """
import importlib, json, os, signal, sys
import chainslo
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from tests.conformance.driver import named
from tests.conformance.model import Say, model, uses

chainslo.instrument()
tracing = TracerProvider()
exporter = OTLPSpanExporter(os.environ["CHAINSLO_ENDPOINT"] + "/v1/traces")
tracing.add_span_processor(BatchSpanProcessor(exporter))
trace.set_tracer_provider(tracing)
driver = importlib.import_module(sys.argv[1]).DRIVER
driver.trace_by_itself()

for mode in driver.modes:
    with model(uses(1), Say()) as served:
        driver.run(driver.build("traced", served.url), mode)
if driver.can_pause:
    with model(uses(1)) as served:
        state = driver.pause(driver.build("paused", served.url, needs_approval=True), "async")
        print(json.dumps(state), flush=True)
tracing.force_flush()

def lookup(key: str) -> str:
    chainslo.flush(60)
    os.kill(os.getpid(), signal.SIGKILL)

with model(uses(1)) as served:
    driver.run(driver.build("killed", served.url, named(lookup)), "async")
"""


@pytest.fixture
def driver(request):
    return request.module.DRIVER


def converse(driver):
    with model(uses("secret key"), Say("A secret answer.")) as served:
        driver.run(driver.build("private", served.url), "async")
    # Call ids are random.
    return re.sub(r"[0-9a-f-]{32,}", "", json.dumps(served.requests))


def test_content_stays_in_the_process_unless_it_is_captured(driver, wire):
    converse(driver)
    assert wire.spans("tool")
    assert b"secret" not in b"".join(wire.bodies)

    chainslo.instrument(capture_content=True)
    converse(driver)
    tool, last = wire.spans("tool")[-1], wire.spans("model")[-1]
    assert "secret key" in tool["gen_ai.tool.call.arguments"]
    assert "secret record" in tool["gen_ai.tool.call.result"]
    assert "secret parcel" in last["gen_ai.input.messages"]
    assert "secret record" in last["gen_ai.input.messages"]
    assert "A secret answer." in last["gen_ai.output.messages"]


def test_the_model_is_sent_the_same_with_chainslo_as_without(driver, wire):
    recorded = converse(driver)
    chainslo.uninstrument()
    assert converse(driver) == recorded
    assert len(wire.received("attempt")) == 1


def test_a_pause_a_kill_and_its_own_tracing_in_another_process(driver, wire, start, request):
    command = (sys.executable, "app.py", request.module.__name__)
    printed, warned = finish(start(wire.url, OTHER_PROCESS, command), code=-9)
    assert "chainslo:" not in warned, warned
    expected = [("traced", "completed", 1, 2)] * len(driver.modes)
    if driver.can_pause:
        with model(Say()) as served:
            agent = driver.build("paused", served.url, needs_approval=True)
            driver.resume(agent, stored(json.loads(printed.splitlines()[-1])), "async")
        expected.append(("paused", "completed", 2, 2))
    assert chainslo.flush(60)

    runs = runs_in(b"".join(wire.bodies), now=2**62)
    found = [(r["chain"], r["outcome"], len(r["attempts"]), r["model_calls"]) for r in runs]
    assert found == [*expected, ("killed", "abandoned", 1, 1)]


def counting(keys):
    def lookup(key: str) -> str:
        keys.append(key)
        return "found"

    return named(lookup)


def test_a_fault_takes_the_place_of_a_call(driver, chainslo_runs):
    for mode in driver.modes:
        keys = []
        with (
            model(uses(1), Say()) as served,
            testing.fail_tool("lookup") as fault,
            suppress(Exception),
        ):
            driver.run(driver.build("tool", served.url, counting(keys)), mode)
        run = chainslo_runs()[-1]
        assert (keys, fault.hits, run.tool_errors) == ([], driver.tool_tries, driver.tool_tries), (
            mode
        )
        assert run.outcome == ("failed" if driver.raises_tool_errors else "completed")

        with model(Say()) as served, testing.fail_model() as fault, suppress(Exception):
            driver.run(driver.build("model", served.url), mode)
        run = chainslo_runs()[-1]
        assert (served.requests, run.outcome, run.model_errors) == ([], "failed", fault.hits), mode


def test_a_side_effect_that_runs_again_is_listed(driver, chainslo_runs):
    chainslo.instrument(side_effect_tools=["lookup"])
    for second in (1, 2):
        with model(uses(1), uses(3), uses(second), Say()) as served:
            driver.run(driver.build("pay", served.url), "async")

    assert [run.repeated_effects for run in chainslo_runs()] == [["lookup"], []]


def test_a_call_needs_an_approval_for_its_own_arguments(driver, chainslo_runs, tmp_path):
    (config := tmp_path / "chainslo.yaml").write_text("defaults: {approval_required: [lookup]}")

    def last():
        run = chainslo_runs(config)[-1]
        return [(each["approved"], each["by"]) for each in run.approvals], run.approval_bypasses

    for key, bypasses in (("1", []), ("2", ["lookup"])):
        with model(uses(1), Say()) as served, chainslo.chain("by-hand"):
            chainslo.approval("lookup", {"key": key}, by="ops")
            driver.run(driver.build("inner", served.url), "async")
        assert last() == ([(True, "ops")], bypasses)

    for mode, approved in product(driver.modes * driver.has_approvals, (True, False)):
        keys = []
        with model(uses(1), Say()) as served:
            build = partial(driver.build, "asks", served.url, counting(keys), needs_approval=True)
            state = stored(driver.pause(build(), mode))
            assert last() == ([], [])
            if by := "ops" if mode == "stream" else None:
                chainslo.approval("lookup", {"key": "1"}, approved, by=by)
            driver.resume(build(), state, mode, approved)
        assert (keys, last()) == (["1"] * approved, ([(approved, by)], [])), mode
        run = chainslo_runs()[-1]
        assert (run.outcome, run.attempts) == ("completed", 2)
        assert run.approvals[0]["waited_seconds"] > 0


def row_of(driver):
    """Its page, and its cells in the support table."""
    table = (DOCS / "frameworks.md").read_text()
    page, cells = re.search(rf"^\| \[{driver.title}\]\((.+?)\) \|(.+)\|$", table, re.M).groups()
    return DOCS / page, [cell.strip() for cell in cells.split("|")]


def test_the_example_makes_good_runs(driver, wire):
    page, [oldest, *_] = row_of(driver)
    package, floor = oldest.split()
    if Path(sys.prefix).name == "oldest":  # The examples are for the newest releases.
        assert (version_of(package) or floor).startswith(floor)
        return
    runpy.run_path(
        page.parent / re.search(r"\(([./]+examples/.+?)\)", page.read_text())[1],
        run_name="__main__",
    )
    assert chainslo.flush(60)
    assert {run["outcome"] for run in runs_in(b"".join(wire.bodies))} == {"completed"}


def test_the_support_table_says_what_is_tested(driver):
    _, (oldest, *_, cap, pauses) = row_of(driver)
    assert oldest in [adapter.oldest for adapter in Adapter.all]
    assert f"`{driver.cap}`" in cap
    assert pauses != "None" or not driver.can_pause
