"""How each outcome looks: one colour everywhere, and a shape or pattern that says the same."""

from typing import NamedTuple

from dash import html

from chainslo_dashboard.visit import Node


class Look(NamedTuple):
    colour: str
    pattern: str
    """Plotly's fill pattern."""
    meaning: str


# After Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
LOOKS = {
    "completed": Look("#1a9e85", "", "It reached its end."),
    "failed": Look("#dc4f24", "/", "An error ended it."),
    "limited": Look("#e09c00", "x", "A cap ended it."),
    "incomplete": Look("#cc79a7", ".", "It returned, but skipped a required step or tool."),
    "cancelled": Look("#868e9b", "\\", "The caller cancelled it, or left."),
    "abandoned": Look("#8462c9", "+", "It went silent, or waited too long."),
    "waiting": Look("#56b4e9", "|", "It is paused for a person or an outside event."),
    "running": Look("#2173c7", "-", "It is under way."),
}

STYLE = "".join(
    f".is-{name}{{--outcome:{look.colour};--icon:var(--icon-{name})}}:root{{--{name}:{look.colour}}}"
    for name, look in LOOKS.items()
)


def outcome(name: str, text: Node = None) -> Node:
    if name not in LOOKS:
        return html.Span(text or name)
    return html.Span(
        text or name.capitalize(), className=f"outcome is-{name}", title=LOOKS[name].meaning
    )
