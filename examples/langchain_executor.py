"""An `AgentExecutor` that uses one tool. The model is scripted, so it needs no API key."""

from langchain_classic.agents import AgentExecutor, create_react_agent
from langchain_core.language_models import FakeListLLM
from langchain_core.prompts import PromptTemplate
from langchain_core.tools import tool

import chainslo

chainslo.instrument(service="examples")


@tool
def track(order: str) -> str:
    """Find an order."""
    return "shipped"


model = FakeListLLM(responses=["Action: track\nAction Input: 7", "Final Answer: It has shipped."])
prompt = PromptTemplate.from_template("{tools} {tool_names} {input} {agent_scratchpad}")
agent = create_react_agent(model, [track], prompt)
executor = AgentExecutor(name="order-status", agent=agent, tools=[track])
print(executor.invoke({"input": "Where is order 7?"})["output"])
