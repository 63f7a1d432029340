"""Runs that CrewAI calls successes, judged by the chain's required steps and tools."""

import pytest
from crewai.hooks import register_before_tool_call_hook, unregister_before_tool_call_hook
from crewai.tasks.conditional_task import ConditionalTask
from crewai.tools import tool
from crewai.tools.tool_failure import ToolFailure

from tests.instrumentation.cases import Cases
from tests.instrumentation.crewai.flows import Approval, Routed
from tests.instrumentation.crewai.scripts import (
    agent,
    crew,
    pipeline,
    run_with_tools,
    task,
    use,
    write_use,
)

cases = Cases()

MUST_POST = {"required_tools": ["post_to_slack"]}
NEVER_POSTED = {"outcome": "incomplete", "stopped_at": "post_to_slack"}


@cases.add(outcome="incomplete", stopped_at="notify", rules={"required_steps": ["notify"]})
def a_required_task_is_skipped(chain):
    notify = ConditionalTask(
        name="notify",
        description="Notify",
        expected_output="Text",
        agent=agent(),
        condition=lambda output: False,
    )
    crew(chain, task("write", agent()), notify).kickoff()


@cases.add(
    runs=[{"outcome": "failed"}, {"outcome": "completed", "model_calls": 1}],
    rules={"required_steps": ["research", "write"]},
)
def a_replay_is_a_new_run_that_counts_the_tasks_it_skips(chain):
    team = pipeline(chain, after_kickoff_callbacks=[lambda output: 1 / 0])
    with pytest.raises(ZeroDivisionError):
        team.kickoff()
    team.replay(str(team.tasks[1].id))


@cases.add(
    runs=[{"outcome": "completed"}, {"outcome": "incomplete", "stopped_at": "notify"}],
    rules={"required_steps": ["notify"]},
)
def a_label_with_no_listener(chain):
    for label in ("send", "skip"):
        Routed(name=chain).kickoff({"label": label})


@cases.add(outcome="completed", rules={"required_steps": ["draft", "review", "publish"]})
def a_method_that_paused_succeeds_on_the_resume(chain):
    pending = Approval(name=chain).kickoff()
    Approval.from_pending(pending.context.flow_id).resume("yes")


@tool("Post to Slack")
def refusing_slack(text: str) -> ToolFailure:
    """Post a message."""
    return ToolFailure(message="no such channel")


@cases.add(runs=[{"outcome": "completed", "tools": ["post_to_slack"]}] * 2, rules=MUST_POST)
def a_tool_has_one_name_however_the_model_calls_it(chain):
    run_with_tools(chain, use("post_to_slack", text="hi"))
    run_with_tools(chain, write_use("Post to Slak", text="hi"), native=False)


@cases.add(**NEVER_POSTED, tool_calls=0, rules=MUST_POST)
def an_agent_that_only_says_it_posted(chain):
    run_with_tools(chain)


@cases.add(**NEVER_POSTED, tools=["post_to_slack:failed"], rules=MUST_POST)
def a_tool_that_raises(chain):
    run_with_tools(chain, use("post_to_slack", text="boom"))


@cases.add(**NEVER_POSTED, tools=["post_to_slack:failed"] * 3, runaway=False, rules=MUST_POST)
def crewai_retries_a_tool_called_in_prose(chain):
    run_with_tools(chain, write_use("post_to_slack", text="boom"), native=False)


@cases.add(runs=[NEVER_POSTED] * 3, rules=MUST_POST)
def a_tool_that_returns_its_failure(chain):
    run_with_tools(chain, use("post_to_slack", text="hi"), tools=[refusing_slack])
    ignoring = {"tools": [refusing_slack], "tool_failure_policy": "ignore"}
    run_with_tools(chain, use("post_to_slack", text="hi"), **ignoring)
    run_with_tools(chain, *[write_use("post_to_slack", text="hi")] * 2, native=False, **ignoring)


@cases.add(**NEVER_POSTED, tools=["post_to_slack:failed"], rules=MUST_POST)
def a_tool_that_a_hook_blocks(chain):
    def block(context):
        return False

    register_before_tool_call_hook(block)
    try:
        run_with_tools(chain, use("post_to_slack", text="hi"))
    finally:
        unregister_before_tool_call_hook(block)


test_case = cases.test()
