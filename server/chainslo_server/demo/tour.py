"""The demo from start to finish, as the terminal shows it."""

import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import httpx
import yaml
from rich.console import Console
from rich.progress import track

import chainslo
from chainslo_collector.wire import PROTOBUF
from chainslo_server.demo import history
from chainslo_server.demo.synthetic_run import encode
from chainslo_storage.clock import utc_now

_T = TypeVar("_T")

_SEED = 18
_CHAIN = "support-triage"
_RUNS_PER_REQUEST = 500
_PATIENCE_SECONDS = 180
# A framework's package, the module that holds its chain, and how many runs it gets.
_AGENTS = (
    ("langgraph", "langgraph_chain", 400),
    ("crewai", "crewai_chain", 30),
    ("google.adk", "adk_chain", 60),
)
_NO_TELEMETRY = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TESTING": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
}


class DemoFailed(Exception):
    pass


def prepare(folder: Path, pager_url: str) -> Path:
    """Cut the demo off from the user's own set-up, and return its config file."""
    for name in [name for name in os.environ if name.startswith(("CHAINSLO_", "OTEL_"))]:
        del os.environ[name]
    os.environ.update(_NO_TELEMETRY, CREWAI_STORAGE_DIR=str(folder / "crewai"))
    os.environ["no_proxy"] = "*"
    config = {
        "evaluate_every": "2s",
        "retention": {"spans": "120d"},
        "defaults": {"slo": {"completion": "95%"}},
        "chains": {
            history.ONBOARDING: {"required_steps": ["send_welcome"]},
            history.RESEARCH: {"abandon_after": "1h", "slo": {"completion": "90%"}},
            history.TRAVEL: {"required_feedback": ["grader"]},
            history.REFUNDS: {
                "slo": {"completion": "95%", "cost": {"under": 0.05, "target": "99%"}}
            },
        },
        "receivers": {"demo": {"type": "webhook", "url": pager_url}},
    }
    path = folder / "chainslo.yaml"
    path.write_text(yaml.safe_dump(config))
    return path


def installed(package: str) -> bool:
    try:
        return find_spec(package) is not None
    except ModuleNotFoundError:
        return False


def show(url: str, folder: Path, alerts: list[dict[str, Any]]) -> None:
    console = Console(highlight=False, markup=False, soft_wrap=True)
    with httpx.Client(base_url=url, timeout=_PATIENCE_SECONDS) as http:
        sent = _run_agents(url, folder, console) + _send_history(http, console)

        def listed() -> bool:
            chains = http.get("/api/v1/chains", params={"since": "100d"}).json()["chains"]
            return bool(sum(chain["runs"] for chain in chains) >= sent)

        _wait_for(listed, "the rollup")
    page = _wait_for(
        lambda: next((a for a in alerts if (a["chain"], a["severity"]) == (_CHAIN, "page")), None),
        "the page",
    )

    for arguments in (["chains"], ["--chain", _CHAIN]):
        console.print(f"\n$ chainslo report {' '.join(arguments)}", style="bold")
        command = [sys.executable, "-m", "chainslo_server", "report", "--url", url, *arguments]
        if subprocess.run([*command, "--data-dir", str(folder)]).returncode:
            raise DemoFailed("The report failed.")
    console.print("\nThe 95% objective paged on-call:", style="bold red")
    console.print(page["summary"], *page["details"], page["url"], sep="\n")
    console.print(f"\nDashboard: {url}", style="bold")


def _run_agents(url: str, folder: Path, console: Console) -> int:
    chainslo.instrument(
        endpoint=url,
        service="demo",
        version="1.0.0",
        environment="demo",
        spool_dir=folder / "spool",
    )
    total = 0
    try:
        for package, module, runs in _AGENTS:
            if installed(package):
                agent, rng = import_module(f"{__package__}.{module}"), random.Random(_SEED)
                for _ in _progress(range(runs), runs, f"{agent.CHAIN} on {package}", console):
                    agent.run_once(rng)
                total += runs
        chainslo.flush(_PATIENCE_SECONDS)
    finally:
        chainslo.uninstrument()
    return total


def _send_history(http: httpx.Client, console: Console) -> int:
    made = history.synthetic_runs(random.Random(_SEED), utc_now())
    runs = iter(_progress(made, history.RUNS, "twelve weeks of synthetic history", console))
    while batch := list(islice(runs, _RUNS_PER_REQUEST)):
        body = encode(span for run in batch for span in run.spans)
        response = http.post("/v1/traces", content=body, headers={"Content-Type": PROTOBUF})
        if response.status_code != httpx.codes.OK or response.content:
            raise DemoFailed(f"The collector refused the history: {response.content!r}")
    return history.RUNS


def _progress(items: Iterable[_T], total: int, what: str, console: Console) -> Iterable[_T]:
    return track(items, f"{total:>6,} runs of {what:<34}", total, console=console)


def _wait_for(condition: Callable[[], _T | None], what: str) -> _T:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise DemoFailed(f"Gave up waiting for {what}.")
        time.sleep(0.3)
    return result
