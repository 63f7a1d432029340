"""Options, turning on and off, and framework releases that move a name."""

import threading

import pytest
from langgraph.pregel import Pregel, _loop

import chainslo
from chainslo import _guard, _settings
from chainslo._frameworks.langchain import messages
from tests.instrumentation.langgraph.graphs import asks, line, model, ok, saved_line, thread


def test_arguments_beat_variables_which_beat_opentelemetrys(monkeypatch):
    resource = "service.name=otel,service.version=1%2B2,deployment.environment=staging"
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", resource)
    found = _settings.load({})
    assert (found.service, found.version, found.environment) == ("otel", "1+2", "staging")
    monkeypatch.setenv("CHAINSLO_SERVICE", "variable")
    monkeypatch.setenv("CHAINSLO_ENVIRONMENT", "variable")
    monkeypatch.setenv("CHAINSLO_HEARTBEAT", "2m")
    found = _settings.load({"service": "argument"})
    assert (found.service, found.environment, found.heartbeat) == ("argument", "variable", 120)


@pytest.mark.parametrize("path", ["", "/", "/v1/traces", "/v1/traces/"])
def test_the_endpoint_may_include_the_path(path):
    assert _settings.load({"endpoint": f"https://h:1{path}"}).endpoint == "https://h:1/v1/traces"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"endpoint": "localhost:1"}, "endpoint must be a URL"),
        ({"heartbeat": 0}, "heartbeat must be a positive duration"),
        ({"token": "two\nlines"}, "token must be printable ASCII$"),
        ({"capture_content": "maybe"}, "capture_content must be true or false"),
        ({"redact": "x"}, "redact must be a function"),
        ({"budget": 2}, "budget must be a chainslo.Budget"),
    ],
)
def test_a_bad_argument_names_its_fault_and_changes_nothing(wire, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        chainslo.instrument(**options)
    line(a=ok).invoke({})
    assert len(wire.spans("attempt")) == 1


def test_a_bad_variable_only_warns(wire, monkeypatch, caplog):
    monkeypatch.setenv("CHAINSLO_CAPTURE_CONTENT", "flase")
    assert not _settings.load({}).capture_content
    assert "CHAINSLO_CAPTURE_CONTENT must be true or false, not 'flase'" in caplog.text
    chainslo.uninstrument()
    monkeypatch.setenv("CHAINSLO_ENDPOINT", "no-scheme")
    chainslo.instrument()
    assert "CHAINSLO_ENDPOINT must be a URL" in caplog.text
    assert not hasattr(Pregel.stream, "__wrapped__")


def test_calling_instrument_again_keeps_the_options_and_counts_once(wire):
    chainslo.instrument()
    chainslo.instrument(version="2")
    line(a=asks(model())).invoke({})
    spans = [span for span in wire.spans() if span["chainslo.kind"] != "heartbeat"]
    assert [span["chainslo.kind"] for span in spans] == ["model", "step", "attempt"]
    assert spans[0]["resource"].keys() == {"service.name", "service.version", "host.name"}
    assert spans[0]["resource"]["service.name"] == "tests"


def test_uninstrument_restores_everything_and_a_run_under_way_is_still_reported(wire):
    originals = Pregel.stream.__wrapped__, threading.Thread.start.__wrapped__
    with chainslo.chain("under way"):
        chainslo.uninstrument()
    assert (Pregel.stream, threading.Thread.start) == originals
    line("off", a=ok).invoke({})
    assert [span["chainslo.chain"] for span in wire.wait_for("attempt")] == ["under way"]


def test_a_wrapper_that_another_library_wrapped_is_not_added_twice(wire, monkeypatch):
    ours = Pregel.stream
    with monkeypatch.context() as patch:
        patch.setattr(Pregel, "stream", lambda *args, **kwargs: ours(*args, **kwargs))
        chainslo.uninstrument()
        line("off", a=ok).invoke({})
        chainslo.instrument(endpoint=wire.url)
        line("on", a=ok).invoke({})
    assert [span["name"] for span in wire.spans("step")] == ["a"]


def test_disabled_sends_nothing_and_the_api_still_works(wire, monkeypatch, caplog):
    chainslo.uninstrument()
    monkeypatch.setenv("CHAINSLO_DISABLED", "1")
    chainslo.instrument(endpoint=wire.url)
    with chainslo.chain("c") as run, chainslo.step("a"):
        assert line(a=ok).invoke({}) == {"log": ["ok"]}
        run.fail("no matter")
    assert chainslo.flush()
    assert (wire.requests, caplog.records) == ([], [])


def test_a_private_name_that_moved_warns_once_and_the_rest_works(wire, monkeypatch, caplog):
    chainslo.uninstrument()
    with monkeypatch.context() as moved:
        moved.delattr(_loop.PregelLoop, "_first")
        for _ in range(2):
            chainslo.uninstrument()
            chainslo.instrument(endpoint=wire.url)
    graph = saved_line(None, {"interrupt_before": ["b"]}, a=ok, b=ok)
    graph.invoke({}, config := thread())
    graph.invoke(None, config)
    paused, resumed = wire.spans("attempt")
    assert (paused["chainslo.outcome"], resumed["chainslo.outcome"]) == ("waiting", "completed")
    assert paused["trace_id"] == resumed["trace_id"]
    (message,) = caplog.messages
    assert "PregelLoop._first" in message
    assert "counts as cancelled" in message
    (health,) = wire.received("health")
    assert health["chainslo.broken_hook"] == "langgraph.pregel._loop:PregelLoop._first"


def test_a_fault_of_ours_is_one_log_line_in_production(wire, monkeypatch, caplog):
    monkeypatch.setattr(_guard, "strict", False)
    monkeypatch.setattr(messages, "newest_of", lambda prompt: 1 / 0)
    assert line(a=asks(model()), b=asks(model())).invoke({}) == {"log": ["done", "done"]}
    assert [span["chainslo.outcome"] for span in wire.spans("attempt")] == ["completed"]
    (message,) = caplog.messages
    assert "internal error" in message
