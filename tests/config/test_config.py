import json
import re
from datetime import date, timedelta
from pathlib import Path

import jsonschema
import pytest
import yaml
from typer.testing import CliRunner

from chainslo._judging.rules import Rules
from chainslo_server.cli.main import app
from chainslo_server.config import Config, ConfigError, ConfigFile, load_config, parse_config
from chainslo_server.config.schema import json_schema

DOCS = Path(__file__).parents[2] / "docs"
PLAIN = "chains:\n  café:\n    stall_after: 90m\n    slo: {completion: 95%}\n"


def mistakes(text, **environment):
    with pytest.raises(ConfigError) as raised:
        parse_config(text, "c.yaml", environment)
    return str(raised.value)


@pytest.mark.parametrize("text", ["", "# nothing\n", "{}", "---\n", "chains:\nretention:\n"])
def test_every_key_is_optional(text):
    assert parse_config(text) == Config()
    assert parse_config(text).rules() == Rules()


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.replace("\n", "\r").encode(),
        *(PLAIN.replace("95%", each).encode() for each in ("95 %", "0.95", ".95", "'95,0\u00a0%'")),
        *(PLAIN.replace("90m", each).encode() for each in ("90M", "1H30m", "1.5 Hours", "5400 s")),
    ],
)
def test_spellings_and_encodings_that_mean_the_same(tmp_path, saved):
    (tmp_path / "c.yaml").write_bytes(saved)
    chain = load_config(tmp_path / "c.yaml").chains["café"]
    assert (chain.stall_after, chain.slo.completion) == (timedelta(minutes=90), 0.95)


def test_minutes_and_retentions_that_are_plainly_meant():
    chain = parse_config("defaults: {stall_after: 3M, max_wait: 30M, slo: {window: 90M}}").defaults
    minutes = [each.seconds / 60 for each in (chain.stall_after, chain.max_wait, chain.slo.window)]
    assert minutes == [3, 30, 90]
    assert parse_config("defaults: {max_wait: 1m}").defaults.max_wait.seconds == 60
    assert parse_config("retention: {runs: 7d}").retention.runs.days == 7
    # Spans go with their run, so the default for runs must not cut them short.
    assert parse_config("retention: {spans: 730d}").retention.runs.days == 730


def test_a_chain_overrides_defaults_key_by_key():
    config = parse_config("""
        defaults:
          runaway_over: {calls: 50, cost: 2}
          no_data_after: 1h
          slo: {window: 7d, completion: 90%, cost: {under: $0.50, target: 99.9%}}
        chains:
          a: {runaway_over: {calls: 500}, no_data_after: null, slo: {completion: 99%}}
          b: &b {slo: {cost: null}, required_steps: notify}
          c: {<<: *b, required_steps: [pay]}
    """)
    a, c, unnamed = map(config.chain, ("a", "c", "unnamed"))
    assert (config.rules().of("a").runaway_calls, config.rules().of("a").runaway_cost) == (500, 2)
    assert (a.slo.window.days, a.slo.completion, a.slo.cost.target) == (7, 0.99, 0.999)
    assert (a.no_data_after, unnamed.no_data_after) == (None, timedelta(hours=1))
    assert (c.slo.completion, c.slo.cost, c.required_steps) == (0.9, None, ("pay",))


def test_yaml_does_not_retype_names_or_tokens():
    config = parse_config(
        "chains: {2024: {required_steps: [no, on, 1.10]}}\nauth: {read_token: 0123}"
    )
    assert config.chains["2024"].required_steps == ("no", "on", "1.10")
    assert config.auth.read_token[0].get_secret_value() == "0123"


def test_variables_are_values_and_never_yaml():
    text = "chains: {a: {loop_ignore: ['${A}', '${UNSET:-b}', '$${A}'], loop_repeats: '${N}'}}"
    chain = parse_config(text, environment={"A": "x: ${N} #", "N": "7"}).chains["a"]
    assert (chain.loop_ignore, chain.loop_repeats) == (("x: ${N} #", "b", "${A}"), 7)


def test_a_model_has_one_price_or_dated_ones():
    prices = parse_config("""
        prices:
          one: {input: 3, output: 12}
          two: [{input: 1, output: 0, since: 2026-03-01}, {input: 2, output: 0, cache_read: 0.5}]
    """).prices
    assert [(price.input, price.output) for price in prices["one"]] == [(3, 12)]
    assert [(p.since, p.cache_read) for p in prices["two"]] == [
        (None, 0.5),
        (date(2026, 3, 1), None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timezone: UTC\ntimezone: UTC", ":2: timezone is already set on line 1. Keep one"),
        (
            "chains:\n a:\n  requierd_steps: []",
            ":3: chains.a.requierd_steps is not a key. Did you mean required_steps?",
        ),
        ("Chains: {}", "Did you mean chains?"),
        ("chains: {a: {completion: 9%}}", "is in the wrong place. Move it under chains.NAME.slo."),
        ("defaults: {timezone: UTC}", "Move it to the top level."),
        ("retention: {spans:30d}", "with a space after the colon."),
        ("defaults: {slo: {completion: 95}}", "('95') has no percent sign. Write 95% or 0.95."),
        ("defaults: {slo: {completion: 0.95%}}", "Write 95% or 0.95."),
        ("defaults: {slo: {completion: 100%}}", "leaves no error budget"),
        (
            "defaults: {slo: 95%}",
            "Its keys are: window, environment, completion, cost, duration, feedback, by.",
        ),
        ("defaults: {slo: {cost: {under: 1}}}", "defaults.slo.cost.target is missing."),
        ("defaults: {slo: {window: 90d}}\nretention: {runs: 60d}", "longer than runs are kept"),
        ("defaults: {slo: {completion: 9%}}\nretention: {runs: 7d}", "(28d by default) is longer"),
        ("retention: {spans: 3M}", "('3M') is ambiguous: M may be months or minutes. Write 90d"),
        ("retention: {runs: 12 M}", "is ambiguous"),
        ("retention: {runs: 36M}", "is under a day, and M means minutes"),
        ("retention: {spans: 6m}", "is under a day"),
        ("retention: {spans: 23h}", "is under a day"),
        ("retention: {spans: 365d, runs: 30d}", "runs is shorter than retention.spans"),
        ("defaults: {slo: {window: 3M}}", "is ambiguous"),
        ("defaults: {max_wait: 1M}", "Write 30d or 1min."),
        ("auth:\n {admin_token: old,\n new}", ":3: auth.*** is not a key."),
        ("receivers: {a: {type: slack, url: 'http://a', url x}}", "Write url: value, with the"),
        ("defaults: {max_wait: 90}", "has no unit. Write 90s"),
        ("defaults: {max_wait: 1 month}", "is not a duration"),
        ("defaults: {max_wait: 99999999999999d}", "is out of range"),
        ("defaults: {loop_repeats: 1}", "is too small. Write 2 or more."),
        (
            "defaults: {good: [complete]}",
            "good[0] ('complete') is not a choice here. Did you mean completed?",
        ),
        ("defaults: {ignore: running}", "is not a final outcome"),
        ("defaults: {good: []}", "defaults.good is empty."),
        ("defaults: {ignore: completed}", "makes completed both good and ignored"),
        ("defaults:\n required_steps: a, b", "Put them in brackets"),
        ("defaults: {notify: pager}", "names pager, which is not a receiver."),
        ("chains: {a: {severities: {storage_down: off}}}", "Move it under defaults.severities."),
        ("chains: [a]", "chains must hold keys."),
        ("max_spend: {day: '1,200'}", "with no commas"),
        ("max_spend: {day: .inf}", "is not an amount of dollars"),
        ("timezone: Europe/Pariss", "such as Europe/Paris."),
        ("public_url: slo.example.com", "is not a web address"),
        ("public_url: https://example.com/chainslo", "has a path"),
        ("public_url: ${SITE}", "public_url needs the variable SITE, which is not set."),
        ("auth: {read_token: ${T}}", 'put variables in quotes: "${NAME}"'),
        ("chains:\n\ta: {}", "Use spaces, not tabs."),
        ("timezone:\u00a0UTC\nchains: {}", "non-breaking spaces"),
        ("```yaml\nchains: {}\n```", "Remove the Markdown code fence."),
        ("chains: &a {b: *a}", "an alias holds itself"),
        ("timezone: UTC\n---\ntimezone: UTC", ":3: starts a second document"),
        ("defaults: {loop_ignore: [\u201cpoll\u201d]}", "is in curly quotes"),
        ("receivers: {a: {type: slak}}", "a.type is not a kind of receiver. Did you mean slack?"),
        ("receivers: {a: {url: x}}", "a.type is missing. Use one of: pagerduty, slack"),
        ("receivers: {a: }", "receivers.a must hold keys."),
        ("prices: {m: [{input: 1, output: 1}, {input: 2, output: 2}]}", "its own since date"),
        (
            "prices: {m: {input: 1, output: 1, since: 01/02/2026}}",
            "m.since ('01/02/2026') is not a date",
        ),
        (
            "digest: {notify: a}\nreceivers: {a: {type: alertmanager, url: 'http://a.test'}}",
            "takes only alerts",
        ),
    ],
)
def test_one_mistake_is_one_line_with_its_key_and_fix(text, message):
    [line] = mistakes(text).splitlines()
    assert re.match(r"c\.yaml(:\d+)?: ", line)
    assert message in line


@pytest.mark.parametrize(
    "text",
    [
        "receivers: {a: {type: slack, url: hooks.test/s3cret}}",
        "receivers: {a: {type: slack, url: 'http://a.test', uri: s3cret}}",
        "receivers: {a: {type: slack, url:https://hooks.test/s3cret}}",
        "receivers: {a: {type: pagerduty, routing_key: s3cret}}",
        "receivers: {a: {type: apprise, url: 'nosuch://s3cret'}}",
        "receivers: {a: {type: webhook, url: 'http://a.test', secret: whsec_s3cret!}}",
        'receivers: {a: {type: webhook, url: "http://a.test", headers: {A: "s3cret\\nB: c"}}}',
        "receivers: {a: 'https://hooks.test/s3cret'}",
        "auth: s3cret",
        "auth: {read_token: 's3cret}",
        "auth: {read_token: *s3cret}",
        "admin_token: s3cret",
        "heartbeat_url: s3cret",
        "timezone: ${SECRET}",
    ],
)
def test_no_mistake_quotes_a_secret(text):
    assert "s3cret" not in mistakes(text, SECRET="s3cret")


def test_a_file_is_followed_and_a_broken_one_changes_nothing(tmp_path, caplog):
    path = tmp_path / "c.yaml"
    path.write_text("evaluate_every: 1s")
    file = ConfigFile(path)
    for spoil in (
        lambda: path.write_text("evaluate_evry: 2s"),
        lambda: path.write_text(""),
        lambda: path.unlink() or path.mkdir(),
        lambda: path.rmdir() or path.write_text("---\n# evaluate_every: 1s\n"),
        path.unlink,
    ):
        spoil()
        caplog.clear()
        assert (file.refresh(), file.refresh()) == (False, False)
        assert [file.error in record.message for record in caplog.records] == [True]
        assert file.current.evaluate_every.seconds == 1

    path.write_text("evaluate_every: 3s")
    assert (file.refresh(), file.error, file.current.evaluate_every.seconds) == (True, None, 3)


def test_validate_lists_every_mistake_and_notes_pages_that_reach_nobody(tmp_path):
    path = tmp_path / "c.yaml"
    path.write_text("timezon: UTC\nevaluate_every: 5\n")
    result = CliRunner().invoke(app, ["validate", str(path)])
    assert result.exit_code == 1
    assert [line.split()[0] for line in result.output.splitlines()] == [f"{path}:1:", f"{path}:2:"]

    path.write_text(PLAIN, encoding="utf-8")
    result = CliRunner().invoke(app, ["validate", "--config", str(path)])
    assert result.exit_code == 0
    assert "no receiver takes the pages of chains.café" in result.output


def test_the_published_schema_is_the_models():
    published = json.loads((DOCS / "chainslo.schema.json").read_text())
    assert published == json_schema(), "Run: chainslo validate --schema > docs/chainslo.schema.json"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"chains": {"a": {"completion": "95%"}}}, published)


@pytest.mark.parametrize("page", ["configuration.md", "alerts.md", "receivers.md"])
def test_the_examples_in_the_docs_are_valid(page):
    examples = re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)
    assert examples
    for example in examples:
        variables = {
            name: "https://example.com/hook" if name.endswith("URL") else name.ljust(32, "0")
            for name in re.findall(r"\$\{(\w+)", example)
        }
        parse_config(example, page, variables)
        # Editors read YAML 1.2, in which a date is text.
        as_json = json.loads(json.dumps(yaml.safe_load(example), default=str))
        jsonschema.validate(as_json, json_schema())


def test_every_key_is_in_the_docs():
    schema = json_schema()
    keys = {
        key for block in (schema, *schema["$defs"].values()) for key in block.get("properties", ())
    }
    text = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("*.md"))
    assert [key for key in sorted(keys) if not re.search(rf"[`. {{]{key}[`:.]", text)] == []
