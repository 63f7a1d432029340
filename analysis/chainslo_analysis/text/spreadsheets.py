"""CSV in which text stays text when a spreadsheet opens it."""

import csv
import io
import json
import re
from collections.abc import Iterable
from datetime import datetime

from chainslo_analysis.text.wording import rfc3339

# Spreadsheets also take the full-width forms, and skip leading blanks.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_READ_AS_A_NUMBER = re.compile(r"[0-9][0-9eE.,:/ %-]{0,200}")


def csv_text(rows: Iterable[Iterable[object]], *, keep_digits: bool = False) -> str:
    """With `keep_digits`, text such as 000278 or 1.10 is written so that it stays as it is."""
    text = io.StringIO()
    csv.writer(text).writerows([_cell(each, keep_digits) for each in row] for row in rows)
    return text.getvalue()


def _cell(value: object, keep_digits: bool) -> object:
    if isinstance(value, str):
        if keep_digits and _READ_AS_A_NUMBER.fullmatch(value):
            return f'="{value}"'
        risky = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))
        return f"'{value}" if risky else value
    if isinstance(value, datetime):
        return rfc3339(value)
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=rfc3339)
    return value
