"""For a chain with no objective: one to start from."""

import json

from chainslo_alerts.on_call.first_objective import HISTORY, suggest_target
from chainslo_analysis.text import wording
from chainslo_dashboard import parts, times
from chainslo_dashboard.visit import Node, Visit


def card(visit: Visit, chain: str, environment: str | None) -> Node:
    if visit.policy.of(chain).objectives:
        return None
    if not (found := suggest_target(visit.database, visit.policy, visit.now, chain, environment)):
        return None
    target, when = (
        wording.target(found.target),
        [times.minute(visit.calendar, at) for at in found.paged_at],
    )
    paged = f"have paged at {wording.listed(when, 3)}" if when else "not have paged"
    about = (
        f"Its {found.runs:,} runs in {wording.last(HISTORY)} support {target}, at which it would "
        f"{paged}. Add this to chainslo.yaml"
    )
    # JSON's quoting is YAML's too. A `$` would start a variable.
    lines = ["chains:", f"  {json.dumps(chain)}:", "    slo:", f"      completion: {target}"]
    lines += [f"      environment: {json.dumps(environment)}"] if environment else []
    text = "\n".join(lines).replace("${", "$${")
    return parts.card(
        "first-objective", "Give it an objective", parts.copyable(text, "block"), about=about
    )
