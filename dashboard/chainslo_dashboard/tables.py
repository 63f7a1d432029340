"""Short tables, which stack on a phone, and paging for long lists."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from dash import html

from chainslo_dashboard import parts
from chainslo_dashboard.address import Address
from chainslo_dashboard.visit import Node

_T = TypeVar("_T")


class Column(NamedTuple):
    title: str
    look: str = ""
    """CSS classes: `number` aligns right, `whole` takes a phone's width, `extra` hides on one."""
    hint: str | None = None


def table(columns: Sequence[Column], rows: Iterable[Sequence[Node]], look: str = "") -> Node:
    head = html.Tr([html.Th(each.title, className=each.look, title=each.hint) for each in columns])
    body = [
        html.Tr(
            [
                html.Td(cell, className=column.look, **parts.attributes(data_label=column.title))
                for column, cell in zip(columns, row, strict=True)
            ]
        )
        for row in rows
    ]
    return html.Div(
        html.Table([html.Thead(head), html.Tbody(body)], className=look), className="scrolls"
    )


def first(address: Address, key: str, rows: Sequence[_T], most: int) -> tuple[Sequence[_T], Node]:
    """Return the first rows and a link to the rest, or all of them once it has been followed."""
    opened = address.all("all")
    if key in opened or len(rows) <= most:
        return rows, None
    more = parts.link(f"Show all {len(rows):,}", address.set(all=[*opened, key]))
    return rows[:most], html.Footer(more)


def paged(address: Address, rows: Sequence[_T], size: int) -> tuple[Sequence[_T], Node]:
    page = min(page_number(address), max(len(range(0, len(rows), size)), 1))
    footer = pager(address, page, size, len(rows)) if len(rows) > size else None
    return rows[offset(page, size) :][:size], footer


def page_number(address: Address) -> int:
    return address.number("page", 1, 1_000_000)


def offset(page: int, size: int) -> int:
    return (page - 1) * size


def pager(address: Address, page: int, size: int, total: int) -> Node:
    def turn(text: str, to: int) -> Node:
        if to < 1 or offset(to, size) >= total:
            return html.Span(text, className="button off")
        there = address.set(page=to) if to > 1 else address.set(page=None, as_of=None)
        return parts.link(text, there, "button turn")

    shown = f"{offset(page, size) + 1:,} to {min(page * size, total):,} of {total:,}"
    turns = parts.line(
        page > 2 and turn("First", 1), turn("Previous", page - 1), turn("Next", page + 1)
    )
    return html.Footer([parts.quiet(shown), turns])
