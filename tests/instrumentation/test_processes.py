"""Programs that start, fork, freeze, exit and die."""

import os
import re
import signal
import sys
import textwrap
from importlib.metadata import entry_points
from pathlib import Path

import httpx
import pytest

from chainslo import _launcher
from tests.instrumentation.programs import LAUNCHER, PLAIN, ROOT, chains, finish
from tests.instrumentation.wire import decode
from tests.support.waiting import wait_for

EXAMPLE = {"CHAINSLO_ENVIRONMENT": "sdk-examples"}


def test_importing_chainslo_loads_no_framework_and_instrument_starts_no_thread(start, wire):
    program = """
        import sys, threading, chainslo
        heavy = {"langgraph", "langchain_core", "crewai", "pydantic", "genai_prices"}
        assert not (heavy | {"requests", "opentelemetry", "google.protobuf"}) & sys.modules.keys()
        chainslo.instrument()
        assert not (heavy | {"google.adk"}) & sys.modules.keys()
        assert threading.active_count() == 1
    """
    assert finish(start(wire.url, textwrap.dedent(program))) == ("", "")


@pytest.mark.parametrize(("ending", "code"), [("", 0), ("os._exit(3)", 3)])
def test_an_exit_right_after_a_run_loses_nothing(start, wire, ending, code):
    assert finish(start(wire.url, f"{PLAIN}run()\n{ending}"), code) == ("", "")
    assert chains(wire) == ["c"]
    assert wire.received()[0]["resource"]["service.name"] == "app"


@pytest.mark.parametrize("platform", ["AWS_LAMBDA_FUNCTION_NAME", "K_SERVICE"])
def test_a_process_that_is_frozen_right_after_a_run_loses_nothing(start, wire, platform):
    program = f"{PLAIN}run()\nos.kill(os.getpid(), {signal.SIGSTOP:d})"
    process = start(wire.url, program, **{platform: "agent"})
    os.waitpid(process.pid, os.WUNTRACED)
    wait_for(lambda: chains(wire) == ["c"], "the run, sent before the freeze")


def test_the_next_process_sends_what_an_outage_left_behind(start, wire):
    wire.status = 503
    _, log = finish(start(wire.url, f"{PLAIN}run('first')"))
    assert len(log.splitlines()) == 1
    wire.status = 200
    assert finish(start(wire.url, PLAIN)) == ("", "")
    assert chains(wire) == ["first"]


def test_forked_and_spawned_workers_send_their_own_runs_and_no_others(start, wire):
    program = """
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        if __name__ == "__main__":
            fork, spawn = map(multiprocessing.get_context, ("fork", "spawn"))
            run("before")
            with chainslo.chain("around"):
                child = fork.Process(target=run, args=("process",))
                child.start()
                child.join()
            with fork.Pool(2) as pool:  # ends its workers with SIGTERM
                pool.map(run, range(4))
            with ProcessPoolExecutor(1, spawn) as pool:
                pool.submit(run, "spawned").result()
    """
    finish(start(wire.url, PLAIN + textwrap.dedent(program)))
    assert chains(wire) == ["0", "1", "2", "3", "around", "before", "process", "spawned"]
    sent = [span for body in wire.bodies for span in decode(body)]
    assert len(sent) == len({span["span_id"] for span in sent})


def test_gunicorn_with_preload(start, wire):
    program = """
        run("warm-up")

        def app(environ, respond):
            run("request")
            respond("200 OK", [])
            return []
    """
    command = [sys.executable, "-m", "gunicorn", "--preload", "-w2", "-b127.0.0.1:0", "app:app"]
    master = start(wire.url, PLAIN + textwrap.dedent(program), command)
    try:
        url = next(m[1] for line in master.stderr if (m := re.search(r"Listening at: (\S+)", line)))
        for _ in range(6):
            httpx.get(url, timeout=60, trust_env=False).raise_for_status()
        wire.wait_for("attempt", 7)
    finally:
        master.terminate()
        finish(master)
    assert chains(wire) == ["request"] * 6 + ["warm-up"]


def test_a_request_that_uvicorn_finishes_while_shutting_down_is_sent(start, wire):
    program = """
        import asyncio, os, signal, socket, uvicorn

        async def app(scope, receive, send):
            os.kill(os.getpid(), signal.SIGTERM)
            while not server.should_exit:
                await asyncio.sleep(0)
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body"})

        class Server(uvicorn.Server):
            async def shutdown(self, sockets):
                await super().shutdown(sockets)
                # As late as a run can end, so that no periodic export can have sent it.
                run("last")

        listener = socket.create_server(("127.0.0.1", 0))
        client = socket.create_connection(listener.getsockname())
        client.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
        server = Server(uvicorn.Config(app, lifespan="off"))
        server.run([listener])
    """
    process = start(wire.url, PLAIN + textwrap.dedent(program))

    assert process.wait(120) == -signal.SIGTERM
    assert chains(wire) == ["last"]


GRAPH = """
import sqlite3, sys
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from tests.instrumentation.langgraph.graphs import ask, asks, line, model, ok

def graph(name, middle):
    saver = SqliteSaver(sqlite3.connect(name + ".db", check_same_thread=False))
    return line(name, {"checkpointer": saver}, a=asks(model()), b=middle, c=asks(model()))

THREAD = {"configurable": {"thread_id": "1"}}
"""


def test_runs_that_are_killed_or_paused_go_on_in_another_process(start, start_server):
    server = start_server(config="defaults: {abandon_after: 3s}")
    launch = [sys.executable, "-c", LAUNCHER, "--", sys.executable, "app.py"]
    first = """
        graph("paused", ask).invoke({}, THREAD)
        graph("killed", lambda state: sys.stdin.read()).invoke({}, THREAD, durability="sync")
    """
    doomed = start(server.url, GRAPH + textwrap.dedent(first), launch, CHAINSLO_HEARTBEAT="300ms")
    server.wait_for_runs("killed", where=lambda run: run["open_step"] == "b", timeout=120)
    doomed.kill()
    (run,) = server.wait_for_runs("killed", where=lambda run: run["outcome"] == "abandoned")
    assert (run["stopped_at"], run["conversation_id"]) == ("b", "1")
    assert server.runs("paused")[0]["outcome"] == "waiting"

    second = """
        graph("paused", ask).invoke(Command(resume="yes"), THREAD)
        graph("killed", ok).invoke(None, THREAD)
        left_open = line("left open", a=ok, b=ok).stream({})
        next(left_open)
    """
    assert finish(start(server.url, GRAPH + textwrap.dedent(second), launch)) == ("", "")
    for chain in ("paused", "killed"):
        (run,) = server.wait_for_runs(chain, where=lambda run: run["outcome"] == "completed")
        assert (run["attempts"], run["input_tokens"]) == (2, 200)
    (run,) = server.wait_for_runs("left open")
    assert (run["outcome"], run["stopped_at"]) == ("cancelled", "b")


UNINSTRUMENTED = "import chainslo, sys\nwith chainslo.chain('c'): print(*sys.argv[1:])\n"


def test_chainslo_run_keeps_arguments_the_exit_code_and_another_sitecustomize(
    start, wire, tmp_path
):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("print('theirs')")
    command = [sys.executable, "-m", "chainslo_server", "run", "--", sys.executable, "-m", "app"]
    program = UNINSTRUMENTED + "sys.exit(7)"
    process = start(wire.url, program, [*command, "--help"], PYTHONPATH=str(tmp_path / "site"))
    assert finish(process, 7)[0].splitlines()[-2:] == ["theirs", "--help"]
    (attempt,) = wire.received("attempt")
    assert attempt["resource"]["service.name"] == "app"


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 2, "no command was given"),
        (["--verbose"], 2, "'--verbose' is not a command"),
        (["--", "./missing.py"], 127, "try `python ./missing.py`"),
    ],
)
def test_chainslo_run_explains_a_bad_command(capsys, arguments, code, message):
    assert _launcher.main(arguments) == code
    assert message in capsys.readouterr().err


DOTENV = """
from tests.instrumentation.langgraph.graphs import line, ok
import dotenv
dotenv.load_dotenv(override=True)
line(a=ok).invoke({})
"""


def test_chainslo_run_takes_its_options_from_load_dotenv(start, wire, tmp_path):
    (tmp_path / ".env").write_text(
        f"CHAINSLO_ENDPOINT={wire.url}\nCHAINSLO_TOKEN=late\nCHAINSLO_ENVIRONMENT=production\n"
        "OTEL_SERVICE_NAME=shop\nOTEL_RESOURCE_ATTRIBUTES=service.version=7\n"
    )
    launch = [sys.executable, "-c", LAUNCHER, "--", sys.executable, "app.py"]
    assert finish(start(f"{wire.url}/early", DOTENV, launch)) == ("", "")
    (attempt,) = wire.received("attempt")
    assert attempt["chainslo.chain"] == "shop:a"
    assert attempt["resource"]["deployment.environment.name"] == "production"
    assert attempt["resource"]["service.version"] == "7"
    sent = {(path, headers["Authorization"]) for path, headers in wire.requests}
    assert sent == {("/v1/traces", "Bearer late")}


def test_opentelemetry_instrument_turns_chainslo_on(start, wire, tmp_path):
    (tmp_path / ".env").write_text("CHAINSLO_VERSION=7")
    program = f"import dotenv\ndotenv.load_dotenv()\n{UNINSTRUMENTED}"
    others = {each.name for each in entry_points(group="opentelemetry_instrumentor")} - {"chainslo"}
    command = [Path(sys.executable).with_name("opentelemetry-instrument"), sys.executable, "app.py"]
    quiet = {f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")}
    disabled = {"OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": ",".join(others)}
    finish(start(wire.url, program, command, **quiet, **disabled))
    assert chains(wire) == ["c"]
    assert wire.received()[0]["resource"]["service.version"] == "7"


@pytest.mark.parametrize(
    ("example", "chain"), [("plain_python", "refund"), ("langgraph_triage", "triage")]
)
def test_example(start, server, example, chain):
    _, log = finish(start(server.url, (ROOT / f"examples/{example}.py").read_text(), **EXAMPLE))
    assert log == ""
    (run,) = server.wait_for_runs(
        chain, where=lambda run: run["outcome"] == "completed", environment="sdk-examples"
    )
    assert (run["attempts"], run["input_tokens"], run["unpriced_calls"]) == (2, 420, 0)
