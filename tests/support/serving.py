"""Starts a command from the manual's page on serving, as it is written there."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.manual import commands
from tests.support.waiting import wait_for

GRAPH = """
from typing import TypedDict
from langgraph.graph import START, StateGraph

class State(TypedDict):
    question: str

builder = StateGraph(State).add_node("read", lambda state: state).add_edge(START, "read")
graph = builder.compile(name="triage")
"""


@contextmanager
def serving(program, folder, endpoint, *options, **variables):
    [line] = [each for each in commands("tasks/serving") if each.split()[3] == program]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "CHAINSLO_ENDPOINT": endpoint, **variables}
    command = [*shlex.split(line), *map(str, options)]
    with subprocess.Popen(command, cwd=folder, env=env, start_new_session=True) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def post(port, path, **options):
    def answer():
        with suppress(httpx.ConnectError):
            return httpx.post(f"http://127.0.0.1:{port}{path}", timeout=120, **options)

    return wait_for(answer, "the agent's server", 180).raise_for_status()
