"""Options, turning on and off, and framework releases that move a name."""

import _signal
import atexit
import os
import pickle
import signal
import threading
from contextlib import closing

import pytest
from langgraph.pregel import Pregel, _loop

import chainslo
from chainslo import _guard, _settings
from chainslo._export import signals
from chainslo._frameworks.kit import messages
from tests.instrumentation.langgraph.graphs import asks, line, model, ok, saved_line, thread
from tests.instrumentation.wire import Wire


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
    assert "CHAINSLO_CAPTURE_CONTENT must be true or false" in caplog.text
    chainslo.uninstrument()
    monkeypatch.setenv("CHAINSLO_ENDPOINT", "no-scheme")
    chainslo.instrument()
    assert "CHAINSLO_ENDPOINT must be a URL" in caplog.text
    assert not hasattr(Pregel.stream, "__wrapped__")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("endpoint", "http://user:SECRET/word@host"),
        ("endpoint", "http://user:1234/SECRET@host"),
        ("endpoint", "http://user:1234#SECRET@host"),
        ("endpoint", "http://user:SECRET\u2100@host"),
        ("endpoint", "http://user:[SECRET]@host"),
        ("token", "SECRET\nmore"),
        *[(name, "1 KEY=SECRET") for name in ("capture_errors", "heartbeat", "spool_max_mb")],
    ],
)
def test_no_complaint_quotes_the_value(wire, monkeypatch, caplog, name, value):
    with pytest.raises(ValueError, match=f"{name} must be") as raised:
        chainslo.instrument(**{name: value})
    chainslo.uninstrument()
    monkeypatch.setenv(f"CHAINSLO_{name.upper()}", value)
    chainslo.instrument(**{} if name == "endpoint" else {"endpoint": wire.url})
    assert f"CHAINSLO_{name.upper()} must be" in caplog.text
    assert "SECRET" not in f"{raised.value} {caplog.text}"


def test_a_variable_counts_until_the_first_run_even_if_it_is_removed(wire, monkeypatch):
    monkeypatch.setenv("CHAINSLO_TOKEN", "removed")
    chainslo.instrument()
    monkeypatch.delenv("CHAINSLO_TOKEN")
    for environment in ("first", "second"):
        monkeypatch.setenv("CHAINSLO_ENVIRONMENT", environment)
        line(a=ok).invoke({})
    sent = [span["resource"]["deployment.environment.name"] for span in wire.spans("attempt")]
    assert sent == ["first", "first"]
    assert {headers["Authorization"] for _, headers in wire.requests} == {"Bearer removed"}


@pytest.mark.parametrize("variable", ["CHAINSLO_DISABLED", "CHAINSLO_ENDPOINT"])
def test_a_variable_that_is_set_late_can_turn_chainslo_off(wire, monkeypatch, variable):
    chainslo.uninstrument()
    monkeypatch.setenv("CHAINSLO_ENDPOINT", wire.url)
    chainslo.instrument()
    monkeypatch.setenv(variable, "1")
    for _ in range(2):
        assert line(a=asks(model())).invoke({}) == {"log": ["done"]}
    assert wire.spans() == []


def test_a_hook_that_broke_at_import_is_told_to_the_server_that_is_named_later(wire, monkeypatch):
    chainslo.uninstrument()
    monkeypatch.setenv("CHAINSLO_ENDPOINT", f"{wire.url}/early")
    with monkeypatch.context() as moved:
        moved.delattr(_loop.PregelLoop, "_first")
        chainslo.instrument()
    with closing(Wire()) as later:
        monkeypatch.setenv("CHAINSLO_ENDPOINT", later.url)
        line(a=ok).invoke({})
        assert len(later.spans("health")) == 1
    wire.wait_for("health")


def test_uninstrument_takes_every_hook_off_the_process(wire, monkeypatch):
    def hooks():
        handlers = map(_signal.getsignal, (signal.SIGTERM, signal.SIGHUP))
        functions = os._exit, signal.raise_signal, _signal.signal, _signal.getsignal
        actions = map(signals._get_action, (signal.SIGTERM, signal.SIGHUP))
        watchers = sum(each.name == "chainslo-signal" for each in threading.enumerate())
        return [*map(id, functions), *handlers, *actions, watchers, *at_exit]

    chainslo.uninstrument()
    at_exit = []
    monkeypatch.setattr(atexit, "register", at_exit.append)
    monkeypatch.setattr(atexit, "unregister", at_exit.remove)
    before = hooks()
    chainslo.instrument(endpoint=wire.url)
    with chainslo.chain("c"):
        assert hooks() != before
        chainslo.uninstrument()
        assert hooks() == before
    # Nothing would flush it at exit.
    assert len(wire.received("attempt")) == 1


def test_the_wrapped_exit_can_still_be_sent_to_a_pool(wire):
    assert pickle.loads(pickle.dumps(os._exit)) is os._exit.__wrapped__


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
    monkeypatch.setattr(messages, "newest_of", lambda prompt, **_: {}["secret".upper()])
    assert line(a=asks(model()), b=asks(model())).invoke({}) == {"log": ["done", "done"]}
    assert [span["chainslo.outcome"] for span in wire.spans("attempt")] == ["completed"]
    (message,) = caplog.messages
    assert "internal error" in message
    assert "KeyError" in message
    assert "SECRET" not in caplog.text
