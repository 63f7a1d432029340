"""Runs that chainslo 0.1.0 left paused or failed continue as the same run.

The values here and the files in `released/` are what that release saved, and the ids it sent.
"""

from pathlib import Path

import pytest
from crewai import CheckpointConfig
from crewai.events import crewai_event_bus
from crewai.flow.async_feedback import PendingFeedbackContext
from crewai.flow.persistence import SQLiteFlowPersistence
from google.adk.sessions import Session
from langgraph.types import Command

import chainslo
from tests.instrumentation.adk import scripted as adk
from tests.instrumentation.crewai.flows import Approval
from tests.instrumentation.crewai.scripts import pipeline
from tests.instrumentation.langgraph.graphs import ask, ok, saved_line, thread

RELEASED = Path(__file__).with_name("released")

pytestmark = pytest.mark.filterwarnings("ignore::Warning")


def attempts(wire):
    return [(span["trace_id"], span["chainslo.outcome"]) for span in wire.spans("attempt")]


def test_a_langgraph_checkpoint(wire):
    saved = {"chainslo_run": "8ba47aa4b8e379118288afd0c16951f2", "chainslo_chain": "released-graph"}
    graph, config = saved_line("renamed", a=ok, b=ask), thread()
    chainslo.uninstrument()
    graph.invoke({}, {**config, "metadata": saved})
    chainslo.instrument(endpoint=wire.url)

    graph.invoke(Command(resume="yes"), config)

    assert attempts(wire) == [(saved["chainslo_run"], "completed")]
    assert wire.spans("attempt")[0]["chainslo.chain"] == "released-graph"
    assert graph.get_state(config).metadata.items() >= saved.items()


async def test_an_adk_session(wire):
    saved = Session.model_validate_json((RELEASED / "adk_session.json").read_text())
    chat = adk.Chat(adk.cashier("released_agent"))
    chat.runner.agent.model.script = ["done"]
    sessions, chat.events = chat.runner.session_service, saved.events
    session = await sessions.create_session(app_name="app", **chat.ids)
    for event in saved.events:
        await sessions.append_event(session, event)

    await chat.answer(confirmed=True)

    assert attempts(wire) == [("be3af17651eaccfb41d7df88945b0638", "completed")]


def test_a_crews_checkpoint(wire):
    crewai_event_bus.reset_runtime_state()
    crew = pipeline("released-crew")
    crew.checkpoint_kickoff_event_id = "2c209a76-6c48-4446-b8c3-a0816f17ac1b"

    crew.kickoff()

    assert attempts(wire) == [("9ac7c6315db5dc0df45de6d8f3e64395", "completed")]


def test_a_flows_checkpoint(wire, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved = CheckpointConfig(restore_from=RELEASED / "crewai_flow.json")

    pause = Approval().kickoff(from_checkpoint=saved).context

    assert attempts(wire) == [("6ad2ae17c513e352675f1f1d4562fb7e", "waiting")]
    assert pause.metadata == AFTER_A_CHECKPOINT["metadata"]


PAUSE = {
    "flow_id": "b9e77997-54bb-4ab3-9824-2d3f0017351f",
    "execution_uuid": "0463c90f-5b63-4620-970f-93dc6bba61c7",
}
AFTER_A_CHECKPOINT = {
    "flow_id": "3564d69e-8862-46cd-8e76-4ad0d43dcc3c",
    "execution_uuid": "67f1678c-f3cb-4571-8b39-fc6a4d4726fc",
    "metadata": {
        "chainslo_run": "3564d69e-8862-46cd-8e76-4ad0d43dcc3c:1835fe25-15a5-452a-9229-1a3ea4d505ef"
    },
}


@pytest.mark.parametrize(
    ("saved", "run"),
    [
        (PAUSE, "9c68ca9222630c819e98bb76e19f99dc"),
        (AFTER_A_CHECKPOINT, "6ad2ae17c513e352675f1f1d4562fb7e"),
    ],
)
def test_a_flows_pause(wire, tmp_path, saved, run):
    pause = PendingFeedbackContext(
        flow_class="Approval", method_name="review", method_output="", message="Publish?", **saved
    )
    store = SQLiteFlowPersistence(str(tmp_path / "flows.db"))
    store.save_pending_feedback(pause.flow_id, pause, {"id": pause.flow_id})

    Approval.from_pending(pause.flow_id, store).resume("yes")

    assert attempts(wire) == [(run, "completed")]
