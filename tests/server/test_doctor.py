import json
import os
import subprocess
import sys

import pytest

from tests.instrumentation.programs import PLAIN, finish, starter
from tests.support.server import free_port
from tests.support.waiting import wait_for

INGEST = "ingest" * 6


@pytest.fixture(scope="module")
def locked(start_server):
    return start_server(json.dumps({"auth": {"ingest_token": INGEST}}))


@pytest.fixture
def start(tmp_path):
    yield from starter(tmp_path)


def doctor(url, **variables):
    env = os.environ | {
        f"CHAINSLO_{k.upper()}": v for k, v in {"endpoint": url, **variables}.items()
    }
    command = [sys.executable, "-m", "chainslo_server", "doctor"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    return done.returncode, done.stdout


def test_a_sound_set_up_passes(locked):
    code, said = doctor(locked.url, token=INGEST)
    assert code == 0
    assert {"endpoint:", "token:", "clock:", "spool:", "langgraph:"} <= set(said.split())


def test_each_fault_says_what_to_change_and_shows_no_token(locked, tmp_path):
    (tmp_path / "file").touch()
    for url, variables, advice in [
        (locked.url, {"token": "wrong-secret"}, "It is refused. Set CHAINSLO_TOKEN"),
        (locked.url + "/chainslo", {"token": INGEST}, "/chainslo/v1/traces takes no spans"),
        (f"http://127.0.0.1:{free_port()}", {}, "does not answer"),
        (locked.url.replace("http:", "https:"), {}, "FIX  TLS"),
        (
            locked.url,
            {"token": INGEST, "spool_dir": str(tmp_path / "file" / "a")},
            "CHAINSLO_SPOOL_DIR",
        ),
    ]:
        code, said = doctor(url, **variables)
        assert (code, advice in said, "secret" in said) == (1, True, False), said


@pytest.mark.parametrize(
    ("path", "token", "cause", "warning"),
    [
        ("", "wrong" * 8, "token", "check CHAINSLO_TOKEN"),
        ("/otlp", INGEST, "path", "HTTP 404 at /otlp/v1/traces; check CHAINSLO_ENDPOINT"),
    ],
)
def test_a_refused_agent_is_told_why_and_so_is_the_reader(
    locked, start, path, token, cause, warning
):
    agent = start(locked.url + path, PLAIN + "run(); chainslo.flush(2)", CHAINSLO_TOKEN=token)
    assert warning in finish(agent)[1]
    wait_for(
        lambda: [cause] in [each["names"] for each in locked.get("/api/v1/notices")["notices"]],
        "the notice",
    )


def test_a_killed_attempt_shows_the_step_and_the_call_that_it_was_in(locked, start):
    program = """
with chainslo.chain("killed", run_id="k"), chainslo.step("refund"):
    chainslo.tool(name="issue_refund")(lambda: sys.stdin.read())()
"""
    agent = start(locked.url, PLAIN + program, CHAINSLO_TOKEN=INGEST)
    locked.wait_for_runs("killed", where=bool)

    def spans():
        return [(s["kind"], s["name"], s["depth"]) for s in locked.get("/api/v1/runs/k")["spans"]]

    wait_for(lambda: len(spans()) == 3, "a heartbeat that names the call")
    agent.kill()
    assert spans() == [("attempt", "killed", 0), ("step", "refund", 1), ("tool", "issue_refund", 2)]
