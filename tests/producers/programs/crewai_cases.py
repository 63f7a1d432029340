"""CrewAI and the OpenAI client under OpenInference, against a scripted server on loopback."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from uuid import uuid4

from crewai import LLM, Agent, Crew, Task
from crewai.flow.flow import Flow, listen, start
from crewai.tools import BaseTool
from openai import PermissionDeniedError
from openinference.instrumentation.crewai import CrewAIInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor

from tests.producers import script
from tests.producers.programs.recorder import case, http_request, record

CrewAIInstrumentor().instrument()
OpenAIInstrumentor().instrument()

scripts = {}


def completion(turn):
    message = {"role": "assistant", "content": None if turn.tool else turn.text}
    if turn.tool:
        function = {"name": turn.tool, "arguments": json.dumps({"query": turn.query})}
        message["tool_calls"] = [{"id": uuid4().hex, "type": "function", "function": function}]
    reason = "tool_calls" if turn.tool else "stop"
    return {
        "id": uuid4().hex,
        "object": "chat.completion",
        "created": 0,
        "model": "gpt-4o-mini",
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": turn.usage.input,
            "completion_tokens": turn.usage.output,
            "total_tokens": turn.usage.input + turn.usage.output,
            "prompt_tokens_details": {"cached_tokens": turn.usage.cached},
            "completion_tokens_details": {"reasoning_tokens": turn.usage.reasoning},
        },
    }


class ScriptedOpenAI(BaseHTTPRequestHandler):
    """Answers from the script that the path names, and with 403 once that runs out."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        turn = next(scripts[self.path.split("/")[1]], None)
        body = completion(turn) if turn else {"error": {"message": script.SECRET}}
        self.send_response(200 if turn else 403)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


openai = HTTPServer(("127.0.0.1", 0), ScriptedOpenAI)
threading.Thread(target=openai.serve_forever, daemon=True).start()


class Lookup(BaseTool):
    name: str = "lookup"
    description: str = "Look something up."

    def _run(self, query: str) -> str:
        return script.lookup(query)


class Expert(BaseTool):
    name: str = "expert"
    description: str = "Ask the expert."

    def _run(self, query: str) -> str:
        return crew("expert", consult=script.LOOK_UP).kickoff().raw


def agent(turns):
    key = uuid4().hex
    scripts[key] = iter(turns)
    url = f"http://127.0.0.1:{openai.server_port}/{key}"
    return Agent(
        role="clerk",
        goal=script.PROMPT,
        backstory=script.PROMPT,
        llm=LLM(model="openai/gpt-4o-mini", base_url=url, api_key="none", max_retries=0),
        tools=[Lookup(), Expert()],
        max_retry_limit=0,
        cache=False,
    )


def crew(name="support", **turns_by_task):
    tasks = [
        Task(name=task, description=script.PROMPT, expected_output="A fact.", agent=agent(turns))
        for task, turns in turns_by_task.items()
    ]
    return Crew(name=name, agents=[task.agent for task in tasks], tasks=tasks, cache=False)


@case
def success():
    crew(research=script.LOOK_UP).kickoff({"topic": script.SECRET})


@case
def failure():
    class Support(Flow):
        @start()
        def research(self):
            return agent([script.ANSWER]).llm.call(script.PROMPT)

        @listen(research)
        def publish(self):
            script.lookup(f"broken {script.SECRET}")

    with suppress(ConnectionError):
        Support(name="support").kickoff()


@case
def handled_failure():
    crew(research=script.BREAK).kickoff()


@case
def model_failure():
    with suppress(PermissionDeniedError):
        crew(research=[]).kickoff()


@case
def nested():
    crew(research=script.DELEGATE).kickoff()


@case
def two_runs():
    with http_request():
        crew(research=script.LOOK_UP).kickoff()
        crew("review", check=[script.ANSWER]).kickoff()


@case
def loop():
    crew(research=script.LOOP).kickoff()


@case
def pages():
    crew(research=script.PAGES).kickoff()


@case
def thinking():
    crew(research=script.THINK).kickoff()


@case
def unnamed():
    crew("crew", research=[script.ANSWER]).kickoff()


@case
def unnamed_task():
    task = Task(description=script.PROMPT, expected_output="A fact.", agent=agent([script.ANSWER]))
    Crew(name="support", agents=[task.agent], tasks=[task]).kickoff()


record()
