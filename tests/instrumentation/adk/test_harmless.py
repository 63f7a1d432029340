"""What instrumenting ADK must not do: change results, leak content or memory, or leave traces."""

import gc
import json
import random
import weakref
from contextlib import suppress

import pytest
from google.adk import Runner
from google.adk.agents import BaseAgent
from google.adk.models import BaseLlm
from google.adk.tools import AgentTool, BaseTool, FunctionTool
from google.adk.workflow._node_runner import NodeRunner
from openinference.instrumentation.google_adk import GoogleADKInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import chainslo
from chainslo import _guard
from chainslo._frameworks.adk import frames, models
from chainslo._frameworks.kit import messages
from chainslo._tracker import Scope
from chainslo_server.demo import adk_chain
from tests.instrumentation.adk.scripted import (
    Chat,
    Hang,
    Model,
    agent,
    approve,
    blocked,
    broken,
    call,
    final,
    lookup,
    parallel,
    run,
    send,
    sequence,
    workflow,
)

SECRET = "s3cr3t-marker"


def reinstrument(wire, **options):
    chainslo.uninstrument()
    chainslo.instrument(endpoint=wire.url, **options)


async def transcript():
    """What the caller, the session and the model see of a run that uses a bit of everything."""
    script = call("lookup", query="a"), call("expert", request="?"), "notes"
    research = agent("research", *script, tools=[lookup, AgentTool(agent("expert"))])
    team = parallel("team", agent("a"), agent("b", blocked()))
    chat = Chat(workflow("mixed", research, team, send, agent("last", KeyError("down"))))
    with pytest.raises(KeyError, match="down"):
        await chat.say()
    session = await chat.runner.session_service.get_session(app_name="app", **chat.ids)
    return [
        [(each.author, each.output, each.error_code, said(each.content)) for each in events]
        for events in (chat.events, session.events)
    ] + [list(map(said, request.contents)) for request in research.model.requests]


def said(content):
    return messages.essence(content)


async def test_results_are_the_same_with_and_without_it(wire):
    instrumented = await transcript()
    assert len(wire.spans("model")) == 7
    chainslo.uninstrument()

    assert await transcript() == instrumented


async def test_a_fault_of_ours_does_not_reach_the_agent(wire, monkeypatch, caplog):
    expected = await transcript()
    monkeypatch.setattr(_guard, "strict", False)
    frame = frames.Frame
    for owner, name in ((frame, "note_event"), (frame, "_add"), (models, "usage_of")):
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, None)
            assert await transcript() == expected

    assert caplog.text.count("internal error") == 1
    assert [span["chainslo.outcome"] for span in wire.spans("attempt")] == ["failed"] * 4


async def leaky_runs():
    def refuse(query: str):
        return {"error": query}

    script = [call(name, query=SECRET) for name in ("lookup", "refuse", "broken")]
    tools = [lookup, refuse, broken]
    with pytest.raises(ConnectionError, match=SECRET):
        await run(agent("one", *script, instruction=SECRET, tools=tools), SECRET)
    await run(sequence("two", agent("a", SECRET), agent("b", blocked(error_message=SECRET))))


async def test_no_content_leaves_the_process(wire):
    await leaky_runs()

    assert [span["error.type"] for span in wire.spans("attempt")] == ["ConnectionError", "SAFETY"]
    assert SECRET.encode() not in b"".join(wire.bodies)


async def test_content_is_sent_to_those_who_ask(wire):
    reinstrument(wire, capture_content=True)
    await leaky_runs()

    model, tool = wire.spans("model")[0], wire.spans("tool")[0]
    assert SECRET in model["gen_ai.system_instructions"]
    assert json.loads(model["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": SECRET}]}
    ]
    assert json.loads(model["gen_ai.output.messages"])[0]["parts"][0]["name"] == "lookup"
    assert json.loads(tool["gen_ai.tool.call.result"]) == {"found": SECRET}
    assert [SECRET in span["exception.message"] for span in wire.spans("attempt")] == [True, True]


async def test_no_run_is_kept_in_memory(wire, caplog):
    caplog.set_level("CRITICAL", "google_adk")  # log records hold their errors' frames
    find = agent("find", call("lookup"), call("lookup"), "done", tools=[lookup])
    chats = [Chat(sequence("a", find)), Chat(workflow("b", send, approve))]

    async def mixed_runs():
        for chat in chats:
            await chat.say()
            await chat.say(until=final)
        with suppress(KeyError):
            await run(agent("c", KeyError()))
        hang = Hang()
        await hang.cancel(run(workflow("d", agent("slow", hang))))

    def live_scopes():
        assert chainslo.flush(60)
        gc.collect()
        return sum(issubclass(type(each), Scope) for each in gc.get_objects())

    await mixed_runs()
    before = live_scopes()
    for _ in range(5):
        await mixed_runs()

    assert live_scopes() <= before
    assert len(wire.spans("attempt")) == 36


def test_a_class_made_for_one_run_is_not_kept(wire):
    class Passing(BaseTool):
        async def run_async(self, *, args, tool_context):
            return await super().run_async(args=args, tool_context=tool_context)

    assert Passing.run_async.__wrapped__
    reference = weakref.ref(Passing)
    del Passing
    gc.collect()

    assert reference() is None


async def test_uninstrument_puts_everything_back(wire):
    def attributes():
        return [dict(vars(kind)) for kind in (Runner, BaseAgent, NodeRunner, BaseLlm, BaseTool)] + [
            FunctionTool.run_async,
            Model.generate_content_async,
        ]

    chainslo.uninstrument()
    before = attributes()
    reinstrument(wire)
    assert attributes() != before

    async for _ in Chat(sequence("late", agent("a"), agent("b"))).stream():
        chainslo.uninstrument()  # in the middle of a run, which goes on
    assert attributes() == before
    await run(agent("unseen"))

    wire.wait_for("attempt", chain="late", outcome="completed")
    assert "unseen" not in {span.get("chainslo.chain") for span in wire.received()}


async def test_a_moved_private_name_warns_once_and_the_rest_works(wire, monkeypatch, caplog):
    chainslo.uninstrument()
    with monkeypatch.context() as patch:
        patch.delattr(NodeRunner, "_execute_node")
        reinstrument(wire)
        reinstrument(wire)
    find = agent("find", call("lookup"), "done", tools=[lookup])
    await run(workflow("done", send, find))
    await run(workflow("blocked", agent("write", blocked())))
    await run(workflow("paused", approve))
    await run(
        workflow("paused", agent("draft"), approve), until=lambda event: event.long_running_tool_ids
    )

    [warning] = [record.message for record in caplog.records if record.name == "chainslo"]
    assert "NodeRunner._execute_node" in warning
    assert "nodes other than agents are not steps" in warning
    assert len(wire.spans("health")) == 1
    outcomes = [span["chainslo.outcome"] for span in wire.spans("attempt")]
    assert outcomes == ["completed", "failed", "waiting", "waiting"]
    assert [span["chainslo.step"] for span in wire.spans("step")] == ["find", "write", "draft"]
    assert (len(wire.spans("model")), len(wire.spans("tool"))) == (4, 1)


async def test_another_instrumentor_underneath_keeps_its_spans(wire):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    async def their_spans():
        exporter.clear()
        await run(sequence("both", agent("a", call("lookup"), "done", tools=[lookup])))
        return [span.name for span in exporter.get_finished_spans()]

    chainslo.uninstrument()
    GoogleADKInstrumentor().instrument(tracer_provider=provider)
    try:
        alone = await their_spans()
        reinstrument(wire)
        assert await their_spans() == alone != []
        assert [len(wire.spans(kind)) for kind in ("attempt", "step", "model")] == [1, 1, 2]
    finally:
        chainslo.uninstrument()
        GoogleADKInstrumentor().uninstrument()


def test_the_demo_chain_is_quiet_and_has_each_ending(wire, capsys, caplog):
    class Rigged(random.Random):
        def __init__(self, unlucky_draw):
            super().__init__(0)
            self.random = iter([0.5] * unlucky_draw + [0.0]).__next__

    for unlucky_draw in (9, 1, 3):
        adk_chain.run_once(Rigged(unlucky_draw))

    endings = [
        (span["chainslo.chain"], span.get("chainslo.stopped_at"), span.get("error.type"))
        for span in wire.spans("attempt")
    ]
    assert endings == [
        (adk_chain.CHAIN, None, None),
        (adk_chain.CHAIN, "assess", "PolicyServiceTimeout"),
        (adk_chain.CHAIN, "reply", "SAFETY"),
    ]
    assert (capsys.readouterr(), caplog.text) == (("", ""), "")
