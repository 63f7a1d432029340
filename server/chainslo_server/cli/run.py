"""`chainslo run`, `doctor` and `drill`, for the list of commands. They need no server library."""

from typing import Annotated

import typer

from chainslo import _doctor, _launcher
from chainslo._drill.command import main as run_drill


def run(command: Annotated[list[str], typer.Argument(help="The program, after `--`.")]) -> None:
    """Run a Python program with instrumentation on, without changing its code."""
    raise typer.Exit(_launcher.main(command))


def doctor() -> None:
    """Check that an agent started from here would reach its server, and say what to change."""
    raise typer.Exit(_doctor.main([]))


def drill(command: Annotated[list[str], typer.Argument(help="The program, after `--`.")]) -> None:
    """Show whether a program survives a failing tool, a failing model and a kill."""
    raise typer.Exit(run_drill(command))
