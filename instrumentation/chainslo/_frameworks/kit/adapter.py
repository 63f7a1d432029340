"""An adapter's hooks: where they go, when they are installed, and what is lost without each."""

import functools
import importlib
import importlib.metadata
import inspect
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, ClassVar, Required, TypedDict, TypeVar, Unpack

import wrapt

from chainslo import _guard
from chainslo._errors import BudgetExceeded
from chainslo._export import process
from chainslo._frameworks.kit.patches import Patches, Wrapper, locate
from chainslo._judging.vocabulary import Attribute
from chainslo._tracker import FunctionCall, conclusion
from chainslo._tracker.wrappers import WrapperKind, wrapper_kind_of

Hook = TypeVar("Hook", bound=Callable[..., Any])


class HookOptions(TypedDict, total=False):
    lost: Required[str | None]
    """What users lose if a release moves the name. None if only some releases have it."""
    in_subclasses: bool
    """Hook each subclass's version of the method, in place of the named class's own."""
    lazy: bool
    """Do not import the module, but wait until the program does."""


class Adapter:
    """Hooks a framework, once the program has imported its `module`.

    The hooks are in `_frameworks/NAME`, which declares them with the decorators below. They name
    their targets as `package.module:Class.method`. `oldest` is a package and its oldest release.
    A release before `whole_from` has fewer features, so a hook that it lacks is no loss.
    """

    all: ClassVar[list["Adapter"]] = []

    def __init__(
        self,
        name: str,
        module: str,
        *,
        oldest: str | None = None,
        whole_from: str = "",
        in_production: bool = True,
    ) -> None:
        self.name, self.oldest, self._whole_from = name, oldest, whole_from
        self._has_every_feature = True
        self._deferred: list[Callable[[], None]] = []
        self.refusal: Callable[[BudgetExceeded], BaseException] = lambda error: error
        """Turns a budget's error into one that the framework lets through."""
        self._module = module
        self._changes: list[Callable[[ExitStack], object]] = []
        self._undo: ExitStack | None = None
        """Set while the hooks are in."""
        self._is_wanted = False
        self._awaited: set[Callable[[], None]] = set()
        if in_production:
            self.all.append(self)

    def observe(
        self, *names: str, kind: WrapperKind | None = None, **options: Unpack[HookOptions]
    ) -> Callable[[Hook], Hook]:
        """The hook is given each `FunctionCall`, and returns an `Observer` of it, or None.

        Give the `kind` where a plain function may stand in for a generator or a coroutine.
        """

        def wrapper_for(hook: Any, original: Any) -> Wrapper:
            return (kind or wrapper_kind_of(original))(
                functools.partial(self.run, hook), FunctionCall
            )

        return self._hook(names, wrapper_for, options)

    def before(self, *names: str, **options: Unpack[HookOptions]) -> Callable[[Hook], Hook]:
        """The hook is given each `FunctionCall`, just before it is made."""

        def wrapper(hook: Any, function: Any, *arguments: Any) -> Any:
            self.run(hook, call := FunctionCall(function, *arguments))
            return function(*call.args, **call.kwargs)

        return self._hook(names, lambda hook, _: functools.partial(wrapper, hook), options)

    def after(self, *names: str, **options: Unpack[HookOptions]) -> Callable[[Hook], Hook]:
        """The hook is given each `FunctionCall` that returned, and its result."""

        def wrapper_for(hook: Any, original: Any) -> Wrapper:
            def plain(function: Any, instance: Any, args: Any, kwargs: Any) -> Any:
                result = function(*args, **kwargs)
                self.run(hook, FunctionCall(function, instance, args, kwargs), result)
                return result

            async def awaited(function: Any, instance: Any, args: Any, kwargs: Any) -> Any:
                result = await function(*args, **kwargs)
                self.run(hook, FunctionCall(function, instance, args, kwargs), result)
                return result

            return awaited if inspect.iscoroutinefunction(original) else plain

        return self._hook(names, wrapper_for, options)

    def replace(self, *names: str, **options: Unpack[HookOptions]) -> Callable[[Hook], Hook]:
        """The hook is a wrapt wrapper, which makes the call itself. Nothing guards it."""
        return self._hook(names, lambda hook, _: hook, options)

    def classify(self, classifier: conclusion.Classifier) -> None:
        """The hook says which of the framework's exceptions are not plain failures."""

        def change(undo: ExitStack) -> None:
            conclusion.classifiers.append(classifier)
            undo.callback(conclusion.classifiers.remove, classifier)

        self._add(change)

    def while_installed(self, manager: Callable[[], AbstractContextManager[object]]) -> None:
        """The hook is a context manager, for a change that is no wrapper."""
        self._add(lambda undo: undo.enter_context(manager()))

    def run(self, hook: Callable[..., Any], *arguments: Any) -> Any:
        """Run an adapter's code. A fault gives None, and only a budget's refusal is raised."""
        if self._deferred:
            self.catch_up()
        try:
            return hook(*arguments)
        except BudgetExceeded as error:
            raise self.refusal(error) from error.__cause__
        except Exception:
            with _guard.guard:  # only now, since some hooks run for every node
                raise
        return None

    def find(self, name: str, *, lost: str | None) -> Any:
        """The named object, or None after saying what is `lost` without it."""
        try:
            return getattr(*locate(name))
        except (ImportError, AttributeError):
            if lost is not None:
                self.report_missing(name, lost=lost)
            return None

    def read(self, owner: object, name: str, default: Any = None, *, lost: str) -> Any:
        """The private attribute `Class.attribute` of `owner`, or `default` after a warning."""
        try:
            return getattr(owner, name.rpartition(".")[2])
        except AttributeError:
            self.report_missing(name, lost=lost)
            return default

    def report_missing(self, name: str, *, lost: str) -> None:
        if not self._has_every_feature and name != self._module:
            return
        message = f"is missing or has changed in this version of {self.name}, so {lost}"
        self._report(name, f"{name} {message}. Everything else works")

    def _report(self, subject: str, message: str) -> None:
        """Tell the log and the server, once."""
        if _guard.warn_once(f"hook:{subject}", "%s", message) and process.exporter is not None:
            process.exporter.report_health(
                {Attribute.BROKEN_HOOK: subject, Attribute.FRAMEWORK: self.name}
            )

    def _hook(
        self, names: tuple[str, ...], wrapper_for: Callable[..., Wrapper], options: HookOptions
    ) -> Callable[[Hook], Hook]:
        def declare(hook: Hook) -> Hook:
            for name in names:
                self._add_patches(name, Patches(functools.partial(wrapper_for, hook)), options)
            return hook

        return declare

    def _add_patches(self, name: str, patches: Patches, options: HookOptions) -> None:
        def apply() -> None:
            if (undo := self._undo) is None:
                return
            if _is_being_imported(module) and self.find(name, lost=None) is None:
                self._deferred.append(apply)
                return
            undo.callback(patches.remove)
            found = self.find(name, lost=options["lost"]) is not None
            if options.get("in_subclasses"):
                # Subclasses may have a method that the base does not declare.
                base, _, method = name.rpartition(".")
                if (kind := self.find(base, lost=None)) is not None:
                    patches.apply_to_subclasses(kind, method)
            elif found:
                patches.apply(*locate(name))

        module = name.partition(":")[0]
        self._add(lambda _: self._on_import(module, apply) if options.get("lazy") else apply())

    def catch_up(self) -> None:
        """Hook what was missing, as its own module's import had installed the adapter."""
        if self._deferred:
            deferred, self._deferred = self._deferred, []
            with _guard.guard:
                for apply in deferred:
                    apply()

    def _add(self, change: Callable[[ExitStack], object]) -> None:
        self._changes.append(change)
        # The adapter's own imports can import the framework, and so install it half way through.
        if self._undo is not None:
            change(self._undo)

    def _on_import(self, module: str, action: Callable[[], None]) -> None:
        def act(_: object) -> None:
            with _guard.guard:
                action()

        # wrapt cannot take an import hook back. So each is added once, and checks if it is wanted.
        if module in sys.modules or action not in self._awaited:
            self._awaited.add(action)
            wrapt.register_post_import_hook(act, module)

    def install(self) -> None:
        self._is_wanted = True
        self._on_import(self._module, self._load)

    def uninstall(self) -> None:
        self._is_wanted = False
        undo, self._undo = self._undo, None
        if undo is not None:
            undo.close()

    def _load(self) -> None:
        # No lock: adapters import things, and a lock held across imports can deadlock with them.
        if not self._is_wanted or self._undo is not None or self._is_too_old():
            return
        try:
            importlib.import_module(f"chainslo._frameworks.{self.name}")
            if self._undo is None:
                self._undo = undo = ExitStack()
                for change in list(self._changes):
                    change(undo)
        except Exception:
            self.uninstall()
            if _guard.strict:
                raise
            _guard.logger.debug("chainslo: cannot install the %s adapter", self.name, exc_info=True)
            self.report_missing(self._module, lost=f"{self.name} runs are not recorded")

    def supports(self, version: str) -> bool:
        return _numbers(version) >= _numbers((self.oldest or "").partition(" ")[2])

    def _is_too_old(self) -> bool:
        package, _, oldest = (self.oldest or "").partition(" ")
        version = version_of(package)
        self._has_every_feature = not version or _numbers(version) >= _numbers(self._whole_from)
        if version is None or self.supports(version):
            return False
        advice = f"chainslo needs {oldest} or later, so it records no {self.name} runs"
        self._report(f"{package} {version}", f"{package} {version} is installed, but {advice}")
        return True


def _is_being_imported(module: str) -> bool:
    return getattr(getattr(sys.modules.get(module), "__spec__", None), "_initializing", False)


def version_of(package: str) -> str | None:
    try:
        return importlib.metadata.version(package) if package else None
    except importlib.metadata.PackageNotFoundError:  # as in a frozen program
        return None


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
