"""`chainslo run` and `doctor`, for the list of commands. They need no server library."""

from typing import Annotated

import typer

from chainslo import _doctor, _launcher


def run(command: Annotated[list[str], typer.Argument(help="The program, after `--`.")]) -> None:
    """Run a Python program with instrumentation on, without changing its code."""
    raise typer.Exit(_launcher.main(command))


def doctor() -> None:
    """Check that an agent started from here would reach its server, and say what to change."""
    raise typer.Exit(_doctor.main([]))
