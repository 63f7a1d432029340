"""LangGraph. Every way to run a graph goes through `Pregel.stream` or `Pregel.astream`."""

from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from chainslo._frameworks.hooks import Hooks
from chainslo._frameworks.langchain import offer
from chainslo._frameworks.langgraph import errors, loop, nodes
from chainslo._frameworks.langgraph.graph_call import GraphCall
from chainslo._guard import guard
from chainslo._tracker import Stream, async_stream, is_enabled


def install(hooks: Hooks) -> None:
    hooks.wrap("langgraph.pregel:Pregel.stream", _wrap_stream, lost="sync runs are not recorded")
    hooks.wrap("langgraph.pregel:Pregel.astream", _wrap_astream, lost="async runs are not recorded")
    offer.graph_handler = nodes.handler
    hooks.on_remove(lambda: setattr(offer, "graph_handler", None))
    errors.install(hooks)
    loop.install(hooks)


def _begin(graph: Any, input: Any, config: Any) -> GraphCall | None:
    with guard:
        return GraphCall(graph, input, config) if is_enabled() else None
    return None


def _wrap_stream(original: Callable[..., Any]) -> Callable[..., Any]:
    def stream(
        graph: Any, input: Any, config: Any = None, **kwargs: Any
    ) -> Generator[Any, Any, Any]:
        if (call := _begin(graph, input, config)) is None:
            return (yield from original(graph, input, config, **kwargs))
        try:
            with guard:
                call.identify()
            generator = original(graph, input, call.config, **kwargs)
        except BaseException as error:
            call.invocation.finish(error)
            raise
        return (yield from call.follow(generator))

    return stream


def _wrap_astream(original: Callable[..., Any]) -> Callable[..., Any]:
    async def begin(
        graph: Any, input: Any, config: Any = None, **kwargs: Any
    ) -> tuple[Stream | None, AsyncGenerator[Any, Any]]:
        if (call := _begin(graph, input, config)) is None:
            return None, original(graph, input, config, **kwargs)
        try:
            with guard:
                await call.aidentify()
            return call, original(graph, input, call.config, **kwargs)
        except BaseException as error:
            await call.invocation.afinish(error)
            raise

    return async_stream(begin)
