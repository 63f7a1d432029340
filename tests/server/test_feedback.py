"""Each way of giving feedback, and each place where it shows, on a real server."""

import csv
import io
import json
from uuid import uuid4

import pytest
from opentelemetry._logs import LogRecord
from opentelemetry.exporter.otlp.proto.grpc._log_exporter import OTLPLogExporter as GrpcLogExporter
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import chainslo
from tests.support.server import free_port
from tests.support.spans import Run
from tests.support.waiting import wait_for

CONFIG = "defaults: {required_feedback: [grader]}"
EVENT = "gen_ai.evaluation.result"
FAILED = {
    "gen_ai.evaluation.name": "grader",
    "gen_ai.evaluation.score.label": "fail",
    "gen_ai.evaluation.score.value": 0.25,
    "gen_ai.evaluation.explanation": "It quotes the prompt.",
}


@pytest.fixture(scope="module")
def site(start_server):
    port = free_port()
    server = start_server(CONFIG, arguments=["--grpc-port", str(port)])
    server.grpc_port = port
    return server


@pytest.fixture
def chain():
    return f"chain-{uuid4().hex[:8]}"


@pytest.fixture
def instrumented(site, tmp_path):
    def redact(text):
        return text.replace("ann@example.com", "[email]")

    chainslo.instrument(endpoint=site.url, spool_dir=tmp_path, redact=redact)
    yield
    chainslo.uninstrument()


def post(site, body, **options):
    return site.http.post(f"{site.url}/api/v1/feedback", json=body, **options)


def with_feedback(site, chain, count=1):
    return site.wait_for_runs(chain, count, lambda run: run["feedback"])[::-1]


def sent(site, chain, count):
    runs = [Run(chain, run_id=f"{chain}-{number}").end() for number in range(count)]
    site.send([span for run in runs for span in run.spans])
    return runs


def test_the_function_names_its_run_in_any_way(site, chain, instrumented):
    with chainslo.chain(chain):
        chainslo.feedback(
            "grader", passed=False, score=0.2, by="nightly", step="book", note="for ann@example.com"
        )
    with chainslo.chain(chain) as by_object:
        pass
    with chainslo.chain(chain) as by_id:
        pass
    own_ids = ["ann@example.com", uuid4().hex, 278]
    for run_id in own_ids:
        with chainslo.chain(chain, run_id=run_id):
            pass
    site.send(Run(chain, conversation_id=chain).end().spans)
    for run in (by_object, by_id.id, *own_ids):
        chainslo.feedback("grader", passed=True, run=run)
    chainslo.feedback("length", score=float("nan"), passed=True, conversation=chain)
    assert chainslo.flush(30)

    threaded, current, *others = with_feedback(site, chain, 7)
    [said] = current["feedback"]
    assert said.pop("given_at") > current["started_at"]
    assert said == {
        "name": "grader",
        "passed": False,
        "score": 0.2,
        "by": "nightly",
        "note": "for [email]",
        "step": "book",
    }
    assert (current["error"], current["stopped_at"], current["attempts"]) == (
        "feedback:grader",
        "book",
        1,
    )
    assert [run["outcome"] for run in others] == ["completed"] * 5
    assert threaded["feedback"][0]["score"] is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "give passed, score or both"),
        ({"passed": "false"}, "True or False"),
        ({"passed": True, "run": "a", "conversation": "b"}, "not both"),
    ],
)
def test_a_mistaken_call_says_why(arguments, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        chainslo.feedback("grader", **arguments)


def test_malformed_feedback_gets_its_cause_and_the_rest_is_kept(site, chain):
    first, second = sent(site, chain, 2)
    good = {"name": "grader", "passed": False}

    answer = post(
        site,
        [
            {**good, "run_id": first.id},
            {**good, "passed": "no", "run_id": "a"},
            good,
            {"name": "grader", "run_id": "a"},
            {**good, "run": "a"},
            7,
            {**good, "run_id": f"{chain}-1"},
            {**good, "run_id": second.id, "passed": True},
        ],
    )

    assert (answer.status_code, answer.json()["accepted"]) == (422, 3)
    causes = {each["index"]: each["cause"] for each in answer.json()["refused"]}
    assert list(causes) == [1, 2, 3, 4, 5]
    assert causes[1].startswith("passed: ")
    assert causes[2] == "give either run_id or conversation_id"
    assert [run["outcome"] for run in with_feedback(site, chain, 2)] == ["incomplete", "completed"]


def test_the_route_takes_the_ingest_token_and_not_a_readers(start_server):
    tokens = {name: name * 8 for name in ("ingest", "read")}
    locked = start_server(json.dumps({"auth": {f"{k}_token": v for k, v in tokens.items()}}))
    body = {"name": "grader", "passed": True, "run_id": "a"}

    def status(token):
        return post(locked, body, headers={"Authorization": f"Bearer {token}"}).status_code

    assert [status(each) for each in (*tokens.values(), "wrong")] == [200, 403, 401]
    reading = {"Authorization": f"Bearer {tokens['ingest']}"}
    assert locked.http.get(f"{locked.url}/api/v1/feedback", headers=reading).status_code == 403


@pytest.mark.parametrize("way", ["span event", "http", "grpc", "json"])
def test_opentelemetrys_evaluation_event(site, chain, way):
    traces, logs = TracerProvider(), LoggerProvider()
    traces.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{site.url}/v1/traces")))
    exporter = OTLPLogExporter(f"{site.url}/v1/logs")
    if way == "grpc":
        exporter = GrpcLogExporter(f"127.0.0.1:{site.grpc_port}", insecure=True)
    logs.add_log_record_processor(SimpleLogRecordProcessor(exporter))
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": chain}

    with traces.get_tracer("app").start_as_current_span("agent", attributes=agent) as span:
        if way == "span event":
            span.add_event(EVENT, FAILED)
        elif way != "json":
            logs.get_logger("app").emit(LogRecord(event_name=EVENT, attributes=FAILED))
    if way == "json":
        kinds = {str: "stringValue", float: "doubleValue"}
        attributes = [{"key": k, "value": {kinds[type(v)]: v}} for k, v in FAILED.items()]
        trace_id = f"{span.get_span_context().trace_id:032x}"
        records = [{"traceId": trace_id, "eventName": EVENT, "attributes": attributes}, {}]
        body = {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}
        answer = site.http.post(f"{site.url}/v1/logs", json=body).json()
        assert answer["partialSuccess"]["rejectedLogRecords"] == "1"
    traces.shutdown()
    logs.shutdown()

    [run] = with_feedback(site, chain)
    [said] = run["feedback"]
    assert (run["outcome"], said["score"], said["note"]) == ("incomplete", 0.25, None)


def test_where_it_shows(site, chain):
    runs = sent(site, chain, 4)
    said = [{"passed": True, "score": 1}, {"passed": False, "note": "=1+1"}, {"score": 0.5}]
    post(
        site,
        [
            {"name": "thumbs", "run_id": run.id, **each}
            for run, each in zip(runs, said, strict=False)
        ],
    )
    with_feedback(site, chain, 3)

    [row] = site.get("/api/v1/feedback", chain=chain)["feedback"]
    assert (row["runs"], row["passed"], row["pass_rate"], row["coverage"]) == (3, 1, 0.5, 0.75)
    assert [run["run_id"] for run in site.runs(chain, feedback_failed="thumbs")] == [runs[1].id]
    assert [run["run_id"] for run in site.runs(chain, feedback="")] == [runs[3].id]
    exported = csv.DictReader(io.StringIO(site.cli("export", "--chain", chain).stdout))
    assert [each["note"] for row in exported for each in json.loads(row["feedback"])] == [
        None,
        "=1+1",
        None,
    ]
    query = (
        f"SELECT sum(f.score) AS total FROM runs ARRAY JOIN feedback AS f WHERE chain = '{chain}'"
    )
    assert "1.5" in site.cli("sql", query).stdout
    gauge = f'chainslo_feedback_runs{{chain="{chain}",name="thumbs",result="failed"}} 1.0'
    assert gauge in site.http.get(f"{site.url}/metrics").text
    assert "75.0%" in site.cli("report", "feedback", "--chain", chain).stdout


def test_a_check_that_requires_it_waits_for_it(site, chain):
    first, second = sent(site, chain, 2)
    post(site, {"name": "eval", "passed": True, "run_id": first.id})
    with_feedback(site, chain)
    check = ("check", "--chain", chain, "--min-completion", "90%", "--wait", "0")
    required = (*check, "--require-feedback", "eval")

    wait_for(lambda: site.cli(*check).returncode == 0, lambda: "a check that passes")
    undecided = site.cli(*required)
    assert (undecided.returncode, "Still without eval: 1 run" in undecided.stdout) == (3, True)
    post(site, {"name": "eval", "passed": False, "run_id": second.id})
    with_feedback(site, chain, 2)
    assert site.cli(*required, "--wait", "30").returncode == 1


def test_a_backup_holds_it(site, chain, start_server):
    [run] = sent(site, chain, 1)
    post(site, {"name": "grader", "passed": False, "run_id": run.id})
    [before] = with_feedback(site, chain)
    assert site.cli("backup", backup := site.folder / f"{chain}.zip").returncode == 0

    other = start_server(CONFIG)
    assert other.cli("restore", backup).returncode == 0
    other.send(run.model().take())

    [after] = other.wait_for_runs(chain, where=lambda run: run["model_calls"])
    assert (after["feedback"], after["outcome"]) == (before["feedback"], "incomplete")
