"""From an address to its page, or to a plain account of why there is none."""

import logging
from collections.abc import Callable
from dataclasses import replace

from chainslo_analysis.reports import BadQuestion
from chainslo_dashboard import parts, paths
from chainslo_dashboard.address import Address
from chainslo_dashboard.pages import alerts, audit, chain, incident, overview, run, runaways, runs
from chainslo_dashboard.visit import MistypedRange, Node, Page, Visit
from chainslo_storage.errors import StorageError

_log = logging.getLogger(__name__)

_PAGES: dict[str, Callable[[Visit], Page]] = {
    "": overview.page,
    "/chain": chain.page,
    "/runs": runs.page,
    "/runaways": runaways.page,
    "/alerts": alerts.page,
    "/audit": audit.page,
}
_RETRY_SECONDS = 5
_LONGEST_CAUSE = 400


def draw(visit: Visit, showing: str | None) -> tuple[Page, list[Node] | None]:
    """Return the page and its controls, which are None if the page titled `showing` has them."""
    try:
        page = _page_despite_its_range(visit)
        return page, None if page.title == showing else parts.present(page.controls())
    except BadQuestion as error:
        way_out = parts.link("Start afresh", _without_filters(visit.address), "button")
        return _problem("This address has a mistake", str(error), way_out), []
    except StorageError as error:
        advice = "No figures can be shown until it is back. This page keeps trying."
        cause = parts.copyable(str(error)[:_LONGEST_CAUSE])
        return _problem("Storage is unavailable", advice, cause, _RETRY_SECONDS), []
    except Exception:
        _log.exception("The dashboard could not draw %r", visit.address.path)
        advice = "This is a bug in chainslo. The server's log has the details."
        return _problem("This page could not be drawn", advice), []


def _page_despite_its_range(visit: Visit) -> Page:
    """A slip in a date keeps the page and its filters, with the message beside the field."""
    address = visit.address
    try:
        visit.calendar.range(address.get("since"), address.get("until"))
    except BadQuestion as error:
        mistyped = MistypedRange(address, str(error))
        page = _page(
            replace(visit, address=address.set(since=None, until=None), mistyped_range=mistyped)
        )
        notice = parts.banner(f"The time range is left out: {error}")
        return replace(page, body=[notice, *page.body])
    return _page(visit)


def _page(visit: Visit) -> Page:
    path = visit.address.path
    if not paths.is_page(path):
        way_out = parts.link("Go to the overview", Address("/"), "button")
        return _problem("There is no such page", "Check the address.", way_out)
    one = incident.page if path.startswith("/alerts/") else run.page
    return _PAGES.get(path.rstrip("/"), one)(visit)


def _without_filters(address: Address) -> Address:
    if address.path.startswith("/alerts/"):
        return Address("/alerts")
    if address.path.rstrip("/") != "/chain":
        return Address(address.path)
    return address.to("/chain", ("chain",)) if address.get("chain") else Address("/")


def _problem(title: str, advice: str, more: Node = None, retry: int | None = None) -> Page:
    body = parts.card("problem", None, parts.empty(title, advice), more)
    return Page(title, None, [body], refresh_seconds=retry)
