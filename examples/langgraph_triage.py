"""A LangGraph graph that pauses for a person. The model is scripted, so no API key is needed."""

from typing import TypedDict

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

import chainslo

chainslo.instrument(service="examples", budget=chainslo.Budget(max_model_calls=10))

answer = AIMessage(
    "Please update to 2.4.1.",
    usage_metadata={"input_tokens": 420, "output_tokens": 35, "total_tokens": 455},
    response_metadata={"model_name": "gpt-4o-mini"},
)
model = GenericFakeChatModel(messages=iter([answer]))


class Ticket(TypedDict, total=False):
    question: str
    reply: str
    approved: bool


def draft(ticket: Ticket) -> Ticket:
    return {"reply": model.invoke(ticket["question"]).text}


def review(ticket: Ticket) -> Ticket:
    return {"approved": interrupt(ticket["reply"])}


def send(ticket: Ticket) -> None:
    print("sent:" if ticket["approved"] else "withheld:", ticket["reply"])


graph = (
    StateGraph(Ticket)
    .add_sequence([draft, review, send])
    .add_edge(START, "draft")
    .compile(name="triage", checkpointer=InMemorySaver())
)

thread = {"configurable": {"thread_id": "ticket-1"}}
graph.invoke({"question": "Why does export crash?"}, thread)  # the run is waiting
graph.invoke(Command(resume=True), thread)  # the same run, now completed
