"""`chainslo drill`, on real programs."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.instrumentation.programs import ROOT
from tests.support.manual import blocks, commands
from tests.support.waiting import wait_for

BIN = Path(sys.executable).parent
ENVIRONMENT = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
PLAIN = """
import chainslo, os, sys

@chainslo.tool(side_effect=True{key})
def pay(order):
    return "paid"

with chainslo.chain("refund", run_id={run_id}), chainslo.step("pay"):
    for _ in range(2):
        try:
            pay("A-17")
            break
        except ConnectionError:
            pass
"""
LEAVES_A_CHILD = """
import chainslo, pathlib, subprocess, sys, threading
child = subprocess.Popen([sys.executable, "-c", "import threading; threading.Event().wait()"])
pathlib.Path("child").write_text(str(child.pid))
threading.Event().wait()
"""


def drill(*arguments, folder=ROOT, **options):
    return subprocess.run(
        [BIN / "chainslo", "drill", *arguments],
        cwd=folder,
        env={**os.environ, **ENVIRONMENT},
        capture_output=True,
        text=True,
        **options,
    )


@pytest.fixture
def drill_of(tmp_path):
    def run(program, *options, **how):
        (tmp_path / "app.py").write_text(program)
        return drill(*options, "--", "python", "app.py", folder=tmp_path, **how)

    return run


def answers(done):
    fields = ("outcome", "repeated_effects", "survived")
    return {
        (each["fault"], each["at"]): tuple(each[field] for field in fields)
        for each in json.loads(done.stdout)["faults"]
    }


def test_the_task_page_goes_from_a_failing_drill_to_a_passing_one():
    first, mended = (drill(*shlex.split(line)[2:]) for line in commands("tasks/survive-faults"))

    assert (first.returncode, mended.returncode) == (1, 0)
    for done, shown in zip((first, mended), blocks("tasks/survive-faults", "text"), strict=True):
        assert done.stdout == shown
        assert "[4/4]" in done.stderr


@pytest.mark.parametrize(
    ("key", "run_id", "killed"),
    [
        ("", "'A-17'", ("completed", ["pay"], False)),
        (", idempotency_key=lambda order: order", "'A-17'", ("completed", ["pay"], True)),
        (", idempotency_key=lambda _: os.getpid()", "'A-17'", ("completed", ["pay"], False)),
        ("", "None", ("abandoned", ["pay"], False)),
    ],
    ids=["no key", "a key", "a key that changes", "the resume starts a new run"],
)
def test_plain_python(drill_of, wire, monkeypatch, key, run_id, killed):
    monkeypatch.setenv("CHAINSLO_ENDPOINT", wire.url)
    options = ("--yes", "--format", "json", "--resume", "python app.py")
    done = drill_of(PLAIN.format(key=key, run_id=run_id), *options)

    assert answers(done) == {
        ("kill", "pay"): killed,
        ("tool_error", "pay"): ("completed", [], True),
        ("tool_outage", "pay"): ("completed", [], True),
    }
    assert (done.returncode, wire.requests) == (int(not killed[-1]), [])


def test_crewai(drill_of):
    example = (ROOT / "examples/crewai_crew.py").read_text()
    found = answers(drill_of(example, "--yes", "--format", "json"))

    assert found == dict.fromkeys(
        [
            ("model_error", "research"),
            ("model_error", "write"),
            ("tool_error", "search"),
            ("tool_outage", "search"),
        ],
        ("completed", [], True),
    )


def test_adk(drill_of):
    program = """
import asyncio
from google.adk import Agent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types

class Model(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        has_asked = len(llm_request.contents) > 1
        part = "Done." if has_asked else types.Part.from_function_call(name="search", args={})
        yield LlmResponse(content=types.ModelContent(part))

def search() -> str:
    return "found"

agent = Agent(name="clerk", model=Model(model="gemini-2.5-flash"), tools=[search])
asyncio.run(InMemoryRunner(agent).run_debug("Where is it?"))
"""
    assert answers(drill_of(program, "--yes", "--format", "json")) == {
        ("model_error", "clerk"): ("failed", [], False),
        ("tool_error", "search"): ("failed", [], False),
        ("tool_outage", "search"): ("failed", [], True),
    }


@pytest.mark.parametrize(
    ("program", "answer"),
    [
        ("print('hello')", "made no run"),
        ("raise SystemExit(3)", "fails with no fault: it exited with 3"),
        ("import chainslo\nwith chainslo.chain('c'): 1 / 0", "c: failed, ZeroDivisionError"),
        ("import chainslo\nwith chainslo.chain('c'): pass", "called no tool or model"),
    ],
)
def test_a_program_that_cannot_be_drilled_is_told_why(drill_of, program, answer):
    done = drill_of(program, "--yes")

    assert (done.returncode, done.stdout) == (2, "")
    assert answer in done.stderr


def test_it_says_what_it_will_do_and_asks_first(drill_of, tmp_path):
    program = PLAIN.format(key="", run_id=None) + "print(1, file=open('ran', 'a'))"

    refused = drill_of(program, input="")
    assert ("really called" in refused.stderr, (tmp_path / "ran").exists()) == (True, False)
    counted = drill_of(program, input="y\nn\n")
    assert ("2 more tries" in counted.stderr, (tmp_path / "ran").read_text()) == (True, "1\n")
    assert (refused.returncode, counted.returncode) == (2, 2)


def test_a_try_that_spends_too_much_is_stopped(drill_of):
    program = """
import chainslo, threading
with chainslo.chain("c"):
    try:
        chainslo.tool(name="search")(lambda: 1)()
    except ConnectionError:
        chainslo.record_model_call("gpt-4o", input_tokens=1_000_000, output_tokens=0)
        threading.Event().wait()
"""
    done = drill_of(program, "--yes")
    assert (done.returncode, "until --max-cost ended it" in done.stdout) == (1, True)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("ending", ["--timeout", signal.SIGTERM])
def test_no_process_is_left_behind(tmp_path, ending):
    (tmp_path / "app.py").write_text(LEAVES_A_CHILD)
    limit = "5" if ending == "--timeout" else "200"
    command = [BIN / "chainslo", "drill", "--yes", "--timeout", limit, sys.executable, "app.py"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        file = tmp_path / "child"
        child = int(wait_for(lambda: file.exists() and file.read_text(), "the program"))
        if ending != "--timeout":
            process.send_signal(ending)
        said = process.communicate()[1]

    wait_for(lambda: is_gone(child), "the child to end", 10)
    assert ("went past --timeout" in said) == (ending == "--timeout")
