"""Which runs a report is about, and the one way that queries read them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from chainslo._judging.vocabulary import RATE_LIMIT_ERROR, TIMEOUT_ERROR
from chainslo_storage.clock import EPOCH
from chainslo_storage.database import Database, Parameters, Row

LONGEST_ID = 256
"""The collector keeps this much of an id."""

_HEX_ID = re.compile(r"[\da-f]{8}[\da-f-]*", re.IGNORECASE)
_RATE_LIMIT, _TIMEOUT = f"'{RATE_LIMIT_ERROR}'", f"'{TIMEOUT_ERROR}'"
ERROR = f"""multiIf(
    error_type = '' AND http_status NOT IN (408, 429, 504) OR outcome = 'completed',
    if(verdict = 'bad', toString(outcome), ''),
    error_type = ending AND ending != '' OR outcome = 'incomplete', toString(error_type),
    match(error_code, {_RATE_LIMIT}), 'rate_limit',
    match(error_code, {_TIMEOUT}), 'timeout',
    error_code != '', toString(error_code),
    http_status = 429 OR error_type = '429' OR match(error_type, {_RATE_LIMIT}), 'rate_limit',
    http_status IN (408, 504) OR error_type IN ('408', '504') OR match(error_type, {_TIMEOUT}),
    'timeout',
    toString(error_type)
)"""
"""A run's error class: the provider's code, or else the error's type, or else its outcome."""


def undated(model: str) -> str:
    """A failed call has only the name that was asked for, an answered one often a dated name."""
    return f"replaceRegexpOne({model}, '[-@]20[0-9][0-9]-?[0-9][0-9]-?[0-9][0-9]$', '')"


MODELS = f"arrayMap(model -> {undated('model')}, models.name)"
MODEL_SEPARATOR, SET_SEPARATOR = " + ", " | "
MODEL_SET = f"arrayStringConcat(arraySort(arrayDistinct({MODELS})), '{MODEL_SEPARATOR}')"
RETRIED = "arrayExists(ending -> ending != 'waiting', arrayPopBack(attempts.outcome))"
PAUSED = "has(attempts.outcome, 'waiting')"

# The fields of `Selection` that hold one text, and the condition in which it stands for `$text`.
_TEXTS = {
    "chain": "chain = $text",
    "environment": "environment = $text",
    "version": "version = $text",
    "framework": "framework = $text",
    "conversation": "conversation_id = $text",
    "entered": "(has(steps.name, $text) "
    "OR verdict = 'bad' AND startsWith(concat(stopped_at, '/'), concat($text, '/')))",
    "stopped_at": "stopped_at = $text",
    "error": f"(error_type = $text OR error_code = $text AND $text != '' OR {ERROR} = $text)",
    "model": f"(has(models.name, $text) OR has({MODELS}, $text))",
    "model_set": f"has(splitByString('{SET_SEPARATOR}', $text), {MODEL_SET}) "
    f"OR {MODEL_SET} = $text",
    "tool": "has(tools.name, $text)",
    "tool_failed": "arrayExists(each -> each.name = $text AND each.errors > 0, tools)",
    "ending": "ending = $text",
    "repeated_effect": "has(repeated_effects, $text)",
    "approval_bypass": "has(approval_bypasses, $text)",
    "feedback": "(has(feedback.name, $text) OR $text = '' AND empty(feedback))",
    "feedback_passed": "arrayExists(each -> each.name = $text AND each.passed = true, feedback)",
    "feedback_failed": "arrayExists(each -> each.name = $text AND each.passed = false, feedback)",
}
_FLAGS = {
    "runaway": "runaway != ''",
    "unpriced": "unpriced_calls > 0",
    "resumed": "length(attempts) > 1",
    "retried": RETRIED,
    "paused": PAUSED,
}


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Runs that first started from `since` up to, but not at, `until`, and meet every filter.

    None is no filter; an empty text picks the runs that lack the value.
    """

    since: datetime = EPOCH
    until: datetime | None = None
    active_since: datetime | None = None
    chain: str | None = None
    environment: str | None = None
    version: str | None = None
    framework: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    only_in: Mapping[str, str] = field(default_factory=dict)
    """By chain, the one environment to take its runs from."""
    outcomes: tuple[str, ...] = ()
    """Any of these outcomes, or of the verdicts `good`, `bad`, `ignored` and `open`."""
    conversation: str | None = None
    entered: str | None = None
    stopped_at: str | None = None
    error: str | None = None
    model: str | None = None
    model_set: str | None = None
    tool: str | None = None
    tool_failed: str | None = None
    ending: str | None = None
    repeated_effect: str | None = None
    approval_bypass: str | None = None
    feedback: str | None = None
    feedback_passed: str | None = None
    feedback_failed: str | None = None
    search: str | None = None
    """An id of the run, of its conversation or in another tool, or the start of chainslo's."""
    runaway: bool | None = None
    unpriced: bool | None = None
    resumed: bool | None = None
    retried: bool | None = None
    paused: bool | None = None


def selected(selection: Selection) -> tuple[str, dict[str, Any]]:
    """Return the condition on `current_runs`, and its parameters."""
    terms = ["started_at >= {since:DateTime64(6, 'UTC')}"]
    values: dict[str, Any] = {"since": selection.since}
    if selection.until is not None:
        terms.append("started_at < {until:DateTime64(6, 'UTC')}")
        values["until"] = selection.until
    if selection.active_since is not None:
        terms.append("addSeconds(ended_at, clock_offset) >= {active_since:DateTime64(6, 'UTC')}")
        values["active_since"] = selection.active_since
    for name, condition in _TEXTS.items():
        if (text := getattr(selection, name)) is not None:
            terms.append("(" + condition.replace("$text", f"{{{name}:String}}") + ")")
            values[name] = text
    for name, condition in _FLAGS.items():
        if (wanted := getattr(selection, name)) is not None:
            terms.append(condition if wanted else f"NOT ({condition})")
    for index, (key, value) in enumerate(selection.labels.items()):
        # Either colon of `a:b:c` may end the key.
        pieces = f"{key}:{value}".split(":")
        ways: list[str] = []
        for at in range(key.count(":") + 1, min(len(pieces), key.count(":") + 9)):
            name = f"{index}_{at}"
            values |= {f"key{name}": ":".join(pieces[:at]), f"label{name}": ":".join(pieces[at:])}
            if values[f"label{name}"] or not ways:
                ways.append(f"labels[{{key{name}:String}}] = {{label{name}:String}}")
        terms.append(f"({' OR '.join(ways)})")
    if selection.only_in:
        terms.append(
            "(NOT has(arrayMap(each -> each.1, {only_in:Array(Tuple(String, String))}), chain) OR "
            "has({only_in:Array(Tuple(String, String))}, (toString(chain), toString(environment))))"
        )
        values["only_in"] = list(selection.only_in.items())
    if selection.outcomes:
        terms.append("(outcome IN {outcomes:Array(String)} OR verdict IN {outcomes:Array(String)})")
        values["outcomes"] = [str(outcome) for outcome in selection.outcomes]
    if selection.search is not None:
        terms.append(_searched(selection.search))
        values["search"] = selection.search[:LONGEST_ID]
    return " AND ".join(terms), values


def _searched(text: str) -> str:
    # These two have an index, so the others join them only when they could match.
    terms = [f"{column} = {{search:String}}" for column in ("user_run_id", "conversation_id")]
    if _HEX_ID.fullmatch(text):
        terms += [
            "startsWith(run_id, lower({search:String}))",
            "has(other_ids.id, lower({search:String}))",
            "lower(user_run_id) = lower({search:String})",
            "lower(conversation_id) = lower({search:String})",
        ]
    return f"({' OR '.join(terms)})"


def read(
    database: Database,
    selection: Selection,
    columns: Mapping[str, str],
    *,
    join: str = "",
    where: str = "true",
    tail: str = "",
    parameters: Parameters | None = None,
) -> list[Row]:
    """Select `columns`, a map of name to expression, from the selected runs.

    In `tail`, a column goes by its name after an underscore: an alias that equalled one of the
    table's columns would hide it from every other expression.
    """
    condition, values = selected(selection)
    listed = ", ".join(f"{expression} AS _{name}" for name, expression in columns.items())
    rows = database.rows(
        f"SELECT {listed} FROM current_runs {f'ARRAY JOIN {join}' if join else ''} "
        f"WHERE {condition} AND ({where}) {tail}",
        {**values, **(parameters or {})},
    )
    return [{name[1:]: value for name, value in row.items()} for row in rows]


def quantile(level: float, value: str, condition: str = "true") -> str:
    """An exact, interpolated quantile, or NULL over no rows."""
    exact = f"quantileExactInclusiveIf({level})(toFloat64({value}), {condition})"
    return f"if(countIf({condition}) = 0, NULL, round({exact}, 9))"
