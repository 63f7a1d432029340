"""Filters. Each option's value is the address that it leads to, so a control holds no state."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import dash_mantine_components as dmc
from dash import html

from chainslo_analysis import reports
from chainslo_analysis.questions.filters import FILTERS, TIME_RANGE
from chainslo_analysis.questions.periods import ALL_TIME
from chainslo_dashboard import parts, times
from chainslo_dashboard.address import Address
from chainslo_dashboard.visit import Node, Visit

_RANGES = {
    "1h": "Last hour",
    "24h": "Last 24 hours",
    "7d": "Last 7 days",
    "28d": "Last 28 days",
    "12w": "Last 12 weeks",
    ALL_TIME: "All time",
}


def bar(
    visit: Visit,
    first: Node,
    filters: Sequence[Node],
    own: Collection[str],
    unsaid: Collection[str] = (),
) -> list[Node]:
    """`own` names the filters that have a control, and `unsaid` those that need no chip either."""
    if not visit.narrow:
        return [first, *filters, *_chips(visit, (*own, *unsaid))]
    # On a phone the figures matter more than a screenful of menus above them.
    menus = parts.present(filters)
    folded = html.Details([html.Summary("More filters"), html.Div(menus)]) if menus else None
    return [first, folded, *_chips(visit, unsaid)]


def chain_bar(visit: Visit, among: reports.Selection, also: Iterable[str] = ()) -> list[Node]:
    """The time range, and the chains and environments that some runs have."""
    choices = reports.choices(visit.database, among)
    filters = [
        choice(visit, "chain", sorted({*choices.chains, *also})),
        choice(visit, "environment", choices.environments),
    ]
    return bar(visit, time_range(visit), filters, ("chain", "environment"))


def select(
    label: str,
    options: Sequence[tuple[str, Address]],
    shown: Address | None,
    cleared: Address | None = None,
    look: str = "",
) -> Node:
    """`shown` rides in the id, by which the browser tells a reader's choice from a redraw."""
    value = str(shown) if shown else ""
    return dmc.Select(
        id={"choice": label, "shown": value, "cleared": str(cleared or "")},
        data=[{"value": to, "label": text} for to, text in {str(a): t for t, a in options}.items()],
        value=value or None,
        placeholder=label,
        clearable=cleared is not None,
        clearButtonProps={"aria-label": f"Clear {label}"},
        allowDeselect=False,
        searchable=len(options) > 12,
        nothingFoundMessage="Nothing matches",
        maxDropdownHeight=340,
        comboboxProps={"width": "max-content", "position": "bottom-start", "keepMounted": False},
        className=f"choice {look} {'chosen' if shown and cleared else ''}",
        **parts.attributes(aria_label=label),
    )


def choice(visit: Visit, name: str, values: Sequence[str]) -> Node:
    """Filter by one value. With nothing to choose between, there is no control."""
    address, chosen = _unpaged(visit), visit.address.get(name)
    label = FILTERS[name].title
    if chosen is None and not values:
        return None
    offered = values if chosen is None or chosen in values else [chosen, *values]
    options = [(each or f"{label}: none", address.set(**{name: each})) for each in offered]
    shown = None if chosen is None else address.set(**{name: chosen})
    return select(label, options, shown, address.set(**{name: None}))


def outcome_choice(visit: Visit, outcomes: Sequence[str]) -> Node:
    address, chosen = _unpaged(visit), ",".join(visit.selection().outcomes)
    groups = {"bad": "Any bad outcome", "good": "Any good outcome", "open": "Still open"}
    options = [
        (groups.get(each, each.replace(",", ", ").capitalize()), address.set(outcome=each))
        for each in dict.fromkeys([*groups, *outcomes, chosen])
        if each
    ]
    shown = address.set(outcome=chosen) if chosen else None
    return select("Outcome", options, shown, address.set(outcome=None))


def label_choice(visit: Visit, labels: Sequence[str]) -> Node:
    """Adds a label. Those in force show as chips."""
    address, chosen = _unpaged(visit), visit.selection().labels
    options = [
        (label, address.set(label=[*address.all("label"), label]))
        for label in labels
        if label.partition(":")[0] not in chosen
    ]
    return select("Label", options, None) if options else None


def _chips(visit: Visit, besides: Collection[str]) -> list[Node]:
    """Show each filter that has no control of its own, so that none works unseen."""
    address, found = _unpaged(visit), []
    for pair in dict.fromkeys(address.query):
        key, value = pair
        if key in FILTERS and key not in (*besides, *TIME_RANGE):
            rest = Address(address.path, tuple(each for each in address.query if each != pair))
            shown = (
                {"true": "yes", "false": "no"}.get(value) if FILTERS[key].type is bool else value
            )
            content = [parts.quiet(FILTERS[key].title), parts.name(shown)]
            found.append(parts.link(content, rest, "chip", "Remove this filter"))
    return found


def time_range(visit: Visit) -> Node:
    address = _unpaged(visit)
    since, until = address.get("since"), address.get("until")
    options = [(text, address.set(since=key, until=None)) for key, text in _ranges(visit).items()]
    shown = address.set(since=since or (None if until else "7d"), until=until or None)
    mistyped = visit.mistyped_range
    typed = mistyped.address if mistyped else address
    fields = [
        dmc.TextInput(
            label=label,
            name=name,
            value=typed.get(name) or "",
            placeholder=example,
            error=mistyped.message.replace(name, label, 1)
            if mistyped and mistyped.message.startswith(name)
            else None,
        )
        for label, name, example in (("From", "since", "7d"), ("To", "until", "now"))
    ]
    zone = visit.calendar.zone
    hint = parts.note(f"A time ago (36h), a date or a time (2026-03-02 09:00), in {zone}.")
    apply = html.Button("Apply", type="submit", className="button primary")
    custom = dmc.Popover(
        [
            dmc.PopoverTarget(html.Button("Custom", className="button")),
            dmc.PopoverDropdown(html.Form([*fields, hint, apply], className="custom-range")),
        ],
        id={"custom": str(typed)},
        opened=mistyped is not None,
        position="bottom-start",
        shadow="md",
    )
    chooser = select("Time range", [*options, (range_text(visit), shown)], shown, look="range")
    return html.Div([chooser, custom], className="time-range")


def range_text(visit: Visit) -> str:
    since, until = visit.address.get("since"), visit.address.get("until")
    if not until and (named := _ranges(visit).get(since or "7d")):
        return named
    calendar = visit.calendar
    start, end = calendar.range(since, until)
    whole_days = all(calendar.start_of("day", at) == at for at in (start, end or start))
    show = times.day if whole_days else times.minute
    if end is None:
        return f"Since {show(calendar, start)}"
    if whole_days and calendar.shift("day", start, 1) == end:
        return show(calendar, start)
    if calendar.start_of("week", start) == start and calendar.shift("week", start, 1) == end:
        return f"Week of {show(calendar, start)}"
    return f"{times.minute(calendar, start)} to {times.minute(calendar, end)}"


def search(visit: Visit, name: str, placeholder: str) -> Node:
    field = dmc.TextInput(
        id={"search": name, "at": str(visit.address)},
        name=name,
        value=visit.address.get(name) or "",
        placeholder=placeholder,
        leftSection=html.Span(className="icon search"),
        **parts.attributes(aria_label=placeholder),
    )
    return html.Form(field, className="search", role="search")


def _ranges(visit: Visit) -> Mapping[str, str]:
    monday = visit.calendar.start_of("week", visit.now).astimezone(visit.calendar.zone)
    return {monday.date().isoformat(): "This week", **_RANGES}


def _unpaged(visit: Visit) -> Address:
    return visit.address.set(page=None, as_of=None)
