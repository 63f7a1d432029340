"""A checkpoint rebuilds its agents' models, so these use the OpenAI client."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest
from crewai import Agent, CheckpointConfig, Crew
from crewai.events import crewai_event_bus

import chainslo
from tests.instrumentation.cases import Cases
from tests.instrumentation.crewai.clients import openai
from tests.instrumentation.crewai.flows import Approval, Publishing, hazards
from tests.instrumentation.crewai.scripts import agent, crew, task
from tests.instrumentation.provider import completion, provider
from tests.support.waiting import wait_for

cases = Cases()


def written_in_turn(type="task_completed"):
    """CrewAI writes a checkpoint on another thread, and fails if the run changes meanwhile."""
    emit = crewai_event_bus.emit

    def emit_and_wait(source, event):
        handled = emit(source, event)
        if handled and event.type == type:
            handled.result(60)
        return handled

    return mock.patch.object(crewai_event_bus, "emit", emit_and_wait)


@contextmanager
def checkpoints(event="task_completed"):
    # CrewAI would also save the flows that other tests left on this thread.
    crewai_event_bus.reset_runtime_state()
    with tempfile.TemporaryDirectory() as folder, written_in_turn(event):
        yield CheckpointConfig(location=folder, on_events=[event])
        crewai_event_bus.flush()


def latest(config):
    crewai_event_bus.flush()
    path = max(Path(config.location).rglob("*.json"), key=lambda path: path.stat().st_mtime_ns)
    return config.model_copy(update={"restore_from": path})


def team(chain, url, config):
    research = task("research", agent(openai(url), "Researcher"))
    write = task("write", agent(openai(url), max_retry_limit=0))
    return crew(chain, research, write, checkpoint=config)


def refuse():
    """Fails a call, once the checkpoint of the task before it is written."""
    crewai_event_bus.flush()
    return 400


@contextmanager
def failed_crew(chain):
    with provider(completion(), refuse, completion()) as api, checkpoints() as config:
        first = team(chain, api.url, config)
        with pytest.raises(Exception, match="400"):
            first.kickoff()
        yield first, latest(config)


@cases.add(outcome="completed", attempts=2, models=["research", "write:failed", "write"])
def a_crew_resumes_after_an_error(chain):
    with failed_crew(chain) as (first, saved):
        assert first.kickoff(from_checkpoint=saved).raw == "done"


@cases.add(outcome="completed", attempts=2, model_calls=2)
def restoring_a_finished_crew_is_no_attempt(chain):
    with failed_crew(chain) as (first, saved):
        first.kickoff(from_checkpoint=saved)
        Crew.from_checkpoint(latest(saved)).kickoff()


@cases.add(runs=[{"outcome": "failed"}, {"attempts": 1, "steps": ["research", "write"]}])
def a_crews_fork_is_a_new_run(chain):
    with failed_crew(chain) as (_, saved):
        Crew.fork(saved).kickoff()


def break_after_checkpoint():
    crewai_event_bus.flush()
    raise KeyError


@contextmanager
def failed_flow(kind, chain, method):
    with checkpoints("method_execution_finished") as config:
        hazards[method] = break_after_checkpoint
        with pytest.raises(KeyError):
            kind(name=chain, checkpoint=config).kickoff()
        yield latest(config)


@cases.add(outcome="completed", attempts=2, models=["draft", "edit"])
def a_flow_resumes_after_an_error(chain):
    with failed_flow(Publishing, chain, "edit") as saved:
        assert Publishing().kickoff(from_checkpoint=saved) == "done"
        Publishing().kickoff(from_checkpoint=latest(saved))


class Forked(Publishing):
    draft, edit = Publishing.draft, Publishing.edit


@cases.add(runs=[{"outcome": "failed"}, {"attempts": 1, "steps": ["draft", "edit"]}])
def a_flows_fork_is_a_new_run(chain):
    with failed_flow(Forked, None, "edit") as saved:
        Forked.fork(saved).kickoff()
    return "Forked"


@cases.add(runs=[{"outcome": "failed"}, {"outcome": "completed", "attempts": 1}])
def a_flows_fork_keeps_the_name_that_crewai_forgets(chain):
    with failed_flow(Publishing, chain, "edit") as saved:
        Publishing.fork(saved).kickoff()


@cases.add(outcome="completed", attempts=3)
def an_error_a_checkpoint_a_pause_and_a_resume(chain):
    with failed_flow(Approval, chain, "review") as saved:
        pending = Approval().kickoff(from_checkpoint=saved)
        Approval.from_pending(pending.context.flow_id, name=chain).resume("yes")


@cases.add(runs=[{"outcome": "completed", "attempts": 2}, {"outcome": "completed", "attempts": 1}])
def a_lone_agent_resumes_but_a_new_question_is_a_new_run(chain):
    with provider(refuse, completion()) as api, checkpoints("lite_agent_execution_error") as config:
        first = agent(openai(api.url), chain, checkpoint=config)
        with pytest.raises(Exception, match="400"):
            first.kickoff("Hello")
        Agent.from_checkpoint(latest(config)).kickoff("Hello")
        first.kickoff("Something else")


test_case = cases.test()

PROGRAM = """
import sys, chainslo
chainslo.instrument(heartbeat=0.2)
from crewai import CheckpointConfig
from tests.instrumentation.crewai.test_checkpoints import team, written_in_turn
with written_in_turn():
    team("killed", sys.argv[1], CheckpointConfig(location=sys.argv[2])).kickoff()
"""


def test_a_killed_crew_is_abandoned_and_another_process_resumes_it(start_server, tmp_path):
    server = start_server(config="chains: {killed: {abandon_after: 2s}}")
    killed, config = threading.Event(), CheckpointConfig(location=str(tmp_path))
    with provider(completion(), lambda: killed.wait(200) and 400, completion()) as api:
        command = [sys.executable, "-c", PROGRAM, api.url, tmp_path]
        environment = {**os.environ, "CHAINSLO_ENDPOINT": server.url}
        with subprocess.Popen(command, env=environment, cwd=Path(__file__).parents[3]) as process:
            try:
                wait_for(lambda: len(api.requests) == 2, "the second task", 180)
                wait_for(lambda: any(tmp_path.rglob("*.json")), "a checkpoint")
                server.wait_for_runs(
                    "killed", where=lambda run: run["model_calls"] and run["open_step"] == "write"
                )
            finally:
                process.send_signal(signal.SIGKILL)
                killed.set()
        [run] = server.wait_for_runs("killed", where=lambda run: run["outcome"] == "abandoned")
        assert run["stopped_at"] == "write"

        chainslo.uninstrument()
        chainslo.instrument(endpoint=server.url)
        Crew.from_checkpoint(latest(config)).kickoff()
        chainslo.uninstrument()

    [run] = server.wait_for_runs("killed", where=lambda run: run["outcome"] == "completed")
    assert (run["attempts"], run["model_calls"], run["input_tokens"]) == (2, 2, 2000)
