"""Runs as CSV or JSON Lines, piece by piece."""

import json
from collections.abc import Iterator
from dataclasses import fields
from typing import Literal

from chainslo_analysis.text.spreadsheets import csv_text
from chainslo_analysis.text.wording import rfc3339
from chainslo_storage.database import Database
from chainslo_storage.queries.runs import RunRecord, Sort, all_runs
from chainslo_storage.queries.selection import Selection

ExportFormat = Literal["csv", "jsonl", "spreadsheet"]


def export(
    database: Database, selection: Selection, form: ExportFormat, sort: Sort = "oldest"
) -> Iterator[str]:
    """Yield text. The first piece comes after the first read has worked."""
    header = csv_text([[each.name for each in fields(RunRecord)]]) if form != "jsonl" else ""
    # Without this mark, Excel takes the file for the local code page.
    header = "\ufeff" + header if form == "spreadsheet" else header
    for runs in all_runs(database, selection, sort):
        if form != "jsonl":
            rows = (vars(run).values() for run in runs)
            yield header + csv_text(rows, keep_digits=form == "spreadsheet")
        else:
            yield "".join(json.dumps(vars(run), default=rfc3339) + "\n" for run in runs)
        header = ""
    yield header
