"""A run as Markdown, for a ticket or a coding assistant. It holds no captured content."""

import re

from chainslo_analysis.runs.detail import RunDetail
from chainslo_analysis.text import wording

_LAST_SPANS = 60


def run_markdown(detail: RunDetail, url: str) -> str:
    run = detail.run
    facts = {
        "Stopped at": run.stopped_at,
        "Tool": run.stopped_tool,
        "Error": run.error,
        "Raised at": run.error_location,
        "Ending": run.ending,
        "Cap": run.cap,
        "Reason": run.reason,
        "Repeats": ", ".join(run.loop_block),
        "Side effects repeated": ", ".join(run.repeated_effects),
        "Ran without approval": ", ".join(run.approval_bypasses),
        "Version": run.version,
        "Environment": run.environment,
        "Framework": run.framework,
    }
    lines = [f"## {run.outcome.capitalize()} run of {_code(run.chain)}", "", f"- Link: <{url}>"]
    lines += [f"- {title}: {_code(text)}" for title, text in facts.items() if text]
    lines.append(
        f"- Began {wording.rfc3339(run.started_at)}, took {wording.duration(run.duration_seconds)}"
        f" and cost {wording.dollars(run.cost_usd, run.unpriced_calls)}"
    )
    for each in run.feedback:
        result = {True: "passed", False: "failed", None: wording.score(each["score"])}[
            each["passed"]
        ]
        lines.append(f"- Feedback {_code(each['name'])}: {result}")
    shown = detail.spans[-_LAST_SPANS:]
    if shown:
        lines += ["", f"### Steps and calls (the last {len(shown)} of {len(detail.spans):,})", ""]
    for span in shown:
        indent = "  " * max(span.depth - shown[0].depth, 0)
        error = f", {_code(span.error_type)}" if span.error_type else ""
        took = wording.duration(span.duration_seconds)
        lines.append(f"{indent}- {span.kind} {_code(span.name)}: {span.outcome}{error}, {took}")
    return "\n".join(lines) + "\n"


def _code(text: str) -> str:
    """Inside a longer run of backticks than its own, a name cannot be markup."""
    line = wording.name(text, 500) or " "
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"
