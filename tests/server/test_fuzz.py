"""Whatever is put in a parameter, a body, a header or the config ends in an answer or a refusal."""

import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import chainslo
from chainslo import _guard
from chainslo_server.config import ConfigError, parse_config
from tests.collector.running import places
from tests.support.spans import Run

ODD = [
    "",
    "0",
    "-1",
    "1e999",
    "nan",
    "9" * 30,
    "7d",
    "0001-01-01",
    "9999-12-31",
    "a:b",
    "'\\",
    "\x00",
]
texts = st.sampled_from(ODD) | st.text(max_size=12)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
BODIES = {
    "/api/v1/feedback": {
        "name": "n",
        "passed": True,
        "score": 1,
        "run_id": "r",
        "note": "",
        "by": "",
    },
    "/api/v1/silences": {
        "reason": "r",
        "duration": "1h",
        "ends_at": None,
        "chain": "fuzzed",
        "kind": None,
    },
}
CONFIG = Path(__file__).parents[1] / "config/full.yaml"
SIGN_IN = {
    "auth": {"oidc": {"issuer": "https://id.example.com", "client_id": "c", "client_secret": "s"}},
    "teams": {"a": {"chains": ["x*"], "groups": ["g"], "read_token": "t", "receivers": []}},
}


def spoiled(document, place, value):
    copy = json.loads(json.dumps(document, default=str))
    everywhere = list(places(copy))
    parent, key = everywhere[place % len(everywhere)]
    parent[key] = value
    return copy


@pytest.fixture(scope="module")
def admin(server):
    return {"Authorization": f"Bearer {server.admin_token}"}


@pytest.fixture(scope="module")
def parameters(server):
    """Each route's own, and the shared filters once."""
    paths = server.get("/api/v1/openapi.json")["paths"]
    named = {
        (path, each["name"])
        for path, methods in paths.items()
        for each in methods.get("get", {}).get("parameters", ())
        if each["in"] == "query" and "{" not in path
    }
    shared = {name for path, name in named if path == "/api/v1/chains"}
    return sorted(
        each
        for each in named
        if each[1] not in shared or each[0] in ("/api/v1/approvals", "/api/v1/audit")
    )


@settings(max_examples=200)
@given(st.integers(0, 10**6), texts)
def test_a_parameter(server, admin, parameters, place, text):
    path, name = parameters[place % len(parameters)]
    answer = server.http.get(
        server.url + path, params={"chain": "fuzzed", name: text}, headers=admin
    )

    assert answer.status_code < 500, (path, name, answer.text)


@settings(max_examples=100)
@given(st.sampled_from(sorted(BODIES)), st.integers(0, 100), values)
def test_a_body(server, admin, path, place, value):
    body = spoiled(BODIES[path], place, value)
    answer = server.http.post(server.url + path, json=body, headers=admin)
    if answer.status_code == 201:
        server.http.delete(f"{server.url}{path}/{answer.json()['id']}", headers=admin)

    assert answer.status_code < 500, answer.text


@pytest.mark.parametrize("sent_at", ["nan", "inf", "-1", "9" * 30, "1e300", "now"])
def test_the_header_that_says_when_spans_were_sent(server, sent_at):
    assert server.post(Run("fuzzed-clock").end().spans, **{"Chainslo-Sent-At": sent_at}).is_success


@settings(max_examples=100)
@given(st.integers(0, 10**6), values)
def test_the_config(place, value):
    sound = yaml.load(CONFIG.read_text().replace(": null", ": {}"), yaml.BaseLoader) | SIGN_IN
    assert place % 10 or parse_config(json.dumps(sound)).teams

    with suppress(ConfigError):
        assert parse_config(json.dumps(spoiled(sound, place, value))).rules()


@settings(max_examples=200)
@given(st.integers(0, 100), values)
def test_the_header_that_joins_a_run(chainslo_runs, monkeypatch, place, value):
    monkeypatch.setattr(_guard, "strict", True)
    with chainslo.chain("caller", budget=chainslo.Budget(max_cost_usd=1, max_repeats=3)):
        [(name, header)] = chainslo.headers().items()
    head, _, rest = header.rpartition(".")
    rest = urlsafe_b64encode(
        json.dumps(spoiled(json.loads(urlsafe_b64decode(rest)), place, value)).encode()
    )

    with (
        suppress(chainslo.BudgetExceeded),
        chainslo.joining({name: f"{head}.{rest.decode()}"}),
        chainslo.chain("callee"),
    ):
        assert chainslo.tool(name="t")(lambda: "ran")() == "ran"
