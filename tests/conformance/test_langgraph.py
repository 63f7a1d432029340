import asyncio
import base64
import pickle

from langchain_core.tools import tool as as_tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolNode, create_react_agent

from tests.conformance.checks import *  # noqa: F403
from tests.conformance.driver import QUESTION, Driver, drain, lookup
from tests.conformance.model import MODEL
from tests.conformance.scenarios import conformance

ASKED = {"messages": [("user", QUESTION)]}
THREAD = {"configurable": {"thread_id": "t"}}


class LangGraph(Driver):
    title, framework, cap = "LangGraph", "langgraph", "recursion_limit"
    can_pause = True

    def build(self, chain, url, tool=lookup, *, rounds=20, needs_approval=False):
        graph = create_react_agent(
            ChatOpenAI(model=MODEL, base_url=url, api_key="k", stream_usage=True),
            ToolNode([as_tool(tool)], handle_tool_errors=True),
            name=chain,
            checkpointer=InMemorySaver(),
            interrupt_before=["tools"] * needs_approval,
        )
        return graph.with_config(THREAD, recursion_limit=2 * rounds + 2)

    def call(self, agent, given=ASKED):
        return agent.invoke(given)["messages"][-1].content

    async def acall(self, agent, given=ASKED):
        return (await agent.ainvoke(given))["messages"][-1].content

    def stream(self, agent, given=ASKED):
        return agent.astream(given)

    def pause(self, agent, mode):
        self.run(agent, mode)
        saved = agent.checkpointer.get_tuple(THREAD)
        return base64.b64encode(pickle.dumps((saved.checkpoint, saved.metadata))).decode()

    def resume(self, agent, state, mode):
        checkpoint, metadata = pickle.loads(base64.b64decode(state))
        place = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
        agent.checkpointer.put(place, checkpoint, metadata, checkpoint["channel_versions"])
        if mode == "sync":
            return self.call(agent, None)
        return asyncio.run(drain(self.stream(agent, None)))


DRIVER = LangGraph()
cases = conformance(DRIVER)
test_case = cases.test()
