"""Runs that end without an error: the healthy ones first, then their quiet endings."""

import asyncio
import contextlib
import itertools
import threading
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelFallbackMiddleware,
    before_model,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.managed import IsLastStep
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send
from pydantic import BaseModel

import chainslo
from tests.instrumentation.cases import Cases
from tests.instrumentation.langgraph.graphs import (
    QUESTION,
    Scripted,
    asks,
    builder,
    calls,
    chat,
    line,
    model,
    ok,
    says,
    thread,
)
from tests.instrumentation.provider import USAGE, chunks, completion, provider

cases = Cases()

SOUND = {"outcome": "completed", "ending": None}
ANSWER = "The refund was sent this morning, and should arrive within three working days."
CUT_OFF = says("The refund was sent this morning, and should", finish="length")
BROKEN_CALL = says("", invalid_tool_calls=[{"name": "post", "args": '{"a', "id": "1", "error": ""}])


def ended(outcome, ending, **fields):
    return {"outcome": outcome, "ending": ending, "error_type": ending, **fields}


class Verdict(BaseModel):
    valid: bool


STRUCTURED = ToolStrategy(Verdict)


def returning(result, name="post", **options):
    def function() -> object:
        """A tool."""
        if isinstance(result, ToolException):
            raise result
        return result() if callable(result) else result

    made = tool(name, **options)(function)
    made.handle_tool_error = True
    return made


def agent(name, *script, tools=None, **options):
    return create_agent(model(*script), tools or [returning("posted")], name=name, **options)


def joined(name, route):
    """`send` waits for `draft` and `approve`."""
    graph = builder(draft=ok, review=ok, approve=ok, reject=ok, send=ok)
    graph.add_edge(START, "draft").add_edge(START, "review")
    graph.add_conditional_edges("review", lambda state: route)
    return graph.add_edge(["draft", "approve"], "send").compile(name=name)


class Counting(MessagesState):
    is_last_step: IsLastStep


def counting_its_steps(name, *script):
    llm = model(*script)

    def think(state):
        reply = llm.invoke(state["messages"])
        return {
            "messages": [
                AIMessage("Sorry") if state["is_last_step"] and reply.tool_calls else reply
            ]
        }

    graph = StateGraph(Counting).add_node(think).add_node("tools", ToolNode([returning("ok")]))
    graph.add_edge(START, "think").add_edge("tools", "think")
    return graph.add_conditional_edges("think", tools_condition).compile(name=name)


# Healthy runs


@cases.add(**SOUND)
def a_last_act_that_is_a_return_direct_tool(chain):
    agent(chain, calls("post"), tools=[returning("posted", return_direct=True)]).invoke(QUESTION)


@cases.add(**SOUND)
def it_posts_and_then_says_nothing(chain):
    agent(chain, calls("post"), says("")).invoke(QUESTION)


@cases.add(**SOUND, model_errors=1)
def a_working_fallback_model(chain):
    agent(chain, TimeoutError(), middleware=[ModelFallbackMiddleware(model())]).invoke(QUESTION)


@cases.add(outcome="completed", ending="last_model_error", error_type=None)
def a_failed_title_call_beside_a_good_answer(chain):
    def title(state):
        with contextlib.suppress(TimeoutError):
            model(TimeoutError()).invoke("title?")

    line(chain, answer=asks(model(says(ANSWER))), title=title).invoke({})


@cases.add(**SOUND)
def a_title_that_is_cut_off_beside_a_good_answer(chain):
    title = asks(model(says("Refund sent", finish="length")))
    line(chain, answer=asks(model(says(ANSWER))), title=title).invoke({})


@cases.add(**SOUND)
def a_one_token_classifier(chain):
    with provider(completion("yes", "length")) as server:
        line(chain, classify=asks(chat(server.url, max_tokens=1))).invoke({})


@cases.add(**SOUND)
def extraction_by_tool_call(chain):
    llm = model(calls("Verdict", valid=True))
    line(chain, extract=lambda state: {"log": llm.invoke("?").tool_calls}).invoke({})


@cases.add(**SOUND)
def structured_output_that_is_returned(chain):
    agent(chain, calls("Verdict", valid=True), response_format=STRUCTURED).invoke(QUESTION)


@cases.add(**SOUND)
def a_guard_that_answers_in_place_of_structured_output(chain):
    @before_model(can_jump_to=["end"])
    def refuse(state, runtime):
        return {"messages": [AIMessage("I cannot help with that.")], "jump_to": "end"}

    agent(chain, response_format=STRUCTURED, middleware=[refuse]).invoke(QUESTION)


@cases.add(**SOUND)
def a_reply_that_a_later_one_made_up_for(chain):
    line(chain, draft=asks(model(CUT_OFF)), redo=asks(model(says(ANSWER)))).invoke({})


@cases.add(**SOUND)
def an_inner_agent_that_says_nothing(chain):
    inner = returning(lambda: agent("inner", says("")).invoke(QUESTION)["messages"][-1].content)
    agent(chain, calls("post"), says(ANSWER), tools=[inner]).invoke(QUESTION)


@cases.add(**SOUND)
def prose_that_mentions_a_tool(chain):
    agent(chain, says("I can post(it) for you, if you want me to use post.")).invoke(QUESTION)


@cases.add(runs=[SOUND] * 3)
def a_join_that_fires_or_is_left_half_filled_on_purpose(chain):
    for route in ("approve", "reject", END):
        joined(chain, route).invoke({})


@cases.add(runs=[SOUND] * 3)
def a_hand_off_to_the_end_by_any_name(chain):
    for end in (END, "END", "done"):
        line(chain, triage=lambda state, end=end: Command(goto=end)).invoke({})


@cases.add(**SOUND, attempts=2)
def a_rejected_approval(chain):
    options = {"middleware": [HumanInTheLoopMiddleware({"post": True})]}
    graph = agent(chain, calls("post"), says(), checkpointer=InMemorySaver(), **options)
    graph.invoke(QUESTION, config := thread())
    graph.invoke(Command(resume={"decisions": [{"type": "reject"}]}), config)


@cases.add(**SOUND)
def an_answer_on_the_last_step(chain):
    counting_its_steps(chain, calls("post"), says()).invoke(QUESTION, {"recursion_limit": 4})


@cases.add(**SOUND, tool_errors=0, rules={"required_tools": ["post"]})
def an_error_field_that_is_null(chain):
    agent(chain, calls("post"), says(), tools=[returning({"error": None})]).invoke(QUESTION)


@cases.add(**SOUND, tool_errors=1, rules={"required_tools": ["post"]})
def a_log_search_that_finds_an_error(chain):
    search = returning("Error: disk full", return_direct=True)
    agent(chain, calls("post"), tools=[search]).invoke(QUESTION)


@cases.add(**SOUND, tool_errors=0, rules={"required_tools": ["post"], "tool_results_ok": ["post"]})
def a_tool_whose_errors_are_its_results(chain):
    status = returning({"status": "error"}, return_direct=True)
    agent(chain, calls("post"), tools=[status]).invoke(QUESTION)


@cases.add(**SOUND, tool_calls=1)
def a_tool_that_only_calls_another(chain):
    search = returning(lambda: returning("found", "tavily_search").invoke({}))
    agent(chain, calls("post"), says(), tools=[search]).invoke(QUESTION)


class StreamsThenWaits(Scripted):
    """Its stream stays open after the finish reason, until the reader has gone."""

    gone: object = None

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        reply = self.script[0]
        asked = [{"name": "post", "args": "{}", "id": "1", "index": 0} for _ in reply.tool_calls]
        yield ChatGenerationChunk(message=AIMessageChunk("Sent", tool_call_chunks=asked))
        yield ChatGenerationChunk(
            message=AIMessageChunk("", response_metadata=reply.response_metadata)
        )
        assert self.gone.wait(30)


def leave_messages(make_graph, reply, *, at="finish_reason"):
    llm = StreamsThenWaits(script=[reply], gone=threading.Event())
    with chainslo.chain(make_graph(llm).name):
        stream = make_graph(llm).stream(QUESTION, stream_mode="messages")
        next(chunk for chunk, _ in stream if at is None or at in chunk.response_metadata)
    llm.gone.set()
    stream.close()


@cases.add(**SOUND, steps=["model"])
def a_reader_who_leaves_with_the_whole_answer(chain):
    leave_messages(lambda llm: create_agent(llm, [returning("ok")], name=chain), says())


@cases.add(runs=[{"outcome": "cancelled"}] * 3)
def a_reader_who_leaves_before_the_work_is_done(chain):
    leave_messages(lambda llm: create_agent(llm, name=chain), says(), at=None)
    leave_messages(lambda llm: create_agent(llm, [returning("ok")], name=chain), calls("post"))
    leave_messages(lambda llm: line(chain, answer=asks(llm), save=ok), says())


# Quiet endings


@cases.add(**ended("failed", "broken_tool_call", stopped_at="model"))
def the_only_reply_is_a_tool_call_with_broken_json(chain):
    agent(chain, BROKEN_CALL).invoke(QUESTION)


@cases.add(**ended("failed", "broken_tool_call"))
async def a_tool_call_written_as_text(chain):
    await agent(chain, says('<tool_call>{"name": "post", "arguments": {}}')).ainvoke(QUESTION)


@cases.add(**ended("failed", "empty_answer"))
def the_only_reply_is_empty(chain):
    agent(chain, says("")).invoke(QUESTION)


@cases.add(outcome="completed", ending="empty_answer", rules={"accept": ["empty_answer"]})
def an_ending_that_the_chain_accepts(chain):
    agent(chain, says("")).invoke(QUESTION)


@cases.add(**ended("failed", "missing_output"))
def prose_in_place_of_structured_output(chain):
    agent(chain, says(ANSWER), response_format=STRUCTURED).invoke(QUESTION)


@cases.add(runs=[ended("failed", "tool_error_as_answer", stopped_tool="post")] * 2)
def a_return_direct_tool_that_fails(chain):
    for result in (ToolException("down"), {"error": "down"}):
        agent(chain, calls("post"), tools=[returning(result, return_direct=True)]).invoke(QUESTION)


@cases.add(runs=[ended("limited", "answer_cut_off")] * 2)
def an_answer_that_stops_at_the_token_limit(chain):
    agent(chain, CUT_OFF).invoke(QUESTION)
    line(chain, answer=asks(model(CUT_OFF)), save=ok).invoke({})


@cases.add(**ended("limited", "last_step", stopped_at="think"))
def a_node_that_drops_tool_calls_on_the_last_step(chain):
    counting_its_steps(chain, calls("post")).invoke(QUESTION, {"recursion_limit": 4})


@cases.add(runs=[ended("incomplete", "dead_end", stopped_at="triage")] * 2)
def a_hand_off_that_names_nothing(chain):
    for goto in ("biling", Send("biling", {})):
        graph = builder(triage=lambda state, goto=goto: Command(goto=goto), billing=ok)
        graph.add_edge(START, "triage").compile(name=chain).invoke({})


@cases.add(**ended("incomplete", "dead_end", stopped_at="send"))
def a_join_of_two_nodes_of_which_one_never_runs(chain):
    graph = builder(draft=ok, approve=ok, send=ok).add_edge(["draft", "approve"], "send")
    graph.add_conditional_edges(START, lambda state: "draft").compile(name=chain).invoke({})


@cases.add(runs=[ended("failed", "broken_answer")] * 2)
def an_answer_that_broke_off(chain):
    agent(chain, says("The refund was", finish="error")).invoke(QUESTION)
    with provider(chunks("The refund", " was")[:2]) as server:
        list(create_agent(chat(server.url), name=chain).stream(QUESTION, stream_mode="messages"))


@cases.add(outcome="failed", ending="no_model_answer", stopped_at="write")
def the_only_model_call_fails_and_is_caught(chain):
    def write(state):
        try:
            return asks(chat(server.url))(state)
        except Exception:
            return {"log": ["Error generating report"]}

    with provider(400) as server:
        line(chain, write=write).invoke({})


@cases.add(
    runs=[{"outcome": "incomplete", "tool_errors": 1, "stopped_tool": "post"}] * 3,
    rules={"required_tools": ["post"]},
)
def a_required_tool_that_returns_an_error(chain):
    for result in ({"status": "error"}, {"error": ValueError()}, ValueError("no")):
        agent(chain, calls("post"), says(), tools=[returning(result)]).invoke(QUESTION)


@cases.add(tool_errors=1)
def a_command_that_holds_an_error_message(chain):
    said = ToolMessage("no", tool_call_id="1", status="error")
    with chainslo.chain(chain):
        returning(Command(update={"messages": [said]})).invoke({})


@cases.add(outcome="completed", runaway=True)
def one_call_refused_30_times_with_a_new_request_id(chain):
    refuse = returning(lambda: f"Refused (request id {uuid4().hex}0)")
    agent(chain, *[calls("post")] * 30, says(), tools=[refuse]).invoke(QUESTION)


# Streams and their usage


def streamed(chain, events):
    with provider(events) as server:
        list(create_agent(chat(server.url), name=chain).stream(QUESTION, stream_mode="messages"))


@cases.add(**SOUND, input_tokens=1000, output_tokens=20)
def chunks_that_each_repeat_the_running_usage(chain):
    *events, finish, _ = chunks(*"a" * 20)
    totals = ({"prompt_tokens": 1000, "completion_tokens": n} for n in itertools.count(1))
    streamed(chain, [*({**event, "usage": next(totals)} for event in events), finish])


@cases.add(**SOUND, unpriced_calls=0, input_tokens=USAGE["prompt_tokens"])
def a_finish_chunk_that_is_sent_twice(chain):
    text, finish, usage = chunks("done")
    streamed(chain, [text, finish, finish, usage])


class HangsAfterItsInput(Scripted):
    async def _astream(self, messages, stop=None, run_manager=None, **kwargs):
        usage = {"input_tokens": 1000, "output_tokens": 1, "total_tokens": 1001}
        yield ChatGenerationChunk(message=AIMessageChunk("The", usage_metadata=usage))
        await asyncio.Event().wait()


@cases.add(models=["model:cancelled"], input_tokens=1000, unpriced_calls=0)
async def a_client_that_disconnects_is_billed_for_what_was_reported(chain):
    graph = create_agent(HangsAfterItsInput(script=[]))
    with chainslo.chain(chain):
        async with contextlib.aclosing(graph.astream_events(QUESTION)) as events:
            async for event in events:
                if event["event"] == "on_chat_model_stream":
                    break


test_case = cases.test()
