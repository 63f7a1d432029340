"""`chainslo sql`."""

import json
import sys
from typing import Annotated

import typer

from chainslo_analysis.text.spreadsheets import csv_text
from chainslo_analysis.text.wording import UNKNOWN
from chainslo_server.cli.client import Api, fail
from chainslo_server.cli.shared_options import with_api
from chainslo_server.cli.tables import Format, Table, print_tables


@with_api
def sql(
    api: Api,
    query: Annotated[str, typer.Argument(help="A SELECT, or - to read it from standard input.")],
    form: Annotated[Format, typer.Option("--format")] = Format.TABLE,
    since: Annotated[
        str | None, typer.Option(help="Leave out older runs, as in 7d. Default: all are read.")
    ] = None,
) -> None:
    """Query the runs and spans views. Read-only; needs the admin token."""
    question = {"query": sys.stdin.read() if query == "-" else query, "since": since}
    answer = api.post("/sql", question)
    names, rows = [column["name"] for column in answer["columns"]], answer["rows"]
    if form is Format.JSON:
        print(json.dumps([dict(zip(names, row, strict=True)) for row in rows], indent=2))
    elif form is Format.CSV:
        sys.stdout.write(csv_text([names, *rows]))
    else:
        print_tables([Table("", names, [list(map(_text, row)) for row in rows])], form)
    if answer["truncated"]:
        fail(f"Only the first {len(rows):,} rows were sent. For every run, use chainslo export.")


def _text(value: object) -> str:
    if value is None:
        return UNKNOWN
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
