"""The pieces that pages are made of. Text that goes into them stays text."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from dash import dcc, html
from dash.development.base_component import Component

from chainslo_analysis.text import wording
from chainslo_dashboard.address import Address
from chainslo_dashboard.visit import Node

Tone = Literal["good", "bad", "warn", "plain"]


def attributes(**given: str) -> dict[str, Any]:
    """Spell `aria_label` as `aria-label`."""
    return {name.replace("_", "-"): value for name, value in given.items()}


def present(nodes: Iterable[Node]) -> list[Node]:
    """Leave out what is None, False or empty. A component without children is falsy, but stays."""
    return [node for node in nodes if isinstance(node, Component) or node]


def link(content: Node, to: Address, look: str = "", title: str | None = None) -> Node:
    return html.A(content, href=str(to), className=look, title=title)


def count(number: int, to: Address, noun: str = "") -> Node:
    """A number of runs, which leads to those runs."""
    text = f"{number:,} {noun}".strip()
    return link(text, to, "count") if number else quiet(text)


def name(text: str | None, absent: str = "none") -> Node:
    """A name from a span: cut short if it is long, and kept from reordering the text around it."""
    return html.Span(text, className="name", title=text) if text else quiet(absent)


def with_code(text: str) -> list[Node]:
    """Set what is between backticks as code."""
    return [html.Code(part) if index % 2 else part for index, part in enumerate(text.split("`"))]


def quiet(content: Node) -> Node:
    return html.Span(content, className="quiet")


def note(content: Node) -> Node:
    return html.Div(content, className="note")


def line(*content: Node) -> Node:
    return html.Div(present(content), className="line")


def badge(text: str, tone: Tone = "plain", title: str | None = None) -> Node:
    return html.Span(text, className=f"badge {tone}", title=title)


def standing(rate: float | None, target: float | None) -> Node:
    if rate is None:
        return badge("No finished runs")
    if target is None:
        return badge("No target")
    if rate < target - 1e-12:
        gap = (target - rate) * 100
        return badge(f"Under target by {gap:{'.1f' if gap >= 0.1 else '.1g'}} pts", "bad")
    return badge("On target", "good")


def change(moved: float | None, real: bool = True) -> Node:
    """A change of completion, in points. One that may be chance gets no colour."""
    text = wording.points(moved).replace("-", "\N{MINUS SIGN}")
    if moved is None:
        return quiet(text)
    if not real or text == "+0.0":
        return quiet(f"{text.replace('+0.0', '0.0')} pts")
    return html.Span(f"{text} pts", className="change up" if moved > 0 else "change down")


def meter(share: float | None, tone: Tone = "plain") -> Node:
    filled: Any = {"--filled": f"{max(share or 0, 0):.2%}"}
    return html.Span(className=f"meter {tone}", style=filled)


def budget(left: float | None) -> Node:
    if left is None:
        return quiet(wording.UNKNOWN)
    if left < 0:
        over = html.Span(f"{wording.percent(-left, 0)} over", className="overspent")
        return html.Div([over, meter(0, "bad")], className="budget")
    gauge = meter(left, "warn" if left < 0.25 else "good")
    return html.Div([wording.percent(left, 0), gauge], className="budget")


def heading(title: Node, under: Node = None, above: Node = None, aside: Node = None) -> Node:
    return [
        html.Div([html.Div(above, className="crumbs"), html.H1(title), note(under)]),
        html.Div(aside, className="aside"),
    ]


def card(key: str, title: Node, *content: Node, about: Node = None, aside: Node = None) -> Node:
    """`key` is its id, by which it keeps its state when a refresh adds a card above it."""
    head = html.Header([html.Div([html.H2(title), about and note(about)]), aside])
    return html.Section([head if title else None, *content], id=key, className="card")


def columns(key: str, *cards: Node, look: str = "") -> Node:
    return html.Div(present(cards), id=key, className=f"columns {look}")


def tile(label: str, value: Node, under: Node = None, to: Address | None = None) -> Node:
    shown = link(value, to) if to else value
    return html.Div(
        [html.Div(label, className="label"), html.Div(shown, className="value"), note(under)],
        className="tile",
        **attributes(data_figure=label),
    )


def tiles(key: str, *each: Node) -> Node:
    return html.Div(list(each), id=key, className="tiles")


def banner(content: Node, tone: Tone = "warn") -> Node:
    return html.Div(html.Div(content), className=f"banner {tone}", role="status")


def empty(title: str, advice: Node = None) -> Node:
    return html.Div([html.Strong(title), note(advice)], className="empty")


def switch(options: Iterable[tuple[str, Address, bool]]) -> Node:
    """Links that look like a segmented control: each a text, an address and whether it is on."""
    return html.Div(
        [
            html.A(text, href=str(to), **attributes(aria_current=str(on).lower()))
            for text, to, on in options
        ],
        className="switch",
    )


def details(pairs: Mapping[str, Node]) -> Node:
    """Those without a value are left out."""
    return html.Dl(
        [html.Div([html.Dt(label), html.Dd(value)]) for label, value in pairs.items() if value],
        className="details",
    )


def copyable(text: str, look: str = "") -> Node:
    copy = dcc.Clipboard(content=text, title="Copy", className="copy")
    return html.Div([html.Code(text), copy], className=f"copyable {look}")
