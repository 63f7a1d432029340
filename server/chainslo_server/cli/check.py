"""`chainslo check`."""

import json
import time
from enum import StrEnum
from typing import Annotated, Any

import typer

from chainslo_server.cli.client import Api, fail
from chainslo_server.cli.shared_options import with_api, with_filters
from chainslo_server.cli.tables import Format, Table, print_tables, printable

# 2 is taken by usage and connection errors.
_EXIT_CODES = {"passed": 0, "failed": 1, "not_enough_runs": 3}
_POLL_SECONDS = 0.5
_OPEN = "Runs still running or waiting, and not counted: {:,}."


class CheckFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


@with_api
@with_filters()
def check(
    api: Api,
    filters: dict[str, Any],
    chain: Annotated[str, typer.Option(help="The chain to judge.")],
    min_completion: Annotated[
        str | None, typer.Option(metavar="SHARE", help="The lowest rate that passes, as in 95%.")
    ] = None,
    not_worse_than: Annotated[
        str | None, typer.Option(metavar="VERSION", help="The version that --version must match.")
    ] = None,
    baseline_environment: Annotated[
        str | None, typer.Option(help="Where the earlier version ran, if not in --environment.")
    ] = None,
    min_runs: Annotated[
        int | None, typer.Option(min=1, help="Finished runs needed. Default: 1, or 20 to compare.")
    ] = None,
    confident: Annotated[
        bool, typer.Option("--confident", help="Pass only if the whole 95% interval passes.")
    ] = False,
    require_feedback: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Count a run as good only once it has passed this."),
    ] = None,
    wait: Annotated[
        float, typer.Option(min=0, help="Seconds to wait for open runs and uncounted spans.")
    ] = 30,
    form: Annotated[CheckFormat, typer.Option("--format")] = CheckFormat.TEXT,
) -> None:
    """Gate a deploy. Exits 0 if the chain passes, 1 if it fails, 3 on too little evidence.

    With no threshold, the chain is held to its objectives, and --version to the one before it.
    """
    question = {
        "chain": chain,
        "min_completion": None if min_completion is None else _share(min_completion),
        "not_worse_than": not_worse_than,
        "min_runs": min_runs,
        "baseline_environment": baseline_environment,
        "confident": confident,
        "require_feedback": require_feedback,
        **filters,
    }
    answer = _settled(api, question, wait)
    if form is CheckFormat.JSON:
        print(json.dumps(answer, indent=2))
    elif form is CheckFormat.MARKDOWN:
        rows = [[each["condition"], _word(each), each["reason"]] for each in answer["conditions"]]
        notes = [_OPEN.format(answer["open_runs"])] if answer["open_runs"] else []
        table = Table(f"{chain}: {_word(answer)}", ["Condition", "Result", "Why"], rows, notes)
        print_tables([table], Format.MARKDOWN)
    else:
        for condition in answer["conditions"]:
            print(printable(f"{_word(condition).upper()}: {chain}: {condition['reason']}"))
        if answer["open_runs"]:
            print(_OPEN.format(answer["open_runs"]))
    raise typer.Exit(_EXIT_CODES[answer["result"]])


def _word(decided: dict[str, Any]) -> str:
    return str(decided["result"]).replace("_", " ")


def _settled(api: Api, question: dict[str, Any], wait: float) -> Any:
    """Ask until the spans sent so far are counted, and open runs cannot change the result."""
    began = time.monotonic()
    while True:
        waited = time.monotonic() - began
        answer = api.get("/check", question)
        if answer["backlog_seconds"] <= waited and (waited >= wait or not answer["pending"]):
            return answer
        if waited >= wait:
            fail(f"The server's figures are {answer['backlog_seconds']:.0f} seconds behind.")
        time.sleep(_POLL_SECONDS)


def _share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        fail(f"--min-completion must be a share of runs, such as 95% or 0.95, not {text!r}.")
    return share
