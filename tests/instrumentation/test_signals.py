"""Programs that a signal ends. Each must end as it would without chainslo, and lose no run."""

import signal
import sys
from collections import Counter
from textwrap import dedent

import pytest

from tests.instrumentation.programs import LAUNCHER, PLAIN, chains, finish

TERM, HUP = signal.SIGTERM, signal.SIGHUP
# With so long a tick, only a flush sends anything.
SETUP = """
import asyncio, os, signal, sys, threading, time, chainslo
from signal import SIG_DFL, SIG_IGN, SIGHUP, SIGTERM
from chainslo._export import exporter
exporter.TICK_SECONDS = 600
signal.signal(SIGHUP, SIG_DFL)  # the tests themselves may run under nohup

def runs():
    for _ in range(21):
        with chainslo.chain("c"), chainslo.step("a"):
            pass

def kill(number=SIGTERM):
    os.kill(os.getpid(), number)

def in_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()

def die_after_cleanup(number, frame):
    print("cleanup", flush=True)
    signal.signal(number, SIG_DFL)
    kill(number)

def stuck_in_c():
    import sqlite3
    database = sqlite3.connect(":memory:")
    database.create_function("begun", 0, lambda: threading.Timer(0.05, kill).start())
    endless = "WITH RECURSIVE n(i) AS (SELECT begun() UNION ALL SELECT i FROM n)"
    database.execute(endless + " SELECT count(*) FROM n")
"""
ON = "chainslo.instrument()\n"

# The program, its exit code and its output.
PROGRAMS = {
    "SIGTERM": (ON + "runs(); kill(); print('went on')", -TERM, ""),
    "SIGHUP": (ON + "runs(); kill(SIGHUP); print('went on')", -HUP, ""),
    "runs on another thread": (ON + "in_thread(runs); kill(); print('went on')", -TERM, ""),
    "all on another thread": ("in_thread(chainslo.instrument); in_thread(runs); kill()", -TERM, ""),
    "the main thread is in C": (ON + "runs(); stuck_in_c()", -TERM, ""),
    "ignored, as by nohup": (
        "signal.signal(SIGHUP, SIG_IGN)\n" + ON + "runs(); kill(SIGHUP); print('went on')",
        0,
        "went on\n",
    ),
    "a handler from before": (
        "signal.signal(SIGTERM, die_after_cleanup)\n" + ON + "runs(); kill()",
        -TERM,
        "cleanup\n",
    ),
    "a handler from after": (
        ON + "runs(); signal.signal(SIGTERM, die_after_cleanup); kill()",
        -TERM,
        "cleanup\n",
    ),
    "a handler that looks at the previous one": (
        ON
        + dedent("""
            runs()
            print(signal.getsignal(SIGTERM) is SIG_DFL)
            previous = signal.signal(SIGTERM, lambda *a: callable(previous) and previous(*a))
            kill()
            sys.exit(4)
        """),
        4,
        "True\n",
    ),
    "faulthandler's own": (
        "import faulthandler; faulthandler.register(SIGTERM, open(os.devnull, 'w'))\n"
        + ON
        + "runs(); kill(); print('went on')",
        0,
        "went on\n",
    ),
    "asyncio's handler, then none": (
        ON
        + dedent("""
            async def main():
                stop = asyncio.Event()
                asyncio.get_running_loop().add_signal_handler(SIGTERM, stop.set)
                runs()
                kill()
                await stop.wait()
                print("stopped", flush=True)
            asyncio.run(main())
            kill()
        """),
        -TERM,
        "stopped\n",
    ),
    "in the middle of flush()": (
        dedent("""
            once = [kill]
            chainslo.instrument(redact=lambda text: once and once.pop()() or text)
            runs()
            chainslo.flush()
            time.sleep(600)
        """),
        -TERM,
        "",
    ),
    "in the middle of a log line": (
        ON
        + dedent("""
            import logging
            class Handler(logging.Handler):
                def emit(self, record):
                    if record.name == "root":
                        kill()
            logging.basicConfig(level=logging.DEBUG, handlers=[Handler()])
            runs()
            logging.info("done")
            time.sleep(600)
        """),
        -TERM,
        "",
    ),
    "children that are ended as they start": (
        ON
        + dedent("""
            runs()
            for _ in range(20):
                if (child := os.fork()) == 0:
                    time.sleep(600)
                os.kill(child, SIGTERM)
                assert os.waitpid(child, 0)[1] == SIGTERM
        """),
        0,
        "",
    ),
    "a forked child": (
        ON
        + dedent("""
            import multiprocessing
            child = multiprocessing.get_context("fork").Process(target=lambda: (runs(), kill()))
            child.start()
            child.join()
            print(child.exitcode)
        """),
        0,
        "-15\n",
    ),
    "a pool's worker that is stuck with the interpreter lock": (
        ON
        + dedent("""
            import multiprocessing
            reader, writer = os.pipe()
            def stuck():
                runs()
                os.write(writer, b"!")
                sum(range(10**15))
            with multiprocessing.get_context("fork").Pool(1) as pool:
                pool.apply_async(stuck)
                os.read(reader, 1)
        """),
        0,
        "",
    ),
}


def outcomes(wire):
    return Counter(span["chainslo.outcome"] for span in wire.received("attempt"))


@pytest.mark.parametrize("name", PROGRAMS)
def test_finished_runs_are_sent_and_the_program_ends_as_it_would(start, wire, name):
    program, code, output = PROGRAMS[name]
    assert finish(start(wire.url, SETUP + program, PYTHONUNBUFFERED="1"), code) == (output, "")
    assert outcomes(wire) == {"completed": 21}


@pytest.mark.parametrize(("ending", "code"), [("kill()", -TERM), ("os._exit(3)", 3)])
def test_an_open_run_is_cancelled_where_it_stood(start, wire, ending, code):
    program = f"""
        with chainslo.chain("c"), chainslo.step("a"), chainslo.step("b"), chainslo.tool("t"):
            {ending}
    """
    finish(start(wire.url, SETUP + ON + dedent(program)), code)
    assert [(span["name"], span["chainslo.outcome"]) for span in wire.received()] == [
        (name, "cancelled") for name in ("execute_tool t", "a/b", "a", "invoke_workflow c")
    ]
    assert wire.received("attempt")[0]["chainslo.stopped_at"] == "a/b"


def test_a_run_whose_lock_the_main_thread_holds(start, wire):
    program = """
        runs()
        with chainslo.chain("c") as run:
            with run._scope.attempt.lock:
                kill()
            while True:
                pass
    """
    finish(start(wire.url, SETUP + ON + dedent(program)), -TERM)
    assert outcomes(wire) == {"completed": 21, "cancelled": 1}


def test_chainslo_run_and_a_signal_from_outside(start, server):
    program = """
        from tests.instrumentation.langgraph.graphs import line, ok
        for _ in range(21):
            line("deployed", a=ok).invoke({})
        line("deployed", a=ok, b=lambda state: print(flush=True) or input()).invoke({})
    """
    launch = [sys.executable, "-c", LAUNCHER, "--", sys.executable, "app.py"]
    process = start(server.url, dedent(program), launch)
    process.stdout.readline()
    process.terminate()
    assert process.wait(120) == -TERM
    runs = server.wait_for_runs("deployed", 22)
    assert Counter(run["outcome"] for run in runs) == {"completed": 21, "cancelled": 1}
    assert runs[0]["stopped_at"] == "b"


@pytest.mark.parametrize("away", ["refusing", "hanging"])
def test_with_the_server_away_the_runs_wait_in_the_spool(start, wire, away):
    wire.status = lambda body: 503
    if away == "hanging":
        wire.answering.clear()
    finish(start(wire.url, SETUP + ON + "runs(); kill()"), -TERM)
    wire.answering.set()
    wire.status = 200
    wire.bodies.clear()
    finish(start(wire.url, PLAIN))
    assert chains(wire) == ["c"] * 21


def test_a_flush_that_hangs_does_not_keep_the_process_alive(start, wire):
    program = """
        from chainslo._export import signals
        signals._DEADLINE_SECONDS = 0.2
        chainslo.instrument(redact=lambda text: time.sleep(600))
        runs()
        stuck_in_c()
    """
    finish(start(wire.url, SETUP + dedent(program)), -TERM)


def test_before_its_first_run_a_process_is_left_to_the_kernel(start, wire):
    process = start(wire.url, SETUP + ON + "print(flush=True); sum(range(10**15))")
    process.stdout.readline()
    process.terminate()
    assert process.wait(60) == -TERM
