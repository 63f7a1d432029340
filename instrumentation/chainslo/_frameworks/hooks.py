"""Reaches into a framework by name, and survives a release that has moved the name."""

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

from chainslo._export import process
from chainslo._guard import warn_once
from chainslo._judging.vocabulary import Attribute
from chainslo._tracker import verdict

# Wrappers that another library has since wrapped. They stay, and must not be added twice.
_stuck: dict[str, Callable[[], None]] = {}


class Hooks:
    """One adapter's changes to its framework. Names read `package.module:Class.attribute`."""

    def __init__(self, framework: str) -> None:
        self._framework = framework
        self._undo: list[Callable[[], object]] = []

    def find(self, name: str, *, lost: str) -> Any:
        """The named object, or None after saying what is `lost` without it."""
        try:
            return getattr(*_locate(name))
        except (ImportError, AttributeError):
            self.broken(name, lost=lost)
            return None

    def wrap(self, name: str, wrapper_for: Callable[[Any], Any], *, lost: str) -> bool:
        """Replace a function or plain method with `wrapper_for(original)`."""
        if name in _stuck:
            self.on_remove(_stuck.pop(name))
            return True
        if (original := self.find(name, lost=lost)) is None:
            return False
        owner, attribute = _locate(name)
        inherited = attribute not in vars(owner)
        # Another library's proxy must be put back as it was, not as it looks once bound.
        stored = inspect.getattr_static(owner, attribute, original)
        wrapper = functools.wraps(original)(wrapper_for(original))
        setattr(owner, attribute, wrapper)

        def unwrap() -> None:
            if vars(owner).get(attribute) is not wrapper:
                _stuck[name] = unwrap
            elif inherited:
                delattr(owner, attribute)
            else:
                setattr(owner, attribute, stored)

        self.on_remove(unwrap)
        return True

    def classify(self, classifier: verdict.Classifier) -> None:
        """Tell the tracker which of the framework's exceptions are not plain failures."""
        verdict.classifiers.append(classifier)
        self.on_remove(lambda: verdict.classifiers.remove(classifier))

    def broken(self, name: str, *, lost: str) -> None:
        """Tell the log and the server, once, that `name` is not what it was."""
        is_news = warn_once(
            f"hook:{name}",
            "%s is missing or has changed in this version of %s, so %s. Everything else works",
            name,
            self._framework,
            lost,
        )
        if is_news and process.exporter is not None:
            process.exporter.report_health(
                {Attribute.BROKEN_HOOK: name, Attribute.FRAMEWORK: self._framework}
            )

    def on_remove(self, undo: Callable[[], object]) -> None:
        self._undo.append(undo)

    def remove(self) -> None:
        while self._undo:
            self._undo.pop()()


def _locate(name: str) -> tuple[Any, str]:
    module, _, path = name.partition(":")
    *owners, attribute = path.split(".")
    return functools.reduce(getattr, owners, importlib.import_module(module)), attribute
