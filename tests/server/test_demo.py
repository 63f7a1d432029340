"""The demo, as a new user runs it: agent, OTLP, collector, ClickHouse, rollup, report and page."""

import os
import re
import signal
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.server import COMMAND
from tests.support.waiting import wait_for


@pytest.mark.timeout(420)
def test_the_demo_shows_five_good_steps_making_a_bad_chain(tmp_path):
    output, home = tmp_path / "output", tmp_path / "home"
    with output.open("w") as file:
        demo = subprocess.Popen(
            [*COMMAND, "demo"],
            cwd=tmp_path,
            env={**os.environ, "CHAINSLO_DATA_DIR": str(home), "COLUMNS": "160"},
            stdout=file,
            stderr=file,
        )
    try:
        wait_for(lambda: demo.poll() or "Ctrl-C" in output.read_text(), output.read_text, 400)
        text = output.read_text()
        assert demo.poll() is None, text
        with httpx.Client(base_url=re.search(r"Dashboard: (\S+)", text)[1], timeout=60) as http:
            assert http.get("/").is_success
            chains = {row["chain"]: row for row in http.get("/api/v1/chains").json()["chains"]}
            steps = http.get("/api/v1/steps?chain=support-triage").json()["steps"]
        demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0
    finally:
        demo.kill()

    triage = chains["support-triage"]
    assert (triage["runs"], triage["unpriced_calls"]) == (400, 0)
    assert triage["completion_rate"] == pytest.approx(0.774, abs=0.02)
    assert [step["success_rate"] for step in steps] == pytest.approx([0.95] * 5, abs=0.015)
    assert f"{triage['completion_rate']:.1%}" in text
    assert all(step["step"] in text for step in steps)
    assert re.search(r"paged on-call:\n.*did not complete.*target of 95%", text)
    assert sum("synthetic" not in name for name in chains) == 3
    assert "Traceback" not in text
    assert not home.exists()
    assert not Path(re.search(r"data lies in (\S+)", text)[1]).exists()
