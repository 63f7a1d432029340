import os
import subprocess
import sys

from tests.producers.recordings import ROOT


def test_the_example_needs_only_an_endpoint(server):
    subprocess.run(
        [sys.executable, ROOT / "examples" / "pydantic_ai_otlp.py"],
        env={**os.environ, "OTEL_EXPORTER_OTLP_ENDPOINT": server.url},
        check=True,
    )
    (run,) = server.wait_for_runs("order-status")
    assert (run["outcome"], run["model_calls"], run["tool_calls"]) == ("completed", 2, 1)
    assert run["cost_usd"] > 0
