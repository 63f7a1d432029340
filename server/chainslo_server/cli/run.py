"""`chainslo run`, for the list of commands. The launcher itself needs no server library."""

from typing import Annotated

import typer

from chainslo import _launcher


def run(command: Annotated[list[str], typer.Argument(help="The program, after `--`.")]) -> None:
    """Run a Python program with instrumentation on, without changing its code."""
    raise typer.Exit(_launcher.main(command))
