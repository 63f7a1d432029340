from contextlib import aclosing

import pytest
from openai import AsyncOpenAI
from semantic_kernel import Kernel
from semantic_kernel.agents import ChatCompletionAgent
from semantic_kernel.connectors.ai import FunctionChoiceBehavior
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
from semantic_kernel.exceptions import OperationCancelledException
from semantic_kernel.functions import kernel_function
from semantic_kernel.utils.telemetry.agent_diagnostics import decorators as agent_tracing
from semantic_kernel.utils.telemetry.model_diagnostics import decorators as model_tracing

import chainslo
from tests.conformance.checks import *  # noqa: F403
from tests.conformance.driver import QUESTION, Driver, lookup, named
from tests.conformance.model import MODEL, Say, Use, model, uses
from tests.conformance.scenarios import conformance


def kernel_of(url, tool=lookup):
    kernel = Kernel()
    kernel.add_service(
        OpenAIChatCompletion(MODEL, async_client=AsyncOpenAI(base_url=url, api_key="k"))
    )
    kernel.add_function("shop", kernel_function(tool))
    return kernel


class SemanticKernel(Driver):
    title, framework, cap = "Semantic Kernel", "semantic-kernel", "maximum_auto_invoke_attempts"
    modes = ("async", "stream")

    def build(self, chain, url, tool=lookup, *, rounds=20, needs_approval=False):
        behaviour = FunctionChoiceBehavior.Auto(maximum_auto_invoke_attempts=rounds + 1)
        kernel = kernel_of(url, tool)
        return ChatCompletionAgent(name=chain, kernel=kernel, function_choice_behavior=behaviour)

    async def acall(self, agent):
        return (await agent.get_response(QUESTION)).message.content

    async def stream(self, agent):
        async with aclosing(agent.invoke_stream(QUESTION)) as items:
            async for item in items:
                if item.message.content:
                    yield item

    def trace_by_itself(self):
        for module in (agent_tracing, model_tracing):
            module.MODEL_DIAGNOSTICS_SETTINGS.enable_otel_diagnostics = True


DRIVER = SemanticKernel()
cases, build = conformance(DRIVER), DRIVER.build


@cases.add(outcome="completed")
async def the_reader_of_invoke_takes_the_answer_and_leaves(chain):
    with model(Say()) as served:
        async with aclosing(build(chain, served.url).invoke(QUESTION)) as items:
            await anext(items)


@cases.add(outcome="completed", tool_calls=1)
async def one_forced_round_is_no_cap(chain):
    with model(uses(1), Say()) as served:
        agent = build(chain, served.url)
        agent.function_choice_behavior = FunctionChoiceBehavior.Required()
        await DRIVER.acall(agent)


@cases.add(outcome="completed", model_calls=1)
async def a_filter_ends_it_with_the_tools_result(chain):
    async def stop(context, next):
        await next(context)
        context.terminate = True

    with model(uses(1)) as served:
        agent = build(chain, served.url, rounds=0)
        agent.kernel.add_filter("auto_function_invocation", stop)
        await agent.get_response(QUESTION)


@cases.add(
    outcome="completed", tools=["nothing:failed", "lookup:failed", "expert"], steps=["expert"]
)
async def bad_calls_fail_and_an_agent_that_is_a_plugin_is_a_step(chain):
    with model(Use("nothing"), Use("lookup"), Use("expert", {"messages": "?"}), Say()) as served:
        agent = build(chain, served.url)
        agent.kernel.add_plugin(build("expert", served.url), "team")
        await DRIVER.acall(agent)


@cases.add(outcome="completed", framework="semantic-kernel", model_calls=1, tools=["lookup"])
async def a_bare_kernel_is_recorded_inside_a_chain(chain):
    with model(Say()) as served:
        kernel = kernel_of(served.url)
        await kernel.invoke_prompt(QUESTION)
        with chainslo.chain(chain):
            await kernel.invoke(plugin_name="shop", function_name="lookup", key="1")
            await kernel.invoke_prompt(QUESTION)


@cases.add(outcome="limited", cap="max_model_calls")
async def a_budget_gets_out_of_a_prompt_unwrapped(chain):
    budget = chainslo.Budget(max_model_calls=1)
    with model(Say()) as served, chainslo.chain(chain, budget=budget):
        await kernel_of(served.url).invoke_prompt(QUESTION)
        with pytest.raises(chainslo.BudgetExceeded):
            await kernel_of(served.url).invoke_prompt(QUESTION)


@cases.add(outcome="cancelled")
async def a_cancellation_that_the_kernel_turns_into_none(chain):
    def lookup(key: str) -> str:
        raise OperationCancelledException

    kernel = kernel_of("http://127.0.0.1:1", named(lookup))
    with chainslo.chain(chain):
        assert await kernel.invoke(plugin_name="shop", function_name="lookup", key="1") is None


test_case = cases.test()
