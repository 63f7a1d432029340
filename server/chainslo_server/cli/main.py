"""The list of commands."""

from importlib.metadata import version
from typing import Annotated

import typer

from chainslo_server.cli.alerts import alerts
from chainslo_server.cli.check import check
from chainslo_server.cli.data import backup, delete, restore
from chainslo_server.cli.demo import demo
from chainslo_server.cli.export import export
from chainslo_server.cli.free_space import free_space
from chainslo_server.cli.report import report
from chainslo_server.cli.run import doctor, drill, run
from chainslo_server.cli.serve import serve
from chainslo_server.cli.sql import sql
from chainslo_server.cli.validate import validate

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
app.command()(report)
app.command()(check)
app.command()(export)
app.command()(sql)
app.command()(demo)
app.command()(run)
app.command()(doctor)
app.command()(drill)
app.command()(free_space)
app.command()(validate)
app.add_typer(alerts, name="alerts")
app.command()(backup)
app.command()(restore)
app.command()(delete)
