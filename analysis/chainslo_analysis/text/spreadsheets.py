"""CSV in which text stays text when a spreadsheet opens it."""

import csv
import io
import json
from collections.abc import Iterable
from datetime import datetime

from chainslo_analysis.text.wording import rfc3339

# Spreadsheets also take the full-width forms, and skip leading blanks.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        risky = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))
        return f"'{value}" if risky else value
    if isinstance(value, datetime):
        return rfc3339(value)
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=rfc3339)
    return value
