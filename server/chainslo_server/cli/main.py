"""The list of commands."""

from importlib.metadata import version
from typing import Annotated

import typer

from chainslo_server.cli.serve import serve

app = typer.Typer(
    help="End-to-end completion, cost and objectives for AI agent chains.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"chainslo {version('chainslo')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


app.command()(serve)
