"""Runs as CSV or JSON Lines, piece by piece."""

import json
from collections.abc import Iterator
from dataclasses import fields
from typing import Literal

from chainslo_analysis.text.spreadsheets import csv_text
from chainslo_analysis.text.wording import rfc3339
from chainslo_storage.database import Database
from chainslo_storage.queries.runs import RunRecord, all_runs
from chainslo_storage.queries.selection import Selection

ExportFormat = Literal["csv", "jsonl"]


def export(database: Database, selection: Selection, form: ExportFormat) -> Iterator[str]:
    """Yield text, oldest run first. The first piece comes after the first read has worked."""
    header = csv_text([[each.name for each in fields(RunRecord)]]) if form == "csv" else ""
    for runs in all_runs(database, selection):
        if form == "csv":
            yield header + csv_text(vars(run).values() for run in runs)
        else:
            yield "".join(json.dumps(vars(run), default=rfc3339) + "\n" for run in runs)
        header = ""
    yield header
