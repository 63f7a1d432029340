"""The options by which commands choose runs."""

from typing import Annotated

import typer

_PANEL = "Which runs"
_TIME = "A time ago (7d, 12h), a date or an RFC 3339 time."

Since = Annotated[
    str | None, typer.Option("--since", help=f"{_TIME} Default: 7d.", rich_help_panel=_PANEL)
]
Until = Annotated[
    str | None, typer.Option("--until", help=f"{_TIME} Default: now.", rich_help_panel=_PANEL)
]
Chain = Annotated[str | None, typer.Option("--chain", rich_help_panel=_PANEL)]
Environment = Annotated[str | None, typer.Option("--environment", rich_help_panel=_PANEL)]
Version = Annotated[str | None, typer.Option("--version", rich_help_panel=_PANEL)]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="KEY:VALUE", help="Repeatable.", rich_help_panel=_PANEL),
]
Outcomes = Annotated[
    list[str] | None,
    typer.Option("--outcome", help="An outcome, or bad. Repeatable.", rich_help_panel=_PANEL),
]
