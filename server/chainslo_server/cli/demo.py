"""`chainslo demo`."""

import signal
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from chainslo_server.cli.client import fail
from chainslo_server.cli.serve import started, stop_signal, wait_until_stopped


def demo(
    once: Annotated[bool, typer.Option("--once", help="Exit after the report.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Default: any free port.")] = 0,
) -> None:
    """Run real agents against a throwaway server: the report, a page and the dashboard."""
    from chainslo_server.demo import tour
    from chainslo_server.demo.pager import pager
    from chainslo_server.options import ServerOptions

    if not tour.installed("langgraph"):
        fail("The demo runs a LangGraph agent. Install it with: pip install langgraph")
    # So that the folder is removed, however the demo ends.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        TemporaryDirectory(prefix="chainslo-demo-") as name,
        pager() as (pager_url, alerts),
    ):
        folder = Path(name)
        print(f"Starting a server. Its data lies in {folder} until the demo ends.", flush=True)
        config = tour.prepare(folder, pager_url)
        with started(ServerOptions(folder, config, port=port)) as services:
            try:
                tour.show(services.url, folder, alerts)
            except tour.DemoFailed as error:
                fail(error)
            if not once:
                stop = stop_signal()
                print("Serving until Ctrl-C.", flush=True)
                wait_until_stopped(stop)
