"""`chainslo.testing`, and its pytest plugin."""

import inspect
import re
import subprocess
import sys
from contextlib import suppress
from datetime import datetime

import pytest

import chainslo
from chainslo import _settings, testing
from chainslo._drill.plan import Plan
from tests.instrumentation.langgraph.graphs import RETRY, asks, line, model
from tests.instrumentation.programs import finish
from tests.support.manual import blocks

USERS_TESTS = """
import asyncio, sys, pytest

def test_unused():
    assert "chainslo.testing" not in sys.modules or "test_unused" not in sys.argv[-1]

async def test_async(chainslo_runs):
    import chainslo

    async def job(name):
        with chainslo.chain(name):
            await asyncio.sleep(0)
    await asyncio.gather(job("a"), job("b"))
    assert [run.chain for run in chainslo_runs()] == ["a", "b"]

@pytest.mark.chainslo("chainslo.yaml")
def test_that_fails(chainslo_runs):
    import chainslo

    with chainslo.chain("triage"), chainslo.step("give_up"):
        chainslo.tool(name="search")(lambda: "found")()
    assert chainslo_runs()[0].outcome == "completed"
"""


@chainslo.tool
def search(words="parcel"):
    return "found"


def search_until_found():
    with chainslo.chain("triage"):
        for _ in range(3):
            with suppress(ConnectionError):
                return search()
    return None


def test_a_fault_ends_with_its_count_or_its_block(chainslo_runs):
    with testing.fail_tool("search", times=2) as fault:
        assert search_until_found() == "found"
    with testing.fail_tool("search"):
        assert search_until_found() is None
    search_until_found()

    assert (fault.hits, [run.tool_errors for run in chainslo_runs()]) == (2, [2, 3, 0])


def test_a_model_fails_only_where_it_was_told_to(chainslo_runs):
    graph = line("triage", read=asks(model()), write=(asks(model()), {"retry_policy": RETRY}))
    with testing.fail_model("gpt-4o-mini", step="write", times=1):
        graph.invoke({})
    with testing.fail_model(step="read", error=TimeoutError), pytest.raises(TimeoutError):
        graph.invoke({})

    assert [
        (run.outcome, run.model_errors, run.stopped_at, run.error) for run in chainslo_runs()
    ] == [
        ("completed", 1, None, None),
        ("failed", 1, "read", "timeout"),
    ]


def test_a_fault_that_hit_nothing_is_a_warning():
    with pytest.warns(UserWarning, match="the tool 'serch'"), testing.fail_tool("serch"):
        search_until_found()


def test_a_tests_runs_reach_no_server_and_later_runs_do(wire):
    with testing.fail_tool("search", times=1):
        search_until_found()
    with chainslo.chain("later"):
        search()

    assert {span["chainslo.chain"] for span in wire.spans("attempt")} == {"later"}


def test_the_plugin_in_a_users_project(tmp_path):
    (tmp_path / "test_agent.py").write_text(USERS_TESTS)
    (tmp_path / "chainslo.yaml").write_text(
        "chains: {triage: {failure_steps: [give_up]}}\n"
        "receivers: {pager: {type: webhook, url: '${ONLY_SET_IN_PRODUCTION}'}}"
    )

    def pytest_says(*arguments):
        plugins = ("-p", "no:langsmith_plugin", "-p", "no:dash", "-o", "asyncio_mode=auto")
        command = [sys.executable, "-m", "pytest", *plugins, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    assert "1 passed" in pytest_says("test_agent.py::test_unused")
    said = pytest_says("-n", "2")
    assert "1 failed, 2 passed" in said
    assert re.search(
        r"triage: incomplete.*\n.*\n +step give_up: .*\n +tool search: completed", said
    ), said


def test_the_manuals_test_passes(chainslo_runs):
    @chainslo.tool
    def search():
        return "found"

    def read(state):
        return {"log": [search()]}

    given = {"agent": line(read=(read, {"retry_policy": RETRY})), "question": {}}
    exec(blocks("testing", "python")[0], given)
    given["test_survives_an_outage"](chainslo_runs)
    assert chainslo_runs()[0].tool_calls == 3


def _as_json(value):
    if isinstance(value, list):
        return list(map(_as_json, value))
    if isinstance(value, dict):
        return {key: _as_json(each) for key, each in value.items()}
    if isinstance(value, float):
        return pytest.approx(value, rel=1e-5, abs=1e-6)
    return value.isoformat().replace("+00:00", "Z") if isinstance(value, datetime) else value


def test_a_recorded_run_has_the_apis_fields_and_values(start_server, tmp_path):
    rules = "defaults: {approval_required: [search], failure_steps: [give_up]}"
    (config := tmp_path / "chainslo.yaml").write_text(rules)
    limited = type("RateLimitError", (Exception,), {})
    with testing.recording(config) as runs:
        for error in (None, KeyError, TimeoutError, limited):
            with (
                suppress(Exception),
                chainslo.chain("same", labels={"tenant": "a"}),
                chainslo.step("read"),
            ):
                chainslo.record_model_call("gpt-4o-mini", input_tokens=900, output_tokens=50)
                chainslo.approval("search", {"words": "parcel"}, by="ops")
                for _ in range(6 if error is KeyError else 1):
                    search("parcel")
                chainslo.feedback("grader", passed=True)
                if error:
                    raise error
        with chainslo.chain("same"), chainslo.step("give_up"):
            pass
        with chainslo.chain("same", run_id="paused") as run:
            run.pause("approval")
    server = start_server(rules)
    headers = {"Content-Type": "application/x-protobuf"}
    server.http.post(f"{server.url}/v1/traces", content=b"".join(runs._requests), headers=headers)
    server.wait_for_runs("same", 4, lambda run: run["feedback"])

    for served, recorded in zip(server.runs("same")[::-1], runs(), strict=True):
        assert served == {field: _as_json(getattr(recorded, field)) for field in served}


def test_no_variable_or_option_of_instrument_injects_a_fault(wire, start, tmp_path):
    """Whatever a drill or a test sets or imports is no switch that production could trip."""
    Plan(0, "tool_outage", "search").write(tmp_path)
    options = set(inspect.signature(chainslo.instrument).parameters)
    variables = set(re.findall(r"CHAINSLO_[A-Z_]+", inspect.getsource(_settings)))
    assert not [
        name for name in options | variables if re.search("(?i)fault|fail|drill|test", name)
    ]
    program = """
import sys, chainslo
chainslo.instrument(side_effect_tools=["search"])
with chainslo.chain("live"):
    print(chainslo.tool(name="search")(lambda: "found")())
print([name for name in ("_trials", "_drill", "testing") if f"chainslo.{name}" in sys.modules])
"""
    likely = {f"CHAINSLO_{name}": str(tmp_path) for name in ("DRILL", "DRILL_DIR", "FAULT")}
    printed, _ = finish(start(wire.url, program, PYTEST_CURRENT_TEST="x", **likely))

    assert printed.split() == ["found", "[]"]
    assert [span["chainslo.outcome"] for span in wire.received("attempt")] == ["completed"]
