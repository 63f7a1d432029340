"""What leaves the process, what stays in it, and what the crew's author can notice."""

import gc
import json
import random
import runpy
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from crewai import Agent, BaseLLM, Crew, Flow, Task
from crewai.events import crewai_event_bus
from crewai.flow import start
from crewai.mcp import MCPServerStdio
from crewai.tools import tool
from crewai.utilities.string_utils import sanitize_tool_name

import chainslo
from chainslo._tracker import Scope
from chainslo_server.demo import crewai_chain
from tests.instrumentation.crewai import mcp_server
from tests.instrumentation.crewai.flows import Approval, Publishing
from tests.instrumentation.crewai.scripts import (
    Scripted,
    agent,
    capped,
    crew,
    model,
    pipeline,
    post_to_slack,
    search,
    solo,
    task,
    use,
    write_use,
)

MARKER = "zebra7marker"


def marked_runs():
    def failing(llm, guardrail=None):
        worker = agent(llm, "Expert on {topic}", tools=[search, post_to_slack], max_retry_limit=0)
        unnamed = task(None, worker, "On {topic}", guardrail=guardrail, guardrail_max_retries=0)
        with pytest.raises(Exception, match=MARKER):
            crew(None, unnamed).kickoff({"topic": MARKER})

    class Marked(Flow):
        @start()
        def work(self):
            calls = use("search", query=MARKER), use("post_to_slack", text=f"boom {MARKER}")
            failing(model(*calls, KeyError(MARKER)))
            return MARKER

    Marked().kickoff({"topic": MARKER})
    prose = write_use(MARKER), write_use("search", query=MARKER), f"Final Answer: {MARKER}"
    failing(model(*prose, native=False), lambda output: (False, MARKER))
    Approval.from_pending(Approval().kickoff().context.flow_id).resume(MARKER)


def test_no_prompt_input_or_error_text_leaves(wire):
    marked_runs()

    assert (len(wire.spans("attempt")), len(wire.spans("tool"))) == (4, 4)
    assert MARKER.encode() not in b"".join(wire.bodies).lower()


def test_content_leaves_when_asked_for(wire):
    chainslo.instrument(capture_content=True)
    solo("team", model(use("post_to_slack", text="boom"), "done"), tools=[post_to_slack]).kickoff()

    [posted], (first, second) = wire.spans("tool"), wire.spans("model")
    assert (posted["error.type"], posted["exception.message"]) == ("PermissionError", "boom")
    assert json.loads(posted["gen_ai.tool.call.arguments"]) == {"text": "boom"}
    assert "You are Writer" in first["gen_ai.system_instructions"]
    assert json.loads(first["gen_ai.output.messages"])[0]["parts"][0]["name"] == "post_to_slack"
    sent = json.loads(second["gen_ai.input.messages"])
    kinds = [part["type"] for message in sent for part in message["parts"]]
    assert kinds[:3] == ["text", "tool_call", "tool_call_response"]


def test_mcp_tools_have_names_errors_and_fingerprints(wire):
    server = MCPServerStdio(command=sys.executable, args=["-I", "-S", mcp_server.__file__])
    [forecast] = agent().get_mcp_tools([server])
    name = sanitize_tool_name(forecast.name)
    calls = [use(name, city=city) for city in ("Oslo", "Oslo", "Atlantis")]

    solo("weather", model(*calls, "done"), mcps=[server]).kickoff()

    spans = wire.spans("tool")
    assert [span["gen_ai.tool.name"] for span in spans] == [name] * 3
    assert [span.get("error.type") for span in spans] == [None, None, "mcp_error"]
    first, again, other = (span["chainslo.fingerprint"] for span in spans)
    assert first == again != other


def test_an_interrupt_in_a_tool_is_no_success(wire):
    class Interrupt(BaseException):
        pass

    @tool
    def halt() -> str:
        """Stop."""
        raise Interrupt

    with pytest.raises(Interrupt):
        solo("team", model(write_use("halt"), native=False), tools=[halt]).kickoff()

    assert [span["error.type"] for span in wire.spans("tool")] == ["Interrupt"]


def test_results_and_prompts_are_unchanged(wire):
    def observe():
        calls = write_use("search", query="x"), write_use("post_to_slack", text="boom")
        llm = model(*calls, KeyError(), "Final Answer: done", native=False)
        output = pipeline("team", agent(llm, tools=[search, post_to_slack])).kickoff()
        frames = [(frame.type, sorted(frame.data)) for frame in Publishing().stream_events()]
        return output.raw, output.token_usage, llm.prompts, frames

    instrumented = observe()
    assert len(wire.spans("attempt")) == 2
    chainslo.uninstrument()
    assert observe() == instrumented


def test_uninstrument_puts_everything_back(wire):
    owners = Crew, Task, Agent, Flow, BaseLLM, Scripted, type(crewai_event_bus)

    def hooked():
        members = [member for owner in owners for member in vars(owner).values()]
        return [member for member in members if type(member).__module__.startswith("chainslo.")]

    assert hooked()
    chainslo.uninstrument()
    assert not hooked()
    pipeline("unseen").kickoff()

    chainslo.instrument(endpoint=wire.url)
    chainslo.instrument(endpoint=wire.url)
    pipeline("seen").kickoff()
    assert [span["chainslo.chain"] for span in wire.spans("attempt")] == ["seen"]
    assert len(wire.spans("model")) == 2


def test_a_moved_private_name_warns_once_and_the_rest_works(wire, monkeypatch, caplog):
    chainslo.uninstrument()
    monkeypatch.delattr("crewai.agents.agent_executor.handle_max_iterations_exceeded")
    for _ in range(2):
        chainslo.uninstrument()
        chainslo.instrument(endpoint=wire.url)
        pipeline("team").kickoff()

    [warning] = [record.getMessage() for record in caplog.records if record.name == "chainslo"]
    assert "handle_max_iterations_exceeded" in warning
    assert "max_iter counts as completed" in warning
    assert [len(wire.spans(kind)) for kind in ("attempt", "step", "model")] == [2, 4, 4]
    assert len(wire.spans("health")) == 1


def test_no_run_is_kept_in_memory(wire):
    def mixed_runs():
        solo("team", model(use("search", query="x"), "done"), tools=[search]).kickoff()
        with suppress(KeyError):
            solo("team", model(KeyError()), max_retry_limit=0).kickoff()
        with suppress(chainslo.BudgetExceeded), capped("team", max_model_calls=0):
            pipeline("team").kickoff()
        Approval().kickoff()

    def live_scopes():
        assert chainslo.flush(60)
        crewai_event_bus.flush()
        gc.collect()
        return sum(issubclass(type(each), Scope) for each in gc.get_objects())

    mixed_runs()
    before = live_scopes()
    for _ in range(rounds := 12):
        mixed_runs()

    # CrewAI's own threads may still hold the last run.
    assert live_scopes() < before + rounds


def test_the_demo_crew_is_quiet_and_has_each_ending(wire, capsys):
    class Rigged(random.Random):
        def __init__(self, *draws):
            super().__init__(0)
            self.random = iter(draws).__next__

    for draws in ((0.5, 0.5), (0, 0.5), (0.5, 0)):
        crewai_chain.run_once(Rigged(*draws))

    crewai_event_bus.flush()
    attempts = wire.spans("attempt")
    assert [span["chainslo.outcome"] for span in attempts] == ["completed", "limited", "failed"]
    assert {span["chainslo.chain"] for span in attempts} == {crewai_chain.CHAIN}
    assert capsys.readouterr() == ("", "")


def test_the_example(server, monkeypatch, capsys):
    chainslo.uninstrument()
    monkeypatch.setenv("CHAINSLO_ENDPOINT", server.url)

    runpy.run_path(str(Path(__file__).parents[3] / "examples/crewai_crew.py"), run_name="__main__")
    chainslo.uninstrument()

    assert "Heat pumps" in capsys.readouterr().out
    [run] = server.wait_for_runs("market-brief")
    assert (run["outcome"], run["model_calls"], run["tool_calls"]) == ("completed", 3, 1)
    assert run["cost_usd"] > 0
