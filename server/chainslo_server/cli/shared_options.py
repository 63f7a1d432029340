"""Decorators that give a command the options which several commands have."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from chainslo_analysis.questions.filters import FILTERS
from chainslo_server.cli.client import Api

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


def _expanding(name: str, options: list[Parameter], build: Callable[..., object]) -> Decorator:
    """Show Typer `options` in place of the parameter `name`, which gets what `build` makes."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            built = build(**{each.name: given.pop(each.name) for each in options})
            command(**given, **{name: built})

        own = [each for each in signature(command).parameters.values() if each.name != name]
        run.__signature__ = Signature([*own, *options])  # type: ignore[attr-defined]
        return run

    return decorate


with_api = _expanding("api", list(signature(Api).parameters.values()), Api)
"""Adds --url, --token and --data-dir. The command gets `api`."""


def with_filters(*besides: str) -> Decorator:
    """Add the filters that every command has, and these. The command gets a dict, `filters`."""
    options = []
    for name in (*besides, "since", "until", "environment", "version", "label"):
        option = typer.Option(help=FILTERS[name].help, rich_help_panel="Which runs")
        kind = Annotated[FILTERS[name].type | None, option]  # type: ignore[valid-type]
        options.append(
            Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=kind)
        )
    return _expanding("filters", options, dict)
