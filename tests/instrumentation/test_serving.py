import sys

from tests.conformance.model import MODEL, Say, model
from tests.support.manual import blocks
from tests.support.server import free_port
from tests.support.serving import GRAPH, post, serving

ADK_AGENT = """
from google.adk.agents import BaseAgent
from google.adk.events import Event

class Echo(BaseAgent):
    async def _run_async_impl(self, context):
        yield Event(author=self.name, content=context.user_content)

root_agent = Echo(name="echo")
"""
CREW_PROJECT = """
[project]
name = "shop"
version = "1"
scripts = {run_crew = "shop:run"}

[tool.crewai]
type = "crew"
"""
CREW = """#!{python}
from crewai import LLM, Agent, Crew, Task
clerk = Agent(role="r", goal="g", backstory="b", llm=LLM("{model}", base_url="{url}", api_key="k"))
Crew(name="shop", tasks=[Task(description="d", expected_output="e", agent=clerk)]).kickoff()
"""


def test_fastapi(wire, tmp_path):
    (tmp_path / "agent.py").write_text(GRAPH)
    (tmp_path / "app.py").write_text(*blocks("tasks/serving", "python"))
    with serving("uvicorn", tmp_path, wire.url, "--port", port := free_port()):
        post(port, "/tickets/7?tenant=acme")
        [run] = wire.wait_for("attempt", chain="triage", outcome="completed")
    assert (run["chainslo.run.id"], run["chainslo.label.tenant"]) == ("7", "acme")


def test_adk_api_server(wire, tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "agent.py").write_text(ADK_AGENT)
    with serving("adk", tmp_path, wire.url, "--port", port := free_port(), HOME=str(tmp_path)):
        session = post(port, "/apps/shop/users/u/sessions").json()["id"]
        message = {"role": "user", "parts": [{"text": "Hello."}]}
        asked = {"app_name": "shop", "user_id": "u", "session_id": session, "new_message": message}
        post(port, "/run", json=asked)
        assert wire.wait_for("attempt", chain="echo", outcome="completed")


def test_crewai_run(wire, tmp_path):
    """This environment stands in for the project's own, and a script for its entry point."""
    (tmp_path / "pyproject.toml").write_text(CREW_PROJECT)
    script = tmp_path / "bin" / "run_crew"
    script.parent.mkdir()
    uv = {"UV_NO_SYNC": "1", "UV_OFFLINE": "1", "UV_PROJECT_ENVIRONMENT": sys.prefix}
    path = f"{script.parent}:{sys.prefix}/bin:/usr/bin:/bin"
    with model(Say()) as served:
        script.write_text(CREW.format(python=sys.executable, model=MODEL, url=served.url))
        script.chmod(0o700)
        with serving("crewai", tmp_path, wire.url, PATH=path, HOME=str(tmp_path), **uv) as crew:
            assert crew.wait(200) == 0
    assert wire.wait_for("attempt", chain="shop", outcome="completed")
