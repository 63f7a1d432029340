"""Model calls and tool calls that LangChain makes inside a run, whatever started that run."""

from typing import Any

from chainslo._frameworks.hooks import Hooks
from chainslo._frameworks.langchain import calls
from chainslo._tracker import current_or_late


class _Offer:
    """Stands in for the context variable that LangChain reads, since a hook cannot be removed."""

    handler: Any = None

    def get(self) -> Any:
        return self.handler if current_or_late() is not None else None


_offers: dict[Any, _Offer] = {}


def install(hooks: Hooks) -> None:
    offer(hooks, calls.handler, lost="LangChain calls outside a graph are not recorded")


def offer(hooks: Hooks, handler: Any, *, lost: str) -> None:
    """Have LangChain add `handler` to the callbacks of whatever it starts inside a run."""
    register = hooks.find("langchain_core.tracers.context:register_configure_hook", lost=lost)
    if register is None:
        return
    if handler not in _offers:
        _offers[handler] = _Offer()
        register(_offers[handler], inheritable=True)
    _offers[handler].handler = handler
    hooks.on_remove(lambda: setattr(_offers[handler], "handler", None))


def is_offered(handler: Any) -> bool:
    return handler in _offers and _offers[handler].handler is not None
