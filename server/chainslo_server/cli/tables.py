"""Rows of text, printed for a terminal or as Markdown. Names stay text in both."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from chainslo_analysis.text.wording import UNKNOWN

# Control characters drive a terminal, and the direction overrides reorder what it shows.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
_NUMBER = re.compile(rf"[-+<≥≤ ]*\$?\d.*|unpriced|{UNKNOWN}|")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = field(default_factory=list)


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def minute(timestamp: str) -> str:
    """Cut one of the API's times short."""
    return timestamp[:16].replace("T", " ")


def print_tables(tables: Sequence[Table], form: Format) -> None:
    for index, table in enumerate(tables):
        if index:
            print()
        if form is Format.MARKDOWN:
            print(_markdown(table))
        else:
            _print_for_terminal(table)


def _print_for_terminal(table: Table) -> None:
    # In a pipe or a log, a long line is better than a wrapped name.
    console = Console(width=None if sys.stdout.isatty() else 10_000, highlight=False)
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading, numeric in zip(table.headings, _numeric(table), strict=True):
        label = Text(printable(heading))
        shown.add_column(label, justify="right" if numeric else "left", overflow="fold")
    for row in table.rows:
        shown.add_row(*(Text(printable(cell)) for cell in row))
    if table.title:
        console.print(Text(printable(table.title), style="bold"))
    console.print(shown)
    for note in table.notes:
        console.print(Text(printable(note)))


def _markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", printable(text))

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    lines = [f"### {escaped(table.title)}", ""] if table.title else []
    lines.append(line([escaped(heading) for heading in table.headings]))
    lines.append(line(["--:" if numeric else "---" for numeric in _numeric(table)]))
    lines += [line([escaped(cell) for cell in row]) for row in table.rows]
    for note in table.notes:
        lines += ["", escaped(note)]
    return "\n".join(lines)


def _numeric(table: Table) -> list[bool]:
    return [
        index > 0 and all(_NUMBER.fullmatch(row[index]) for row in table.rows)
        for index in range(len(table.headings))
    ]
