import json

from tests.support.server import free_port
from tests.support.serving import GRAPH, post, serving


def test_langgraph_dev(wire, tmp_path):
    (project := tmp_path / "helpdesk").mkdir()
    (project / "agent.py").write_text(GRAPH)
    config = {"dependencies": ["."], "graphs": {"triage": "./agent.py:graph"}}
    (project / "langgraph.json").write_text(json.dumps(config))
    with serving("langgraph", project, wire.url, "--no-reload", "--port", port := free_port()):
        answer = post(
            port, "/runs/wait", json={"assistant_id": "triage", "input": {"question": "?"}}
        )
        assert answer.json() == {"question": "?"}
        [run] = wire.wait_for("attempt", chain="triage", outcome="completed")
    assert run["resource"]["service.name"] == "helpdesk"
