"""Installs each framework's adapter once the program has imported that framework."""

import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from chainslo import _guard
from chainslo._frameworks.hooks import Hooks

# The module to wait for, then the framework and its adapter, which has `install(hooks)`.
_ADAPTERS = {
    "threading": ("python", "threads"),
    # LangChain imports this just before it first looks for handlers.
    "langchain_core.tracers.context": ("langchain", "langchain"),
    "langgraph.pregel": ("langgraph", "langgraph"),
    "crewai": ("crewai", "crewai"),
    "google.adk.runners": ("adk", "adk"),
}

_installed: dict[str, Hooks] = {}


def install() -> None:
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    for module in _ADAPTERS:
        if module in sys.modules:
            _install(module)


def uninstall() -> None:
    if _finder in sys.meta_path:
        sys.meta_path.remove(_finder)
    while _installed:
        with _guard.guard:
            _installed.popitem()[1].remove()


def _install(module: str) -> None:
    framework, adapter = _ADAPTERS[module]
    hooks = Hooks(framework)
    # No lock: adapters import things, and a lock held across imports can deadlock with them.
    if _installed.setdefault(module, hooks) is not hooks:
        return
    try:
        importlib.import_module(f"{__name__}.{adapter}").install(hooks)
    except Exception:
        if _guard.strict:
            raise
        _guard.logger.debug("chainslo: cannot install the %s adapter", framework, exc_info=True)
        hooks.remove()
        hooks.broken(module, lost=f"{framework} runs are not recorded")


class _Finder:
    """Lets the other finders find a framework, and asks to be told when it has loaded."""

    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Other libraries' hooks search the same way, and would come back here for ever.
        if name not in _ADAPTERS or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__ is not None and module.__spec__.loader is self:  # type: ignore[comparison-overlap]
            module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        if _finder in sys.meta_path:
            _install(module.__name__)


_finder = _Finder()
