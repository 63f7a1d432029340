"""The toy framework and its adapter from the guide, run as they are written there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[2] / "docs" / "adding-a-framework.md"

PROGRAM = """
import contextlib, json, sys
import chainslo
from chainslo import _frameworks
from chainslo._frameworks import supported

_frameworks.__path__.append("adapters")
exec(sys.argv[1], vars(supported))
chainslo.instrument()
chainslo.uninstrument()
chainslo.instrument()
import acme

class Scripted(acme.Model):
    def complete(self, messages):
        usage = {"prompt_tokens": 100, "completion_tokens": 20}
        reply = {"content": "done", "usage": usage, "finish_reason": "stop"}
        return reply if messages[-1]["content"] == "sent" else {**reply, "tool": "send"}

def ask(name, result, **state):
    state = {"messages": [{"role": "user", "content": "hello"}], **state}
    return acme.Agent(name, Scripted(), {"send": lambda: result}).run(state)

saved = json.dumps(ask("mailer", "sent")["paused"])
assert ask("mailer", "sent", **json.loads(saved), approved=True) == {"answer": "done"}
with contextlib.suppress(acme.TooManyTurns):
    ask("stuck", {"error": "down"}, approved=True)
assert chainslo.flush(60)
"""


@pytest.fixture
def run_with_acme(wire, tmp_path):
    framework, row, adapter = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    (tmp_path / "acme.py").write_text(framework)
    (tmp_path / "adapters").mkdir()
    (tmp_path / "adapters" / "acme.py").write_text(adapter)

    def run(version):
        (installed := tmp_path / f"acme-{version}.dist-info").mkdir()
        (installed / "METADATA").write_text(f"Name: acme\nVersion: {version}\n")
        environment = {**os.environ, "CHAINSLO_ENDPOINT": wire.url}
        command = [sys.executable, "-c", PROGRAM, row]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stderr

    return run


@pytest.mark.parametrize("version", ["2.0", "10.1.0rc1"])
def test_the_adapter_records_a_pause_its_resume_and_a_cap(wire, run_with_acme, version):
    assert run_with_acme(version) == ""

    paused, resumed, capped = attempts = wire.received("attempt")
    assert [each["chainslo.outcome"] for each in attempts] == ["waiting", "completed", "limited"]
    assert paused["trace_id"] == resumed["trace_id"] != capped["trace_id"]
    assert (capped["chainslo.chain"], capped["chainslo.cap"]) == ("stuck", "max_turns")
    assert [span["gen_ai.usage.input_tokens"] for span in wire.received("model")] == [100] * 6
    tools = [span["chainslo.outcome"] for span in wire.received("tool")]
    assert tools == ["completed"] + ["failed"] * 3


def test_an_older_release_gets_one_warning_and_no_hooks(wire, run_with_acme):
    [warning] = run_with_acme("1.12.3").splitlines()

    assert "acme 1.12.3 is installed, but chainslo needs 2.0 or later" in warning
    assert [span.get("chainslo.broken_hook") for span in wire.received()] == ["acme 1.12.3"]
