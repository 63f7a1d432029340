"""Workflow nodes. ADK has no public hook for them, so this holds all the private names we use."""

from collections.abc import Callable
from typing import Any

from chainslo._frameworks.adk.frames import Frame, cause_of, frame_around, open_frame
from chainslo._frameworks.hooks import Hooks
from chainslo._guard import guard, guarded
from chainslo._tracker import Scope, Step, current, inside, is_enabled


def install(hooks: Hooks) -> None:
    hooks.wrap(
        "google.adk.workflow._node_runner:NodeRunner._execute_node",
        _wrap_execute,
        lost="workflow nodes other than agents are not steps",
    )
    hooks.wrap(
        "google.adk.workflow._dynamic_node_scheduler:create_mock_context",
        _wrap_replay,
        lost="a node that asked for input does not count as done once it is answered",
    )


def _wrap_execute(original: Callable[..., Any]) -> Callable[..., Any]:
    async def execute_node(runner: Any, *args: Any, **kwargs: Any) -> Any:
        frame = _open(args[0] if args else kwargs.get("ctx")) if is_enabled() else None
        if frame is None:
            return await original(runner, *args, **kwargs)
        try:
            with inside(frame.scope):
                result = await original(runner, *args, **kwargs)
        except BaseException as error:
            _end(frame, error)
            raise
        _end(frame, None)
        return result

    return execute_node


@guarded
def _open(context: Any) -> Frame | None:
    path = context.node_path
    frame = open_frame(context.node, context.get_invocation_context(), key=path)
    if frame is not None:
        frame.context, frame.run.nodes[path] = context, frame
    return frame


@guarded
def _end(frame: Frame, error: BaseException | None) -> None:
    frame.run.nodes.pop(frame.context.node_path, None)
    # A workflow does not raise its node's error, but leaves it on the context.
    frame.end(cause_of(error) if error else frame.context.error)


def _wrap_replay(original: Callable[..., Any]) -> Callable[..., Any]:
    def create_mock_context(*args: Any, **kwargs: Any) -> Any:
        context = original(*args, **kwargs)
        with guard:
            _replay(context)
        return context

    return create_mock_context


def _replay(context: Any) -> None:
    """On resume ADK skips a node: it has run before, or its answer stands in for its output."""
    parent = current()
    if (outer := frame_around(parent)) is None or parent is None:
        return
    run, name = outer.run, context.node.name
    run.begin(context.get_invocation_context())
    if name == outer.node.name:
        scope = Scope(parent)
    elif context.node_path in run.answered_nodes:
        scope = Step(parent, name, replayed=True)
    else:
        scope = Scope(parent, at=name)
    frame = Frame(run, context.node, scope, outer)
    frame.context = context
    frame.end()
