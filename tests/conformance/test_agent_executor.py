import asyncio
import importlib
from importlib.util import find_spec

from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool as as_tool
from langchain_openai import ChatOpenAI

from tests.conformance.checks import *  # noqa: F403
from tests.conformance.driver import QUESTION, Driver, lookup, named
from tests.conformance.model import MODEL, Say, Use, model, uses
from tests.conformance.scenarios import conformance, endless

classic = importlib.import_module(
    "langchain_classic.agents" if find_spec("langchain_classic") else "langchain.agents"
)
PROMPT = ChatPromptTemplate([("user", "{input}"), ("placeholder", "{agent_scratchpad}")])
ASKED = {"input": QUESTION}


class AgentExecutor(Driver):
    title, framework, cap = "Classic LangChain", "langchain", "max_iterations"
    raises_tool_errors = True

    def build(self, chain, url, tool=lookup, *, rounds=20, needs_approval=False, **options):
        chat = ChatOpenAI(model=MODEL, base_url=url, api_key="k", stream_usage=True)
        tools = [as_tool(tool)]
        agent = classic.create_tool_calling_agent(chat, tools, PROMPT)
        return classic.AgentExecutor(
            name=chain, agent=agent, tools=tools, max_iterations=rounds + 1, **options
        )

    def call(self, agent):
        return agent.invoke(ASKED)["output"]

    async def acall(self, agent):
        return (await agent.ainvoke(ASKED))["output"]

    def stream(self, agent):
        return agent.astream(ASKED)


DRIVER = AgentExecutor()
cases, build = conformance(DRIVER), DRIVER.build


@cases.add(runs=[{"outcome": "limited", "cap": "max_iterations", "tool_calls": 2}] * 2)
def the_second_loop_hits_the_cap(chain):
    with model(endless()) as served:
        list(build(chain, served.url, rounds=1).stream(ASKED))
        list(build(chain, served.url, rounds=1).iter(ASKED))


@cases.add(outcome="limited", cap="max_execution_time")
async def the_time_limit_cancels_a_call(chain):
    async def lookup(key: str) -> str:
        await asyncio.Event().wait()

    with model(uses(1)) as served:
        await DRIVER.acall(build(chain, served.url, named(lookup), max_execution_time=0.3))


@cases.add(outcome="failed", error_type="TimeoutError", stopped_tool="lookup")
async def a_tools_own_time_out_is_no_cap(chain):
    async def lookup(key: str) -> str:
        raise TimeoutError

    with model(uses(1)) as served:
        answer = await DRIVER.acall(build(chain, served.url, named(lookup)))
    assert answer.startswith("Agent stopped")


@cases.add(outcome="completed", tools=["nothing:failed"])
def an_unknown_tool_is_a_failed_call(chain):
    with model(Use("nothing"), Say()) as served:
        DRIVER.call(build(chain, served.url))


@cases.add(outcome="completed")
def an_answer_that_sounds_like_the_cap_is_none(chain):
    with model(Say("Agent stopped due to max iterations.")) as served:
        DRIVER.call(build(chain, served.url))


test_case = cases.test()
