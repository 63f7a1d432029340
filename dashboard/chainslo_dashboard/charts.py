"""Plotly figures. Their colours suit both themes; the style sheet sets text and grid lines."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from html import escape
from itertools import cycle, groupby
from typing import Any

from dash import dcc

from chainslo_alerts.on_call.objectives import BurnDown
from chainslo_analysis import reports
from chainslo_analysis.text import wording
from chainslo_dashboard import times
from chainslo_dashboard.outcomes import LOOKS
from chainslo_dashboard.visit import Node, Visit

PlotlyTrace = dict[str, Any]

_LINE, _BAND, _QUIET = "#5c7cfa", "rgba(92,124,250,0.18)", "#868e9b"
_MISSED = LOOKS["failed"].colour
_MARKED_POINTS = 60
_NAMED_VERSIONS = 4
_MOST_VERSIONS = 40
_LONGEST_LABEL = 24


def plain(text: str) -> str:
    """Plotly reads a subset of HTML in every label."""
    return escape(wording.shorten(text, _LONGEST_LABEL), quote=False)


def completion(
    visit: Visit,
    buckets: Sequence[reports.Bucket],
    title: Callable[[reports.Bucket], str],
    target: float | None,
    versions: Sequence[reports.VersionSeen],
) -> Node:
    under = [_is_under(bucket, target) for bucket in buckets]
    rates = {
        "x": [_middle(visit, bucket) for bucket in buckets],
        "y": [bucket.completion_rate for bucket in buckets],
        "mode": "lines+markers",
        "line": {"color": _LINE, "width": 2},
        "marker": {
            "size": 8 if len(buckets) <= _MARKED_POINTS else 4,
            "color": [_MISSED if missed else _LINE for missed in under],
            "symbol": [
                ("diamond" if missed else "circle") + ("-open" if bucket.partial else "")
                for bucket, missed in zip(buckets, under, strict=True)
            ],
            "line": {"width": [2 if bucket.partial else 0 for bucket in buckets]},
        },
        "cliponaxis": False,
        "hovertext": [_about(bucket, title(bucket)) for bucket in buckets],
        "hoverinfo": "text",
        "customdata": [str(visit.runs(since=b.start, until=b.end)) for b in buckets],
    }
    layout = _layout(visit, ".0%" if _lowest(buckets, target) < 0.9 else ".1%")
    layout["yaxis"]["autorangeoptions"] = {"clipmax": 1, "clipmin": 0, "include": [1, target or 1]}
    layout["xaxis"] |= _time_axis(visit, buckets)
    if target is not None:
        _level(layout, target, f"target {wording.target(target)}")
    _mark_versions(visit, layout, versions)
    return _graph("completion", [*_bands(visit, buckets), rates], layout, 260)


def outcomes(
    visit: Visit, buckets: Sequence[reports.Bucket], title: Callable[[reports.Bucket], str]
) -> Node:
    # Completed runs go on top, so that the few that went wrong share a base line.
    names = [*list(LOOKS)[1:], "completed"]
    traces = [
        {
            "type": "bar",
            "name": name,
            "x": [_middle(visit, bucket) for bucket in buckets],
            "y": [bucket.outcomes[name] or None for bucket in buckets],
            "marker": {
                "color": LOOKS[name].colour,
                "opacity": 0.55 if name == "completed" else 1,
                "pattern": {
                    "shape": LOOKS[name].pattern,
                    "fillmode": "overlay",
                    "fgcolor": "#fff",
                    "size": 6,
                    "solidity": 0.2,
                },
            },
            "hovertext": [f"<b>{title(b)}</b><br>{b.outcomes[name]:,} {name}" for b in buckets],
            "hoverinfo": "text",
            "customdata": [
                str(visit.runs(since=b.start, until=b.end, outcome=name)) for b in buckets
            ],
        }
        for name in names
        if any(bucket.outcomes[name] for bucket in buckets)
    ]
    layout = _layout(visit, ",d")
    layout.update(barmode="stack", bargap=0.3, hovermode="closest")
    layout["xaxis"] |= _time_axis(visit, buckets)
    layout["yaxis"]["nticks"] = min(max(bucket.runs for bucket in buckets) + 1, 4)
    layout["margin"]["t"] = 8
    return _graph("outcomes", traces, layout, 150)


def burn_down(visit: Visit, burn_downs: Sequence[BurnDown]) -> Node:
    colours = cycle((_LINE, "#15aabf", "#be4bdb", _QUIET))
    dashes = cycle(("solid", "dash", "dot"))
    traces: list[PlotlyTrace] = [
        {
            "name": label,
            "x": [_local(visit, point.at) for point in each.points],
            "y": [point.budget_remaining for point in each.points],
            "mode": "lines+markers",
            "marker": {"size": [6 if point is each.points[-1] else 0 for point in each.points]},
            "cliponaxis": False,
            "line": {"color": next(colours), "dash": next(dashes), "width": 2},
            "hovertext": [
                f"<b>{times.minute(visit.calendar, point.at)}</b><br>"
                f"{label}: {escape(wording.percent(point.budget_remaining, 0))} left"
                for point in each.points
            ],
            "hoverinfo": "text",
        }
        for each in burn_downs
        for label in [", ".join(filter(None, (each.objective, plain(each.environment))))]
    ]
    layout = _layout(visit, ",.0%")
    layout.update(showlegend=len(traces) > 1, hovermode="closest")
    layout["legend"] = {"orientation": "h", "y": 1, "yanchor": "bottom", "x": 0}
    layout["yaxis"]["autorangeoptions"] = {"include": [-0.1, 1.05]}
    layout["yaxis"]["automargin"] = True
    layout["xaxis"]["range"] = [traces[0]["x"][0], traces[0]["x"][-1]]
    _level(layout, 0, "spent")
    return _graph("burn-down", traces, layout, 220)


def _is_under(bucket: reports.Bucket, target: float | None) -> bool:
    rate = bucket.completion_rate
    return rate is not None and target is not None and rate < target


def _lowest(buckets: Sequence[reports.Bucket], target: float | None) -> float:
    lows = [bucket.completion_low for bucket in buckets if bucket.completion_low is not None]
    return min([*lows, target or 1])


def _about(bucket: reports.Bucket, title: str) -> str:
    interval = wording.interval(bucket.completion_low, bucket.completion_high)
    return (
        f"<b>{title}{' (so far)' if bucket.partial else ''}</b><br>"
        f"{escape(wording.percent(bucket.completion_rate))} completed ({escape(interval)})<br>"
        f"{bucket.good:,} good, {bucket.bad:,} bad"
    )


def _bands(visit: Visit, buckets: Sequence[reports.Bucket]) -> list[PlotlyTrace]:
    """The interval, as one outline for each stretch that has runs. A lone bucket's is a line."""
    x: list[str | None] = []
    y: list[float | None] = []
    lone = []
    for rated, group in groupby(buckets, key=lambda bucket: bucket.completion_rate is not None):
        stretch = list(group) if rated else []
        if len(stretch) == 1:
            lone += stretch
        elif stretch:
            x += [*(_middle(visit, b) for b in (*stretch, *reversed(stretch))), None]
            y += [b.completion_high for b in stretch]
            y += [*(b.completion_low for b in reversed(stretch)), None]
    band = {"mode": "lines", "hoverinfo": "skip"}
    return [
        {**band, "x": x, "y": y, "fill": "toself", "fillcolor": _BAND, "line": {"width": 0}},
        {
            **band,
            "x": [_middle(visit, b) for b in lone for _ in range(3)],
            "y": [end for b in lone for end in (b.completion_low, b.completion_high, None)],
            "line": {"width": 8, "color": _BAND},
        },
    ]


def _mark_versions(
    visit: Visit, layout: dict[str, Any], versions: Sequence[reports.VersionSeen]
) -> None:
    """Only the newest are named; the others show their names on hover."""
    named = versions[-(1 if visit.narrow else _NAMED_VERSIONS) :]
    for seen in versions[-_MOST_VERSIONS:]:
        at, line = _local(visit, seen.first_run_at), {"color": _QUIET, "width": 1, "dash": "dot"}
        layout["shapes"].append(
            {"type": "line", "x0": at, "x1": at, "yref": "paper", "y0": 0, "y1": 1, "line": line}
        )
        layout["annotations"].append(
            {
                "x": at,
                "y": 1,
                "yref": "paper",
                "yanchor": "bottom",
                "yshift": 4,
                "showarrow": False,
                "text": plain(wording.shorten(seen.version, 12)) if seen in named else "▾",
                "hovertext": f"Version {plain(seen.version)}, first run "
                f"{times.minute(visit.calendar, seen.first_run_at)}",
            }
        )


def _level(layout: dict[str, Any], y: float, text: str) -> None:
    line = {"color": _QUIET, "width": 1.5, "dash": "dash"}
    layout["shapes"].append(
        {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y, "line": line}
    )
    place = {"xref": "paper", "x": 0, "xanchor": "left", "y": y, "yanchor": "top"}
    layout["annotations"].append({**place, "text": text, "showarrow": False})


def _time_axis(visit: Visit, buckets: Sequence[reports.Bucket]) -> dict[str, Any]:
    """The same for both trend charts, so that they line up."""
    first = buckets[0]
    axis: dict[str, Any] = {"range": [_local(visit, first.start), _local(visit, buckets[-1].end)]}
    if first.end - first.start > timedelta(days=2):
        # Plotly's own weeks start on Sunday. A year has a line of its own, to keep labels apart.
        named = buckets[:: len(buckets) // (5 if visit.narrow else 14) + 1]
        days = [bucket.start.astimezone(visit.calendar.zone) for bucket in named]
        axis["ticks"] = "outside"
        axis["tickvals"] = [_local(visit, day) for day in days]
        axis["ticktext"] = [
            f"{day.day} {day:%b}" + (f"<br>{day.year}" if not at or day.year != before.year else "")
            for at, (before, day) in enumerate(zip(days[:1] + days, days, strict=False))
        ]
    return axis


def _middle(visit: Visit, bucket: reports.Bucket) -> str:
    """A period is drawn at its middle, so that a version's marker falls in the right one."""
    return _local(visit, bucket.start + (bucket.end - bucket.start) / 2)


def _local(visit: Visit, moment: datetime) -> str:
    """Plotly knows no time zones."""
    return f"{moment.astimezone(visit.calendar.zone):%Y-%m-%d %H:%M:%S}"


def _layout(visit: Visit, tick_format: str) -> dict[str, Any]:
    ticks = [
        {"dtickrange": [None, 86_399_999], "value": "%H:%M<br>%-d %b"},
        {"dtickrange": [86_400_000, None], "value": "%-d %b"},
    ]
    return {
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"family": "system-ui, sans-serif", "size": 11},
        "margin": {"l": 52, "r": 14, "t": 26, "b": 44},
        "showlegend": False,
        "dragmode": False,
        "hovermode": "x",
        "hoverlabel": {"bgcolor": "#23272f", "bordercolor": "#23272f", "font": {"color": "#fff"}},
        "xaxis": {
            "type": "date",
            "fixedrange": True,
            "showgrid": False,
            "tickformatstops": ticks,
            "tickangle": 0,
            "ticklabelstandoff": 4,
            "nticks": 5 if visit.narrow else 9,
        },
        "yaxis": {
            "fixedrange": True,
            "tickformat": tick_format,
            "zeroline": False,
            "nticks": 6,
            "ticklabelstandoff": 6,
        },
        "shapes": [],
        "annotations": [],
    }


def _graph(name: str, traces: Sequence[PlotlyTrace], layout: dict[str, Any], height: int) -> Node:
    figure: Any = {"data": traces, "layout": layout}
    return dcc.Graph(
        id={"chart": name},
        figure=figure,
        config={"displayModeBar": False, "showTips": False},
        responsive=True,
        className=f"chart {name}",
        style={"height": height},
    )
