"""What a reader must know before trusting the figures."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from chainslo_analysis.questions.periods import Calendar
from chainslo_analysis.text.wording import counted, length, listed
from chainslo_storage.damage import last_damage
from chainslo_storage.database import Database
from chainslo_storage.expiring import HeldDeletion, held_deletion
from chainslo_storage.queries.calls import unpriced_models
from chainslo_storage.queries.losses import losses
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.steps import MOST_STEPS, crowded_chains
from chainslo_storage.refused_senders import last_refusals
from chainslo_storage.rollup.queue import BEHIND, backlog
from chainslo_storage.rollup.rates import catalogue_date

_CAUSES_SHOWN = 5
_REFUSAL_SHOWN_FOR = timedelta(minutes=15)
_DAMAGE_SHOWN_FOR = timedelta(days=1)
_REFUSALS = {
    "token": "spans came with a wrong token or none, and were refused. "
    "Run `chainslo doctor` where the agent runs.",
    "path": "spans were sent to a path other than `/v1/traces`, and were refused. "
    "Give the agent the server's address, with no path.",
}


@dataclass(frozen=True)
class Notice:
    kind: Literal[
        "held_deletion",
        "stalled_rollup",
        "refused_senders",
        "dropped_spans",
        "broken_hook",
        "unpriced_calls",
        "too_many_steps",
        "damaged_files",
    ]
    message: str
    count: int
    """Seconds behind, spans, hooks or calls."""
    names: list[str]
    """The services, hooks or models concerned."""


def notices(database: Database, calendar: Calendar, selection: Selection) -> list[Notice]:
    """Gravest first."""
    found = [deletion_notice(held)] if (held := held_deletion(database)) else []
    if (damage := last_damage(database)) and calendar.now - damage.found_at < _DAMAGE_SHOWN_FOR:
        found.append(damage_notice(damage.parts))
    if (behind := backlog(database, calendar.now)) > BEHIND:
        seconds = int(behind.total_seconds())
        lag = length(timedelta(seconds=seconds))
        message = f"The figures are {lag} behind: spans are stored but not yet counted in runs."
        found.append(Notice("stalled_rollup", message, seconds, []))

    for cause, at in last_refusals(database).items():
        if calendar.now - at < _REFUSAL_SHOWN_FOR:
            message = f"In the last {length(_REFUSAL_SHOWN_FOR)}, {_REFUSALS[cause]}"
            found.append(Notice("refused_senders", message, 1, [cause]))

    lost = losses(database, selection.since, selection.until or calendar.now)
    lost = [loss for loss in lost if selection.environment in (None, loss.environment)]
    if dropped := sum(loss.dropped_spans for loss in lost):
        services = list(dict.fromkeys(loss.service for loss in lost if loss.dropped_spans))
        message = (
            f"{listed(services)} dropped {counted(dropped, 'span')}, "
            "so some runs may be missing or look abandoned."
        )
        if causes := sorted({cause for loss in lost for cause in loss.causes}):
            message += f" The cause: {'; '.join(causes[:_CAUSES_SHOWN])}."
        found.append(Notice("dropped_spans", message, dropped, services))
    if hooks := sorted({hook for loss in lost for hook in loss.broken_hooks}):
        message = f"Instrumentation failed in {listed(hooks)}, so steps or calls may be missing."
        found.append(Notice("broken_hook", message, len(hooks), hooks))

    if unpriced := unpriced_models(database, selection):
        calls, names = sum(each.calls for each in unpriced), [each.model for each in unpriced]
        message = f"Costs leave out {counted(calls, 'call')}."
        if unknown := [each.model for each in unpriced if not each.lacks_usage]:
            as_of = catalogue_date(database)
            message += (
                f" No price is known for {listed(unknown)}"
                f"{f' in the catalogue of {as_of}' if as_of else ''}: "
                "set one under `prices` in the config, or `refresh_prices: true`."
            )
        if unmetered := [each.model for each in unpriced if each.lacks_usage]:
            message += (
                f" Calls of {listed(unmetered)} gave no token counts. If they stream, turn usage "
                'on, as with `stream_options={"include_usage": True}` or `stream_usage=True`.'
            )
        found.append(Notice("unpriced_calls", message, calls, names))
    if crowded := crowded_chains(database, selection):
        message = (
            f"Only the {MOST_STEPS} commonest steps are shown for {listed(crowded)}. "
            "Keep ids out of steps' names: put them in `run_id` or a label."
        )
        found.append(Notice("too_many_steps", message, len(crowded), crowded))
    return found


def damage_notice(parts: Mapping[str, int]) -> Notice:
    tables, count = sorted(parts), sum(parts.values())
    message = (
        f"ClickHouse set aside {counted(count, 'damaged part')} of {listed(tables, 10)}. Runs are "
        "made again from the spans that remain. To get the rest back, restore a backup."
    )
    return Notice("damaged_files", message, count, tables)


def deletion_notice(held: HeldDeletion) -> Notice:
    message = (
        f"In {counted(math.ceil(held.seconds_left / 60), 'minute')}, retention will delete up to "
        f"{counted(held.spans, 'span')} and {counted(held.runs, 'run')}, from "
        f"{counted(held.days, 'day')}. To keep them, raise `retention` in the config, which is "
        f"`{{spans: {held.spans_kept_days:g}d, runs: {held.runs_kept_days:g}d}}`."
    )
    return Notice("held_deletion", message, held.spans, [])
