"""LangGraph under OpenInference, or with the argument `openllmetry`, under that."""

import sys
from contextlib import suppress
from typing import Annotated, Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import InjectedToolCallId, StructuredTool, ToolException
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, RetryPolicy, interrupt

from tests.producers import script
from tests.producers.programs.recorder import case, cases_of_endings, http_request, record

if "openllmetry" in sys.argv:
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor

    LangchainInstrumentor().instrument()
else:
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()

# OpenLLMetry patches this name, so it has to be imported afterwards.
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelCallLimitMiddleware

QUESTION = {"messages": [("user", script.PROMPT)]}


class Scripted(BaseChatModel):
    turns: Any
    model_name: str = "gpt-4o-mini"

    @property
    def _llm_type(self):
        return "scripted"

    def _get_ls_params(self, stop=None, **options):
        return {"ls_provider": "openai", "ls_model_name": self.model_name, "ls_model_type": "chat"}

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        turn = next(self.turns)
        call = {"name": turn.tool, "args": {"query": turn.query}, "id": uuid4().hex}
        message = AIMessage(
            "" if turn.tool else turn.text,
            tool_calls=[call] if turn.tool else [],
            invalid_tool_calls=[{**call, "args": "{"}] if turn.query == "malformed" else [],
            usage_metadata={
                "input_tokens": turn.usage.input,
                "output_tokens": turn.usage.output,
                "total_tokens": turn.usage.input + turn.usage.output,
                "input_token_details": {"cache_read": turn.usage.cached},
                "output_token_details": {"reasoning": turn.usage.reasoning},
            },
        )
        info = {"finish_reason": "length" if turn.is_cut_off else "stop"}
        return ChatResult(generations=[ChatGeneration(message=message, generation_info=info)])


def expert(query: str) -> str:
    """Ask the expert."""
    return agent(script.LOOK_UP, "expert").invoke(QUESTION)["messages"][-1].content


def agent(turns, name="support", **options):
    return create_agent(Scripted(turns=iter(turns)), [script.lookup, expert], name=name, **options)


def graph(*nodes, name="support", checkpointer=None):
    builder = StateGraph(MessagesState).add_sequence(nodes)
    builder.add_conditional_edges(START, lambda state: nodes[0][0])
    return builder.compile(name=name, checkpointer=checkpointer)


def answer(state):
    return {"messages": [Scripted(turns=iter([script.ANSWER])).invoke(state["messages"])]}


def broken(state):
    script.lookup(f"broken {script.SECRET}")


@case
def success():
    agent(script.LOOK_UP, middleware=[ModelCallLimitMiddleware(run_limit=9)]).invoke(QUESTION)


@case
def failure():
    with suppress(ConnectionError):
        graph(("research", answer), ("publish", broken)).invoke(QUESTION)


@case
def nested():
    agent(script.DELEGATE).invoke(QUESTION)


@case
def two_runs():
    with http_request():
        agent(script.LOOK_UP).invoke(QUESTION)
        agent([script.ANSWER], "review").invoke(QUESTION)


@case
def loop():
    agent(script.LOOP).invoke(QUESTION)


@case
def pages():
    agent(script.PAGES).invoke(QUESTION)


@case
def thinking():
    agent(script.THINK).invoke(QUESTION)


@case
def unnamed():
    graph(("research", answer), name=None).invoke(QUESTION)


@case
async def subgraph_failure():
    inner = graph(("draft", answer), ("send", broken), name="publish")
    with suppress(ConnectionError):
        await graph(("research", answer), ("publish", inner)).ainvoke(QUESTION)


@case
def retried():
    tries = iter([broken, answer])
    builder = StateGraph(MessagesState).add_edge(START, "research")
    policy = RetryPolicy(initial_interval=0, jitter=False)
    builder.add_node("research", lambda state: next(tries)(state), retry_policy=policy)
    builder.compile(name="support").invoke(QUESTION)


@case
def pause():
    def approve(state):
        interrupt(script.PROMPT)

    paused = graph(("research", answer), ("approve", approve), checkpointer=InMemorySaver())
    paused.invoke(QUESTION, {"configurable": {"thread_id": "chat-1"}})


@case
def resumed():
    def approve(state):
        interrupt(script.PROMPT)

    steps = ("research", answer), ("approve", approve), ("publish", answer)
    paused = graph(*steps, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "chat-2"}}
    paused.invoke(QUESTION, config)
    paused.invoke(Command(resume=True), config)


@case
def approved_tool():
    asks = HumanInTheLoopMiddleware({"lookup": True})
    paused = agent(script.LOOK_UP, middleware=[asks], checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "chat-3"}}
    paused.invoke(QUESTION, config)
    paused.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)


@case
def malformed_call():
    agent([script.Turn(query="malformed", text="")]).invoke(QUESTION)


def with_tool(turns, function, **options):
    tool = StructuredTool.from_function(function, name="lookup", description="Look.", **options)
    create_agent(Scripted(turns=iter(turns)), [tool], name="support").invoke(QUESTION)


def refuse(query: str) -> str:
    raise ToolException(script.SECRET)


@case
def handled_tool_error():
    with_tool(script.LOOK_UP, refuse, handle_tool_error=True)


@case
def direct_result():
    with_tool(script.LOOK_UP, script.lookup, return_direct=True)


@case
def direct_error():
    with_tool(script.LOOK_UP, refuse, handle_tool_error=True, return_direct=True)


@case
def tool_failure():
    with suppress(ConnectionError):
        agent(script.BREAK).invoke(QUESTION)


@case
def endless_hand_offs():
    def hand_off(
        query: str,
        state: Annotated[dict, InjectedState],
        tool_call_id: Annotated[str, InjectedToolCallId],
    ):
        done = ToolMessage("Transferred", tool_call_id=tool_call_id)
        history = {"messages": [*state["messages"], done]}
        return Command(goto="desk", graph=Command.PARENT, update=history)

    tool = StructuredTool.from_function(hand_off, name="transfer", description="Hand off.")
    turns = iter([*[script.Turn("transfer")] * 4, script.ANSWER])
    graph(("desk", create_agent(Scripted(turns=turns), [tool], name="desk"))).invoke(QUESTION)


cases_of_endings(lambda turns: agent(turns).ainvoke(QUESTION))


@case
def left_at_the_answer():
    for update in graph(("research", answer)).stream(QUESTION):
        if "research" in update:
            break


@case
def handoff():
    inner = graph(("route", lambda state: Command(goto="publish", graph=Command.PARENT)))
    builder = StateGraph(MessagesState).add_node("triage", inner).add_node("publish", answer)
    builder.add_edge(START, "triage").compile(name="support").invoke(QUESTION)


@case
def labelled():
    metadata = {"chainslo.chain": "refunds", "chainslo.label.tenant": "acme", "note": script.SECRET}
    graph(("research", answer), name=None).invoke(QUESTION, {"metadata": metadata})


@case
def plain_chain():
    prompt = ChatPromptTemplate([("user", script.PROMPT)])
    (prompt | Scripted(turns=iter([script.ANSWER]))).invoke({})


@case
def lone_model_call():
    with http_request():
        Scripted(turns=iter([script.ANSWER])).invoke(script.PROMPT)


record()
