"""What `redact` is given besides captured content, and what becomes of it."""

import gzip
import json
import re

import pytest

import chainslo
from tests.instrumentation.langgraph.graphs import ask, ok, saved_line

ANN, BOB = "ann@example.com", "bob@example.com"


def hide_emails(text):
    return re.sub(r"\S+@\S+", "[email]", text)


HOOKS_THAT_TAKE_EVERYTHING = {
    "none": lambda text: None,
    "constant": lambda text: "***",
    "json only": lambda text: json.dumps(json.loads(text)),
}


def test_an_address_is_gone_from_every_span_the_spool_and_the_log(wire, tmp_path, caplog):
    chainslo.instrument(redact=hide_emails)
    wire.status = 503
    with (
        chainslo.chain(f"for {ANN}", run_id=ANN, labels={"user": ANN, ANN: "admin"}) as run,
        chainslo.step(f"mail {ANN}"),
        chainslo.step("send"),
        chainslo.tool(f"to {ANN}"),
    ):
        chainslo.record_model_call("m", input_tokens=ANN)
        chainslo.flush(60)
        run.fail(f"no {ANN}")
    graph = saved_line(f"ask {ANN}", {}, a=ask, b=ok)
    for _ in range(2):
        graph.invoke({}, {"configurable": {"thread_id": ANN}})
    assert not chainslo.flush(60)
    spooled = b"".join(gzip.decompress(file.read_bytes()) for file in tmp_path.rglob("*.gz"))
    wire.status = 200
    kinds = {span["chainslo.kind"] for span in wire.spans()}
    assert kinds == {"attempt", "heartbeat", "cancellation", "step", "tool", "model"}
    assert b"[email]" in spooled
    assert ANN not in f"{spooled} {wire.bodies} {caplog.text}"
    attempt = wire.received("attempt")[0]
    assert attempt["name"] == "invoke_workflow for [email]"
    assert attempt["chainslo.label.user"] == "[email]"
    assert attempt["chainslo.stopped_at"] == "mail [email]/send"


def test_ids_that_redact_alike_stay_apart_and_runs_keep_their_trace_id(wire):
    graph = saved_line(None, {}, a=ok)

    def attempts():
        wire.bodies.clear()
        for user in (ANN, BOB, ANN, "order-1"):
            with chainslo.chain("c", run_id=user, labels={ANN: "1", BOB: "2"}):
                graph.invoke({}, {"configurable": {"thread_id": user}})
        return wire.spans("attempt")

    plain = attempts()
    chainslo.instrument(redact=hide_emails, token="one")
    redacted = attempts()
    assert [span["trace_id"] for span in redacted] == [span["trace_id"] for span in plain]
    for key in ("chainslo.run.id", "gen_ai.conversation.id"):
        ann, bob, again, harmless = (span[key] for span in redacted)
        assert ann == again != bob
        assert re.fullmatch(r"\[email\]#[0-9a-f]{16}", ann)
        assert harmless == "order-1"
    assert sum(key.startswith("chainslo.label.") for key in redacted[0]) == 2
    # Only someone who has the token can test a guess.
    chainslo.instrument(token="two")
    assert attempts()[0]["gen_ai.conversation.id"] != ann


@pytest.mark.parametrize("hook", HOOKS_THAT_TAKE_EVERYTHING)
def test_a_hook_that_takes_every_text_hides_ids_and_labels_but_spares_names(wire, caplog, hook):
    chainslo.instrument(redact=HOOKS_THAT_TAKE_EVERYTHING[hook])
    with chainslo.chain("refund", run_id=ANN, labels={ANN: BOB}):
        saved_line(None, {}, notify=ok).invoke({}, {"configurable": {"thread_id": BOB}})
        with chainslo.tool("charge"):
            pass
    names = [span["name"] for span in wire.spans() if span["chainslo.kind"] != "heartbeat"]
    assert names == ["notify", "execute_tool charge", "invoke_workflow refund"]
    assert "example.com" not in f"{wire.bodies} {caplog.text}"


def test_a_name_that_the_hook_withholds_is_not_sent(wire):
    chainslo.instrument(redact=lambda text: None if "@" in text else text)
    with chainslo.chain(ANN, labels={"user": ANN, "tier": "free"}):
        pass
    (attempt,) = wire.spans("attempt")
    assert (attempt["chainslo.chain"], attempt["chainslo.label.tier"]) == ("[redacted]", "free")
    assert ANN not in str(attempt)
