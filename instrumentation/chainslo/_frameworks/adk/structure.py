"""What the shape of an agent tree or a workflow says about a run of it."""

import ast
import functools
import inspect
import textwrap
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any

from chainslo._frameworks.kit.fields import class_names, field
from chainslo._frameworks.kit.routes import is_dead_end
from chainslo._judging.vocabulary import STEP_SEPARATOR

_DEFAULT_ROUTE = "__DEFAULT__"
_PACKAGE = "google.adk."


def kinds_of(thing: object) -> list[str]:
    return class_names(thing, _PACKAGE)


def cause_of(error: BaseException) -> BaseException:
    """A dynamic node's error reaches its caller in a wrapper that does not chain it."""
    while "DynamicNodeFailError" in kinds_of(error):
        error = vars(error)["error"]
    return error


def sub_agents(node: Any) -> list[str]:
    return [agent.name for agent in getattr(node, "sub_agents", ())]


def path_between(ancestor: Any, agent: Any) -> str | None:
    """The steps from an agent down to one of its sub-agents. By name, since ADK copies agents."""
    names = [agent.name]
    while (agent := getattr(agent, "parent_agent", None)) is not None:
        if agent.name == ancestor.name:
            return STEP_SEPARATOR.join(reversed(names))
        names.append(agent.name)
    return None


def successors(workflow: Any, name: str, route: object) -> list[str]:
    """The nodes that follow one that chose `route`. ADK's own method for this logs warnings."""
    edges = [edge for edge in workflow.graph.edges if edge.from_node.name == name]
    chosen = [edge for edge in edges if _routes(edge.route) & _routes(route)]
    chosen = chosen or [edge for edge in edges if edge.route == _DEFAULT_ROUTE]
    return [edge.to_node.name for edge in chosen + [edge for edge in edges if edge.route is None]]


def dead_end(workflow: Any, routes: Mapping[str, object]) -> str | None:
    """The node whose route names nothing, or the join at which every branch stopped.

    `routes` holds each node that ran, with the route that it last chose.
    """
    following = {name: successors(workflow, name, route) for name, route in routes.items()}
    for name, route in routes.items():
        edges = [edge for edge in workflow.graph.edges if edge.from_node.name == name]
        if edges and not following[name]:
            awaited = set().union(*(_routes(edge.route) for edge in edges))
            code = [field(edges[0].from_node, "_func")]
            if any(is_dead_end(label, awaited, code) for label in _routes(route)):
                return name
    if not all(following.values()):
        return None  # that branch came to its end
    due = {name for names in following.values() for name in names} - routes.keys()
    joins = (node.name for node in workflow.graph.nodes if "JoinNode" in kinds_of(node))
    return next((name for name in joins if name in due), None)


def _routes(route: object) -> set[object]:
    return set(route if isinstance(route, list) else [route]) - {None}


def can_exit(loop: Any) -> bool:
    """Whether a tool, a callback or a custom agent in the loop has code that sets `escalate`."""
    functions = (function for agent in loop.sub_agents for function in _functions_of(agent))
    return any(_mentions("escalate", function, set()) for function in functions)


def is_fallback(parent: Any, failed: Any, later: Any, *, same_input: bool) -> bool:
    """Whether `parent` ran the agent `later` in place of `failed`, not as its next stage."""
    if "BaseAgent" not in kinds_of(later):
        return False
    if "Workflow" in kinds_of(parent):
        # A node that was given the missing output chose the route to it.
        choosers = successors(parent, failed.name, None)
        routed = (edge for edge in parent.graph.edges if edge.route is not None)
        return any(e.from_node.name in choosers and e.to_node.name == later.name for e in routed)
    key = field(failed, "output_key")
    if same_input or (key is not None and key == field(later, "output_key")):
        return True
    methods = [method for method in _own_methods(parent) if inspect.isfunction(method)]
    reads_errors = any(_mentions("error_code", method, set()) for method in methods)
    return reads_errors and any(map(_may_skip_an_agent, methods))


@functools.lru_cache(256)
def _may_skip_an_agent(method: FunctionType) -> bool:
    """A pipeline that only logs an error, and carries on, has no such branch."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(method)))
    except (OSError, SyntaxError):
        return False
    branches = (node for node in ast.walk(tree) if isinstance(node, ast.If | ast.ExceptHandler))
    return any(
        isinstance(node, ast.Return | ast.Break) or getattr(node, "attr", "") == "run_async"
        for branch in branches
        for node in ast.walk(branch)
    )


def _functions_of(agent: Any) -> Iterator[object]:
    yield from _own_methods(agent)
    for name, value in vars(agent).items():
        if name.endswith("_callback"):
            yield from value if isinstance(value, list) else [value]
    for tool in getattr(agent, "tools", ()):
        yield getattr(tool, "func", tool)
        yield from _own_methods(tool)
    for sub_agent in agent.sub_agents:
        yield from _functions_of(sub_agent)


def _own_methods(thing: object) -> Iterator[object]:
    for kind in type(thing).__mro__:
        if kind.__module__.startswith(_PACKAGE):
            return
        yield from vars(kind).values()


def _mentions(name: str, function: Any, seen: set[CodeType]) -> bool:
    """Whether its code uses `name`, itself or through functions of its own module."""
    while isinstance(function, functools.partial):
        function = function.func
    if not inspect.isfunction(function := getattr(function, "__func__", function)):
        return False
    function = inspect.unwrap(function)
    if (code := getattr(function, "__code__", None)) is None or code in seen:
        return False
    seen.add(code)
    names = set(_names_in(code))
    called = map(function.__globals__.get, names)
    return name in names or any(
        _mentions(name, each, seen)
        for each in called
        if inspect.isfunction(each)
        and (each.__module__ == function.__module__ or each.__name__ == "exit_loop")
    )


def _names_in(code: CodeType) -> Iterator[object]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
        elif isinstance(constant, tuple):  # the keywords of a call
            yield from constant
