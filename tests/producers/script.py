"""What the scripted models say and use, whichever framework they are in."""

import json
from typing import NamedTuple

SECRET = "marmalade-7391"
"""It is in every prompt, argument, result and error message."""

PROMPT = f"Find {SECRET}."


class Usage(NamedTuple):
    """The totals include their parts."""

    input: int = 100
    output: int = 20
    cached: int = 0
    reasoning: int = 0


class Turn(NamedTuple):
    """A call of `tool`, or with no tool the final answer."""

    tool: str | None = None
    query: str = SECRET
    usage: Usage = Usage()
    text: str = f"It is {SECRET}."
    is_cut_off: bool = False


ANSWER = Turn()
LOOK_UP = [Turn("lookup"), ANSWER]
BREAK = [Turn("lookup", f"broken {SECRET}"), ANSWER]
DELEGATE = [Turn("expert"), ANSWER]
LOOP = [*[Turn("lookup")] * 4, ANSWER]
PAGES = [*(Turn("lookup", f"page {page}") for page in range(5)), ANSWER]
THINK = [Turn(usage=Usage(input=1000, output=200, cached=800, reasoning=150))]
SILENCE = Turn(text="")
CUT_OFF = Turn(text=f"It is {SECRET}, and", is_cut_off=True)
ENDINGS = {
    "acted_and_said_nothing": [Turn("lookup"), SILENCE],
    "null_error": [Turn("lookup", "status"), ANSWER],
    "error_result": [Turn("lookup", "refused"), ANSWER],
    "empty_answer": [SILENCE],
    "cut_off": [CUT_OFF],
}


def lookup(query: str) -> str:
    """Look something up."""
    if query.startswith("broken"):
        raise ConnectionError(f"No index for {query}")
    if query in ("status", "refused"):
        return json.dumps({"error": None if query == "status" else f"No {SECRET}", "rows": 0})
    return f"A fact about {SECRET}"
