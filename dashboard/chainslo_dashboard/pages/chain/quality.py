"""Whether runs that returned did their job: feedback, quiet endings and suspects."""

from chainslo_analysis import reports
from chainslo_analysis.chains.suspects import SUSPECT_FILTERS
from chainslo_analysis.text import wording
from chainslo_dashboard import parts, tables
from chainslo_dashboard.address import Address
from chainslo_dashboard.outcomes import ENDINGS
from chainslo_dashboard.tables import Column
from chainslo_dashboard.visit import Node, Visit

_SHOWN = 6
_SUSPECTS = (
    Column("Suspect", "whole"),
    Column("Runs", "number"),
    Column("Completion", "number"),
    Column("Of the others", "number", "The completion of the chain's other runs"),
)
_FEEDBACK = (
    Column("Name", "whole"),
    Column("Passed", "number"),
    Column("Failed runs", "number"),
    Column("Coverage", "number", "The share of finished runs that got it"),
    Column("Mean score", "number"),
)
_ENDINGS = (
    Column("Ending", "whole"),
    Column("Runs", "number"),
    Column("Counts as"),
    Column("To change that", "whole", "In this chain's section of the config"),
)


def suspects(visit: Visit, selection: reports.Selection) -> Node:
    found = reports.suspects(visit.database, selection)
    shown, more = tables.first(visit.address, "suspects", found, _SHOWN)
    rows = [
        [
            parts.name(wording.runs_that(each.kind, each.name)),
            parts.count(each.runs, _runs_of(visit, each)),
            wording.percent(each.completion_with),
            wording.percent(each.completion_without),
        ]
        for each in shown
    ]
    about = "What sets the bad runs apart, beyond chance. An association need not be a cause"
    table = tables.table(_SUSPECTS, rows, "stacks")
    return parts.card("suspects", "Suspects", table, more, about=about) if rows else None


def _runs_of(visit: Visit, suspect: reports.Suspect) -> Address:
    name = SUSPECT_FILTERS[suspect.kind]
    kept = visit.address.all(name) if suspect.kind == "label" else []
    return visit.runs(**{name: [*kept, suspect.name]})


def feedback(visit: Visit, selection: reports.Selection) -> Node:
    found = reports.feedback(visit.database, selection)
    shown, more = tables.first(visit.address, "feedback", found, _SHOWN)
    rows = [
        [
            parts.link(parts.name(each.name), visit.runs(feedback=each.name), "plain"),
            wording.percent(each.pass_rate),
            parts.count(each.failed, visit.runs(feedback_failed=each.name)),
            wording.percent(each.coverage),
            wording.score(each.mean_score),
        ]
        for each in shown
    ]
    about = "What graders, checks and people said. Only `required_feedback` changes completion"
    table = tables.table(_FEEDBACK, rows, "stacks")
    return (
        parts.card("feedback", "Feedback", table, more, about=parts.with_code(about))
        if rows
        else None
    )


def endings(visit: Visit, selection: reports.Selection) -> Node:
    rows = [
        [
            [parts.name(each.ending), parts.note(ENDINGS.get(each.ending))],
            parts.count(each.runs, visit.runs(ending=each.ending)),
            parts.badge("Bad", "bad") if each.counted else parts.badge("Only reported"),
            parts.with_code(each.to_change),
        ]
        for each in reports.endings(visit.database, selection)
    ]
    about = "Runs that returned normally, and may not have done their job"
    table = tables.table(_ENDINGS, rows, "stacks")
    return parts.card("endings", "Quiet endings", table, about=about) if rows else None
