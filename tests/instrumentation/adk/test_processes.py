"""ADK in processes of its own."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import chainslo
from tests.instrumentation.adk import doomed

ROOT = Path(__file__).parents[3]


def test_a_killed_run_is_abandoned_then_resumed_in_another_process(start_server, tmp_path):
    server, database = start_server(config="defaults: {abandon_after: 2s}"), str(tmp_path / "db")
    env = {**os.environ, "CHAINSLO_ENDPOINT": server.url, "CHAINSLO_HEARTBEAT": "0.2s"}
    env["ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN"] = "1"  # two of ADK's spans then repeat each usage
    command = [sys.executable, "-m", doomed.__name__, "checkout", database]
    with subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"charging\n"
            server.wait_for_runs("checkout", where=lambda run: run["open_step"] == "charge")
        finally:
            process.kill()
    [run] = server.wait_for_runs("checkout", where=lambda run: run["outcome"] == "abandoned")
    assert (run["stopped_at"], run["model_calls"], run["input_tokens"]) == ("charge", 1, 100)

    async def resume():
        chat = doomed.chat("checkout", database, "charged")
        async with chat.runner:
            await chat.say(None, invocation_id="order-7")

    chainslo.instrument(endpoint=server.url)
    asyncio.run(resume())

    [run] = server.wait_for_runs("checkout", where=lambda run: run["outcome"] == "completed")
    assert (run["attempts"], run["model_calls"], run["input_tokens"]) == (2, 2, 200)


def test_the_example(server):
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / "adk_refund.py"],
        env={**os.environ, "CHAINSLO_ENDPOINT": server.url},
        capture_output=True,
        text=True,
    )

    assert (done.returncode, done.stdout) == (0, "paid\n"), done.stderr
    runs = server.wait_for_runs("kettle_refund", where=lambda run: run["outcome"] == "completed")
    assert [(run["attempts"], run["framework"], run["cost_usd"] > 0) for run in runs] == [
        (2, "adk", True)
    ]
