"""A server that is down, slow or unfriendly."""

import gc
import gzip
import hashlib
import logging
import os
import sys
import threading
import time
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

import chainslo
from chainslo._export import delivery, exporter, transport
from chainslo._judging.vocabulary import SENT_AT_HEADER
from tests.instrumentation.langgraph.graphs import asks, boom, line, model, ok
from tests.instrumentation.programs import PLAIN
from tests.instrumentation.wire import Wire, decode
from tests.support.waiting import wait_for


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(delivery, "_LAST_RETRY_SECONDS", 0.05)


@pytest.fixture
def spooled(tmp_path):
    return lambda: sorted((tmp_path / "spool").rglob("*.gz"))


def run(name="c"):
    with chainslo.chain(name), chainslo.step("a"):
        pass


def chains(spans):
    return [span["chainslo.chain"] for span in spans]


def wait_until_quiet():
    wait_for(lambda: all(t.name != "chainslo-send" for t in threading.enumerate()), "quiet")


def losses(spans):
    return [(span["chainslo.dropped_spans"], span["chainslo.drop_cause"]) for span in spans]


def warnings(caplog):
    return [record.message for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(
    ("status", "hint"),
    [
        (503, "HTTP 503"),
        (429, "HTTP 429"),
        (401, "check CHAINSLO_TOKEN"),
        (404, "check CHAINSLO_ENDPOINT"),
        (302, "check CHAINSLO_ENDPOINT"),
    ],
)
def test_an_outage_costs_one_log_line_and_no_spans(wire, spooled, caplog, status, hint):
    wire.status = status
    for name in "abc":
        run(name)
        assert not chainslo.flush(60)
    assert spooled()
    wire.status = 200
    assert chains(wire.wait_for("attempt", 3)) == ["a", "b", "c"]
    wait_for(lambda: not spooled(), "the spool to empty")
    (message,) = warnings(caplog)
    assert wire.url in message
    assert hint in message


def test_a_server_that_is_not_there_yet(wire, caplog):
    wire.close()
    run()
    assert not chainslo.flush(60)
    with closing(Wire(int(wire.url.rpartition(":")[2]))) as returned:
        returned.wait_for("attempt")
    assert len(warnings(caplog)) == 1
    assert "refused" in caplog.text


def test_a_server_that_hangs_holds_up_no_run_and_spans_go_to_disk(wire, spooled):
    wire.answering.clear()
    run()
    wait_for(lambda: wire.requests, "a request to hang")
    assert line(a=ok).invoke({}) == {"log": ["ok"]}
    wait_for(lambda: len(spooled()) >= 2, "both runs to be spooled")
    assert wire.bodies == []
    wire.answering.set()
    wire.wait_for("attempt", 2)


def test_only_the_first_run_waits_for_a_hanging_server_where_runs_flush(wire, spooled, monkeypatch):
    chainslo.instrument(flush_on_return=True)
    waits, drain = [], delivery.Delivery.drain
    monkeypatch.setattr(exporter, "_PATIENCE_SECONDS", 1.0)
    monkeypatch.setattr(
        delivery.Delivery,
        "drain",
        lambda self, timeout, **options: waits.append(timeout) or drain(self, timeout, **options),
    )
    wait_until_quiet()
    waits.clear()
    wire.answering.clear()
    for count in range(1, 4):
        run()
        assert len(spooled()) >= count
    assert waits == [1.0, 0.1, 0.1]


async def test_an_async_run_flushes_before_it_returns(wire, monkeypatch):
    monkeypatch.setattr(exporter, "_PATIENCE_SECONDS", 60)
    chainslo.instrument(flush_on_return=True)
    await line(a=ok).ainvoke({})
    assert len(wire.received("attempt")) == 1
    async with chainslo.chain("c"):
        pass
    assert len(wire.received("attempt")) == 2


def test_a_full_spool_drops_the_oldest_and_reports_exactly_how_many(wire, spooled, caplog):
    chainslo.instrument(spool_max_mb=0.02)
    wire.status = 503
    for number in range(20):
        # Too large for files to be joined.
        labels = {f"key{key}": os.urandom(100).hex() for key in range(20)}
        with chainslo.chain(str(number), labels=labels), chainslo.step("a"):
            pass
        chainslo.flush(60)
        assert len(spooled()) <= 5
    wire.status = 200

    def accounted_for():
        spans = wire.spans()
        dropped = sum(span.get("chainslo.dropped_spans", 0) for span in spans)
        return dropped + sum(span["chainslo.kind"] in ("step", "attempt") for span in spans) >= 40

    wait_for(lambda: chainslo.flush(60) and accounted_for(), "all 40 spans to be sent or counted")
    dropped = sum(span["chainslo.dropped_spans"] for span in wire.received("health"))
    assert dropped + len(wire.received()) - len(wire.received("health")) == 40
    assert "19" in chains(wire.received("attempt"))
    assert "0" not in chains(wire.received("attempt"))
    assert "the spool is full" in caplog.text


@pytest.mark.parametrize("status", [400, 500])
def test_a_request_that_can_never_be_taken_does_not_block_the_rest(wire, status):
    wire.status = 503
    for name in ("before", "poison", "after"):
        run(name)
        chainslo.flush(60)
    wire.status = lambda body: status if b"poison" in body else 200
    assert chains(wire.wait_for("attempt", 2)) == ["before", "after"]
    assert losses(wire.wait_for("health")) == [(2, f"the server refused them with HTTP {status}")]


def test_a_proxy_that_answers_500_to_everything_is_an_outage(wire):
    wire.status = 500
    run()
    wait_for(lambda: len(wire.requests) > 12, "more tries than a bad request gets")
    wire.status = 200
    assert chains(wire.spans("attempt")) == ["c"]
    assert wire.received("health") == []


def test_rejected_spans_are_counted_with_a_cause_that_quotes_nothing(wire, caplog):
    wire.rejects = lambda span: span["name"] == "a" and "too long 'SECRET'; the chain SECRET"
    run()
    assert not chainslo.flush(60)
    assert losses(wire.received("health")) == [(1, "the server rejected them: too long")]
    assert chains(wire.received("attempt")) == ["c"]
    assert warnings(caplog) == [
        "chainslo: dropping spans because the server rejected them: too long"
    ]
    assert chainslo.flush(60)


def test_flush_is_false_for_a_loss_that_came_before_it(wire):
    wire.rejects = lambda span: span["name"] == "a" and "too long"
    run()
    wire.wait_for("health")
    assert not chainslo.flush(60)


@pytest.mark.parametrize(
    ("hours", "words"), [(25, "25 hours ahead"), (-9700, "9,700 hours behind")]
)
def test_a_wrong_clock_is_named_as_the_cause(wire, monkeypatch, hours, words):
    monkeypatch.setattr(transport, "time", SimpleNamespace(time=lambda: time.time() + hours * 3600))
    wire.rejects = lambda span: span["chainslo.kind"] in ("step", "attempt") and "bad times"
    run()
    assert not chainslo.flush(60)
    cause = f"the agent's clock is {words}, and the server rejected them: bad times"
    assert losses(wire.received("health")) == [(2, cause)]


@pytest.mark.parametrize("refusal", [{"rejects": lambda span: "no"}, {"status": 400}], ids=list)
def test_a_report_that_is_rejected_too_waits_for_the_next_spans(wire, refusal):
    healthy = {name: getattr(wire, name) for name in refusal}
    vars(wire).update(refusal)
    run()
    wait_for(lambda: chainslo.flush(60), "nothing to be left to send")
    assert len(wire.requests) == 2
    vars(wire).update(healthy)
    run()
    assert [count for count, _ in losses(wire.spans("health"))] == [2]


def test_each_try_says_when_it_was_sent(wire):
    wire.status = 503
    began = time.time()
    run()
    chainslo.flush(60)
    wait_for(lambda: len(wire.requests) > 2, "a retry")
    times = [float(headers[SENT_AT_HEADER]) for _, headers in list(wire.requests)]
    assert began - 0.001 <= times[0] < times[-1] <= time.time() + 0.001


def leave_in_spool(wire, chain, status=401, **options):
    chainslo.instrument(**{"endpoint": wire.url, **options})
    wire.status = status
    run(chain)
    chainslo.uninstrument()
    wait_until_quiet()
    wire.status = 200


@pytest.mark.parametrize("status", [401, 503])
@pytest.mark.parametrize("token", ["revoked", ""])
def test_another_tokens_spans_are_not_delivered_but_reported_once(wire, status, token):
    leave_in_spool(wire, "theirs", status, token=token)
    for _ in range(2):
        chainslo.instrument(endpoint=wire.url, token="good")
        run("ours")
        chainslo.flush(60)
        chainslo.uninstrument()
    assert chains(wire.received("attempt")) == ["ours", "ours"]
    assert losses(wire.received("health")) == [(2, "they were spooled under another token")]
    chainslo.instrument(endpoint=wire.url, token=token)
    assert chains(wire.spans("attempt")) == ["ours", "ours", "theirs"]


def test_spans_under_a_token_that_never_came_back_go_after_a_week(wire, spooled):
    leave_in_spool(wire, "theirs", token="revoked")
    for age, files in [(8, 1), (6, 1), (8, 0)]:
        os.utime(spooled()[0], (0, time.time() - age * 86400))
        chainslo.instrument(endpoint=wire.url, token="good")
        run()
        chainslo.flush(60)
        chainslo.uninstrument()
        assert len(spooled()) == files


def test_a_neighbour_that_is_still_running_has_lost_nothing(wire, start):
    wire.status = lambda body: 503 if b"theirs" in body else 200
    program = f"{PLAIN}run('theirs')\nprint(chainslo.flush(60), flush=True)\nsys.stdin.read()"
    assert start(wire.url, program, CHAINSLO_TOKEN="other").stdout.readline() == "False\n"
    run("ours")
    assert wire.spans("health") == []


def test_the_spool_that_all_tokens_once_shared_is_delivered(wire, spooled, tmp_path):
    endpoint = wire.url.replace("//", "//user:password@") + "/v1/traces"
    leave_in_spool(wire, "old")
    shared = tmp_path / "spool" / hashlib.sha256(endpoint.encode()).hexdigest()[:16]
    spooled()[0].parent.rename(shared)
    chainslo.instrument(endpoint=endpoint, token="any")
    assert chains(wire.spans("attempt")) == ["old"]
    assert spooled() == []


def test_no_secret_shows_in_the_spool_or_the_log(wire, spooled, caplog):
    endpoint = wire.url.replace("//", "//user:SECRET@") + "/v1/traces?key=SECRET"
    leave_in_spool(wire, "c", endpoint=endpoint, token="SECRET")
    (file,) = spooled()
    assert "SECRET" not in f"{file} {gzip.decompress(file.read_bytes())} {caplog.text}"
    for secret in ("SECRET", endpoint):
        assert hashlib.sha256(secret.encode()).hexdigest()[:8] not in str(file)


def test_folders_that_were_made_beforehand_are_closed_to_others(wire, spooled, tmp_path):
    leave_in_spool(wire, "first")
    folder = spooled()[0].parent
    for each in (folder, folder.parent):
        each.chmod(0o755)
    spooled()[0].unlink()
    leave_in_spool(wire, "second")
    modes = [path.stat().st_mode & 0o777 for path in (folder.parent, folder, *spooled())]
    assert modes == [0o700, 0o700, 0o600]


def test_a_folder_that_holds_other_things_keeps_its_mode(wire, tmp_path):
    (tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o755)
    leave_in_spool(wire, "c", spool_dir=tmp_path)
    (file,) = tmp_path.rglob("*.gz")
    assert [path.stat().st_mode & 0o777 for path in (tmp_path, file.parent)] == [0o755, 0o700]


def test_somebody_elses_folder_is_not_written_to(wire, spooled, monkeypatch, caplog):
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    leave_in_spool(wire, "c")
    assert spooled() == []
    assert "not a folder of this user's" in caplog.text


def test_the_spool_is_private_versioned_otlp_and_a_damaged_file_is_counted(wire, spooled):
    wire.status = 503
    for name in ("damaged", "sound"):
        run(name)
        chainslo.flush(60)
    chainslo.uninstrument()
    damaged, sound = spooled()
    assert sound.name.endswith("-2.v1.gz")
    assert sound.parent.stat().st_mode & 0o777 == 0o700
    assert [span["name"] for span in decode(gzip.decompress(sound.read_bytes()))] == [
        "a",
        "invoke_workflow sound",
    ]
    damaged.write_bytes(b"not gzip")
    (future := sound.with_name(sound.name.replace("v1", "v2"))).write_bytes(b"a later format")
    wait_until_quiet()
    wire.status = 200
    chainslo.instrument(endpoint=wire.url)
    assert chains(wire.wait_for("attempt")) == ["sound"]
    assert wire.wait_for("health")[0]["chainslo.dropped_spans"] == 2
    assert future.exists()


def test_another_servers_spool_is_left_alone(wire, spooled):
    wire.status = 503
    run("for the first server")
    chainslo.uninstrument()
    with closing(Wire()) as other:
        chainslo.instrument(endpoint=other.url)
        run("for the second")
        assert chains(other.spans("attempt")) == ["for the second"]
        chainslo.uninstrument()
    assert len(spooled()) == 1


def test_without_a_usable_disk_spans_wait_in_memory(wire, tmp_path, caplog):
    (tmp_path / "a file").touch()
    chainslo.instrument(spool_dir=tmp_path / "a file")
    wire.status = 503
    run()
    assert not chainslo.flush(60)
    wire.status = 200
    wire.wait_for("attempt")
    assert "CHAINSLO_SPOOL_DIR" in caplog.text


def test_large_content_is_split_into_small_requests(wire):
    chainslo.instrument(capture_content=True)
    with chainslo.chain("c"):
        for _ in range(60):
            with chainslo.tool("t", arguments=os.urandom(25_000).hex()):
                pass
    assert len(wire.spans("tool")) == 60
    assert max(map(len, wire.bodies)) < 2**20


def test_the_token_is_sent_and_a_proxy_is_used_except_for_loopback(wire, monkeypatch):
    with closing(Wire()) as proxy:
        for name in ("no_proxy", "NO_PROXY", "all_proxy", "ALL_PROXY", "HTTP_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        chainslo.instrument(token="s3cret\n")
        run()
        assert chainslo.flush(60)
        # Another loopback address, so nothing leaves this machine even if the proxy is skipped.
        remote = wire.url.replace("127.0.0.1", "127.0.0.2")
        chainslo.instrument(endpoint=f"{remote}/prefix/")
        run()
        assert chainslo.flush(60)
    assert {path for path, _ in proxy.requests} == {f"{remote}/prefix/v1/traces"}
    assert {headers["Authorization"] for _, headers in wire.requests} == {"Bearer s3cret"}


def test_memory_is_flat_over_ten_thousand_runs(wire):
    good, bad = line(a=asks(model()), b=ok), line(a=boom)

    def runs(count):
        for number in range(count):
            if number % 20 == 0:
                good.invoke({})
                next(good.stream({}))
                with suppress(ValueError):
                    bad.invoke({})
            with suppress(ValueError), chainslo.chain("c", run_id=number), chainslo.step("a"):
                chainslo.record_model_call("m", input_tokens=1, input=number)
                if number % 3 == 0:
                    raise ValueError
        assert chainslo.flush(60)
        wire.bodies.clear()
        wire.requests.clear()
        gc.collect()
        return sys.getallocatedblocks()

    before = runs(500)
    assert runs(10_000) - before < 1_000
