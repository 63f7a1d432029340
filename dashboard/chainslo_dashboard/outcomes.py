"""How each outcome looks: one colour everywhere, and a shape or pattern that says the same."""

from typing import NamedTuple

from dash import html

from chainslo._judging.vocabulary import Ending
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


ENDINGS: dict[str, str] = {
    Ending.EMPTY_ANSWER: "The last reply was empty.",
    Ending.BROKEN_TOOL_CALL: "The last reply was a tool call that never ran.",
    Ending.MISSING_OUTPUT: "Structured output was asked for, and none came.",
    Ending.TOOL_ERROR_AS_ANSWER: "A tool's error was the final answer.",
    Ending.BROKEN_ANSWER: "The final answer broke off.",
    Ending.NO_MODEL_ANSWER: "Every model call failed, and the errors were caught.",
    Ending.ANSWER_CUT_OFF: "The final answer stopped at the token limit.",
    Ending.LAST_STEP: "It dropped work on the last step allowed.",
    Ending.DEAD_END: "A hand-off or a join led nowhere.",
    Ending.LAST_MODEL_ERROR: "The last model call failed, and the error was caught.",
}
