"""Model calls and tool calls that LangChain makes inside a run, whatever started that run."""

from collections.abc import Iterator
from contextlib import contextmanager

from chainslo._frameworks.langchain.calls import CallHandler
from chainslo._frameworks.supported import LANGCHAIN
from chainslo._tracker import current_or_late

_MODULE = "langchain_core.tracers.context"


class _HandlerSource:
    """Stands in for the context variable in which LangChain looks for a callback handler."""

    is_registered = False
    handler = CallHandler()

    def get(self) -> CallHandler | None:
        LANGCHAIN.catch_up()
        return None if current_or_late() is None else self.handler


source = _HandlerSource()


@LANGCHAIN.while_installed
@contextmanager
def _registered() -> Iterator[None]:
    lost = "LangChain calls outside a graph are not recorded"
    if register := LANGCHAIN.find(f"{_MODULE}:register_configure_hook", lost=lost):
        register(source, inheritable=True)
        source.is_registered = True
    yield
    source.is_registered = False
    hooks = LANGCHAIN.find(f"{_MODULE}:_configure_hooks", lost=None) or []
    hooks[:] = [hook for hook in hooks if hook[0] is not source]
