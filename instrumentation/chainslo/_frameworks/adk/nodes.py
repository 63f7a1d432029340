"""Opens the step of each agent and workflow node. For nodes, ADK has only private names."""

from typing import Any

from chainslo._errors import BudgetExceeded
from chainslo._frameworks.adk.frames import Frame
from chainslo._frameworks.adk.structure import kinds_of, path_between
from chainslo._frameworks.supported import ADK
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import FunctionCall, Meaning, Scope, StepScope, current
from chainslo._tracker.wrappers import async_call, async_stream

_MEANINGS = {
    "LlmCallsLimitExceededError": Meaning(Outcome.LIMITED, "max_llm_calls"),
    "NodeTimeoutError": Meaning(Outcome.LIMITED, "timeout"),
    "NodeInterruptedError": Meaning(Outcome.WAITING),
}


@ADK.classify
def _classify(error: BaseException) -> Meaning | None:
    return next((_MEANINGS[kind] for kind in kinds_of(error) if kind in _MEANINGS), None)


def _open(node: Any, invocation_context: Any, *, key: str | None) -> Frame | None:
    if (outer := Frame.around(parent := current())) is None or parent is None:
        return None
    outer.turn.begin(invocation_context)
    # Under a sequential, parallel or loop agent, an agent itself runs the peer or parent that it
    # transfers to. Its own step ends here, or each transfer would nest one deeper.
    while outer.scope is parent and outer.transfer == node.name and "LlmAgent" in outer.kinds:
        above, is_sub_agent = outer.outer, path_between(outer.node, node)
        if is_sub_agent or above is None or above.scope is not parent.parent:
            break
        outer.end()
        outer, parent = above, above.scope
    if node.name == outer.node.name and outer.scope is parent:
        scope = Scope(parent)  # the root, or the agent or the items inside a node
    else:
        # By its place in the tree, so that it has one name however the run got to it.
        scope = StepScope(parent, path_between(outer.node, node) or node.name, key=key)
    return Frame(scope, node, outer.turn, outer)


@ADK.observe(
    "google.adk.agents:BaseAgent.run_async",
    "google.adk.agents:BaseAgent.run_live",
    kind=async_stream,
    lost="agents are no steps",
)
def _run_agent(call: FunctionCall) -> Frame | None:
    context = call.argument(0, "parent_context")
    return _open(call.instance, context, key=context.branch)


@ADK.observe(
    "google.adk.workflow._node_runner:NodeRunner._execute_node",
    kind=async_call,
    lost="workflow nodes other than agents are not steps",
)
def _run_node(call: FunctionCall) -> Frame | None:
    context = call.argument(0, "ctx")
    if frame := _open(context.node, context.get_invocation_context(), key=context.node_path):
        frame.context, frame.turn.open_nodes[context.node_path] = context, frame
        frame.input = call.argument(1, "node_input")
    return frame


@ADK.after(
    "google.adk.workflow._dynamic_node_scheduler:create_mock_context",
    lost="a node that asked for input does not count as done once it is answered",
)
def _replay(call: FunctionCall, context: Any) -> None:
    """On resume ADK skips a node: it has run before, or its answer stands in for its output."""
    if (outer := Frame.around(parent := current())) is None or parent is None:
        return
    outer.turn.begin(context.get_invocation_context())
    if (name := context.node.name) == outer.node.name:
        scope = Scope(parent)
    elif context.node_path in outer.turn.answered_nodes:
        scope = StepScope(parent, name, replayed=True)
    else:
        scope = Scope(parent, at=name)
    frame = Frame(scope, context.node, outer.turn, outer)
    frame.context = context
    frame.end()


@ADK.replace(
    "google.adk.workflow:RetryConfig.should_retry",
    lost="a node that a budget has stopped waits out its retries",
)
def _should_retry(should_retry: Any, config: Any, args: Any, kwargs: Any) -> Any:
    is_refusal = any(isinstance(each, BudgetExceeded) for each in (*args, *kwargs.values()))
    return not is_refusal and should_retry(*args, **kwargs)
