"""`chainslo alerts`: for the person on call."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from chainslo_analysis.questions.errors import BadQuestion
from chainslo_server.cli.client import DEFAULT_URL, Api, DataDirOption, TokenOption, UrlOption, fail
from chainslo_server.cli.shared_options import with_api
from chainslo_server.cli.tables import Format, Table, minute, print_tables, printable

alerts = typer.Typer(help="List, test, replay and silence alerts.", no_args_is_help=True)

Chain = Annotated[str | None, typer.Option(help="Only this chain.")]
Since = Annotated[str, typer.Option(help="A time ago such as 7d, or an RFC 3339 time.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the API's answer.")]

_STUCK = ("retrying", "failed")


@alerts.command("list")
@with_api
def list_alerts(
    api: Api,
    chain: Chain = None,
    since: Since = "7d",
    as_json: AsJson = False,
) -> None:
    """List firing and recent alerts, and any that did not reach a receiver."""
    answer = api.get("/alerts", {"chain": chain, "since": since})
    if as_json:
        print(json.dumps(answer, indent=2))
        return
    notes = [
        f"{alert['id']} {'has not reached' if delivery['state'] in _STUCK else 'at'} "
        f"{delivery['receiver']}: {delivery['error']}"
        for alert in answer["alerts"]
        for delivery in alert["deliveries"]
        if delivery["state"] in _STUCK or (delivery["change"] == "resolved" and delivery["error"])
    ]
    rows = [[alert["id"], *_cells(alert)] for alert in answer["alerts"]]
    _show(["Id", *_HEADINGS], rows, notes, "No alerts.")


@alerts.command("test")
def page_test(
    receiver: Annotated[str | None, typer.Option(help="Only this receiver.")] = None,
    chain: Annotated[str | None, typer.Option(help="Only where this chain's pages go.")] = None,
    hold: Annotated[
        float, typer.Option(min=0, max=120, help="Seconds before it resolves, to let a phone ring.")
    ] = 0,
    config: Annotated[
        Path | None, typer.Option(help="Send from here with this file, not from the server.")
    ] = None,
    url: UrlOption = DEFAULT_URL,
    token: TokenOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Send a marked test page, and resolve it. Exits with 1 if a receiver did not take it."""
    asked = {"receiver": receiver, "chain": chain, "hold_seconds": hold}
    if config:
        answer = _test_from_here(config, url, asked)
    else:
        answer = Api(url, token, data_dir).post("/alerts/test", asked)
    for result in answer["receivers"]:
        failure = "sent, but not resolved" if result["delivered"] else "not delivered"
        outcome = f"{failure}. {result['error']}" if result["error"] else "sent and resolved."
        print(printable(f"{result['receiver']} ({result['type']}): {outcome}"))
    _warn(answer)
    if any(result["error"] for result in answer["receivers"]):
        raise typer.Exit(1)


@alerts.command()
@with_api
def backtest(
    api: Api,
    chain: Chain = None,
    since: Since = "7d",
    until: Annotated[str | None, typer.Option(help="Default: now.")] = None,
    completion: Annotated[str | None, typer.Option(help="Try this target, such as 97%.")] = None,
    as_json: AsJson = False,
) -> None:
    """Replay stored runs, and list what would have fired. Nothing is sent."""
    asked = {"chain": chain, "since": since, "until": until, "completion": completion}
    answer = api.get("/alerts/backtest", asked)
    if as_json:
        print(json.dumps(answer, indent=2))
        return
    period = f"from {minute(answer['since'])} to {minute(answer['until'])} UTC"
    pages = sum(alert["severity"] == "page" for alert in answer["alerts"])
    total = f"Pages: {pages}, tickets: {len(answer['alerts']) - pages}, {period}."
    rows = [_cells(alert) for alert in answer["alerts"]]
    _show(
        _HEADINGS,
        rows,
        [total],
        total if answer["notes"] else f"Nothing would have fired {period}.",
    )
    for note in answer["notes"]:
        print(printable(note))


@alerts.command()
@with_api
def silence(
    api: Api,
    alert: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this alert, from `chainslo alerts list`.")
    ] = None,
    chain: Annotated[str | None, typer.Option(help="Only this chain, or '' for none.")] = None,
    environment: Annotated[
        str | None, typer.Option(help="Only this environment, or '' for none.")
    ] = None,
    kind: Annotated[str | None, typer.Option(help="Only this kind, such as no_data.")] = None,
    duration: Annotated[str | None, typer.Option("--for", help="How long, such as 2h.")] = None,
    until: Annotated[str | None, typer.Option(help="When it ends, in RFC 3339.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why, for whoever finds it.")] = None,
    end: Annotated[str | None, typer.Option(metavar="ID", help="End this silence now.")] = None,
) -> None:
    """Hold back matching alerts for a while. With no options, list the silences in force."""
    matchers = {"alert": alert, "chain": chain, "environment": environment, "kind": kind}
    if end:
        print(f"Ended silence {api.delete('/silences/' + quote(end, safe=''))['id']}.")
    elif all(given is None for given in (*matchers.values(), duration, until, reason)):
        rows = [
            [each["id"], _scope(each), minute(each["ends_at"]), each["reason"]]
            for each in api.get("/silences")["silences"]
        ]
        _show(["Id", "Covers", "Ends (UTC)", "Reason"], rows, [], "No silences.")
    elif not reason or bool(duration) == bool(until):
        fail("A silence needs --reason, and either --for or --until.")
    else:
        asked = {**matchers, "reason": reason, "duration": duration, "ends_at": until}
        made = api.post("/silences", asked)
        print(
            printable(
                f"Silence {made['id']} covers {_scope(made)} until {minute(made['ends_at'])} UTC."
            )
        )
        _warn(made)


@alerts.command()
@with_api
def resolve(
    api: Api,
    alert_id: Annotated[str, typer.Argument(metavar="ID", help="From `chainslo alerts list`.")],
) -> None:
    """Resolve an alert by hand, as for a chain that has been retired."""
    alert = api.post(f"/alerts/{quote(alert_id, safe='')}/resolve")
    print(printable(f"Resolved: {alert['summary']}"))


_HEADINGS = ["Opened (UTC)", "Resolved", "Severity", "Kind", "Summary"]


def _cells(alert: dict[str, Any]) -> list[str]:
    state = "silenced" if alert.get("silenced") else "firing"
    resolved = minute(alert["resolved_at"]) if alert["resolved_at"] else state
    return [
        minute(alert["opened_at"]),
        resolved,
        alert["severity"],
        alert["kind"],
        alert["summary"],
    ]


def _scope(silence: dict[str, Any]) -> str:
    given = [
        f"{key} {silence[key]}" if silence[key] else f"no {key}"
        for key in ("chain", "environment", "kind")
        if silence[key] is not None
    ]
    rule = f" ({silence['rule']})" if silence["rule"] else ""
    return ", ".join(given) + rule or "every alert"


def _warn(answer: dict[str, Any]) -> None:
    for warning in answer["warnings"]:
        print(printable(f"Warning: {warning}"), file=sys.stderr)


def _show(headings: list[str], rows: list[list[str]], notes: list[str], if_none: str) -> None:
    if rows:
        print_tables([Table("", headings, rows, notes)], Format.TABLE)
    else:
        print(if_none)


def _test_from_here(config: Path, url: str, asked: dict[str, Any]) -> dict[str, Any]:
    from chainslo_alerts.on_call.test_page import send_test_page
    from chainslo_server.config import ConfigError, load_config
    from chainslo_server.config.alerting import alert_policy
    from chainslo_storage.clock import utc_now

    try:
        policy = alert_policy(load_config(config), url.rstrip("/"))
        return asdict(send_test_page(policy, utc_now, None, **asked))
    except (ConfigError, BadQuestion) as error:
        fail(error)
