import json
import os
import subprocess
import sys

import pytest

from tests.support.server import free_port

INGEST = "ingest" * 6


@pytest.fixture(scope="module")
def locked(start_server):
    return start_server(json.dumps({"auth": {"ingest_token": INGEST}}))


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
