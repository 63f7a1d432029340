"""A run that blocks on a person's answer is waiting, not stalled."""

import contextvars

import pytest
from crewai.flow import Flow, human_feedback, start
from crewai.flow.async_feedback import ConsoleProvider

import chainslo
from tests.instrumentation.crewai.scripts import agent, crew, task


class Asking(Flow):
    @start()
    def review(self):
        return self.ask("Publish?")


class Reviewed(Flow):
    @start()
    @human_feedback(message="Publish?")
    def review(self):
        return "the draft"


class ReviewedByProvider(Flow):
    @start()
    @human_feedback(message="Publish?", provider=ConsoleProvider())
    def review(self):
        return "the draft"


def reviewed_crew(name="team"):
    return crew(name, task("review", agent(), human_input=True))


def endings(wire):
    spans = wire.spans("attempt")
    assert len({span["trace_id"] for span in spans}) == 1
    return [(span["chainslo.outcome"], span.get("chainslo.stopped_at")) for span in spans]


@pytest.mark.parametrize("build", [Asking, Reviewed, ReviewedByProvider, reviewed_crew])
def test_the_run_waits_until_the_answer_starts_its_next_attempt(wire, monkeypatch, build):
    seen = []
    monkeypatch.setattr("builtins.input", lambda *prompt: seen.extend(endings(wire)) or "")

    build().kickoff()

    assert seen == [("waiting", "review")]
    assert endings(wire) == [("waiting", "review"), ("completed", None)]


def test_an_interrupt_at_the_prompt_cancels_the_run(wire, monkeypatch):
    def interrupt(*prompt):
        raise KeyboardInterrupt

    monkeypatch.setattr("builtins.input", interrupt)
    with pytest.raises(KeyboardInterrupt):
        reviewed_crew().kickoff()

    assert [outcome for outcome, _ in endings(wire)] == ["waiting", "cancelled"]


def test_the_server_shows_waiting_while_a_silent_run_stalls(start_server, monkeypatch):
    server = start_server(config="chains: {asks: {stall_after: 2s}, hangs: {stall_after: 2s}}")
    seen = []

    @chainslo.chain("hangs")
    def hang():
        server.wait_for_runs("hangs", where=lambda run: run["outcome"] == "abandoned")

    def answer(*prompt):
        # This run begins later, so once it has stalled the first would have too.
        contextvars.Context().run(hang)
        seen.extend(run["outcome"] for run in server.runs("asks"))
        return ""

    monkeypatch.setattr("builtins.input", answer)
    chainslo.uninstrument()
    chainslo.instrument(endpoint=server.url, heartbeat=0.2)
    reviewed_crew("asks").kickoff()
    chainslo.uninstrument()

    assert seen == ["waiting"]
    [run] = server.wait_for_runs("asks", where=lambda run: run["outcome"] == "completed")
    assert (run["attempts"], run["model_calls"]) == (2, 1)
