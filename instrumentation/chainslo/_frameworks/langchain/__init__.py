"""Model calls and tool calls that LangChain makes inside a run, whatever started that run."""

from chainslo._frameworks.hooks import Hooks
from chainslo._frameworks.langchain.calls import CallHandler
from chainslo._tracker import current_or_late


class _Offer:
    """Gives LangChain a handler for whatever it starts inside a run.

    It stands in for the context variable that LangChain reads, since a hook cannot be removed.
    """

    is_registered = False
    call_handler: CallHandler | None = None
    graph_handler: CallHandler | None = None

    def get(self) -> CallHandler | None:
        return None if current_or_late() is None else self.graph_handler or self.call_handler


offer = _Offer()


def install(hooks: Hooks) -> None:
    register = hooks.find(
        "langchain_core.tracers.context:register_configure_hook",
        lost="LangChain calls outside a graph are not recorded",
    )
    if register is not None and not offer.is_registered:
        register(offer, inheritable=True)
        offer.is_registered = True
    offer.call_handler = CallHandler()
    hooks.on_remove(lambda: setattr(offer, "call_handler", None))
