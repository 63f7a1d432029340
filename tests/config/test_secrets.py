"""No message about a config holds a secret, wherever a slip of the hand has left it."""

import logging
import random
import re
import socket
import traceback
from pathlib import Path

import pytest
from typer.testing import CliRunner

from chainslo_server.cli.main import app
from chainslo_server.config import ConfigError, parse_config
from chainslo_server.config.consistency import cautions
from chainslo_storage.database import Database
from chainslo_storage.errors import StorageError

FULL = (Path(__file__).parent / "full.yaml").read_text()
# Each has six characters, so that the routing key keeps its length.
TOKENS = ("s3cr9t", "f07a1c", "QZXWVK", "908172")


def said_about(text):
    try:
        return "\n".join(cautions(parse_config(text, environment={})))
    except ConfigError as error:
        return "".join(traceback.format_exception(error))


def slip(text, chance):
    """Drop or add a mark, or shift, repeat, join or move a line."""
    lines = text.split("\n")
    at = chance.randrange(len(lines) - 1)
    line = lines[at]
    match chance.randrange(7):
        case 0 | 1 if marks := list(re.finditer(r""": |[:,"{}\[\] ]""", line)):
            mark = chance.choice(marks)
            put = chance.choice(["", "", " ", ", ", "=", '"'])
            lines[at] = line[: mark.start()] + put + line[mark.end() :]
        case 2:
            lines[at] = " " * chance.choice([0, 1, 2, 4, 6]) + line.lstrip()
        case 3:
            lines.insert(at, line)
        case 4:
            lines[at : at + 2] = [f"{line} {lines[at + 1].lstrip()}"]
        case 5:
            lines.insert(chance.randrange(len(lines)), "  " + lines.pop(at).lstrip())
        case _:
            del lines[at]
    return "\n".join(lines)


def test_the_sample_is_valid():
    assert len(parse_config(FULL, environment={}).receivers) == 4


@pytest.mark.parametrize("token", TOKENS)
def test_slips_around_secrets(token, caplog):
    caplog.set_level(logging.DEBUG)
    chance, refused = random.Random(token), 0
    for _ in range(200):
        text = FULL.replace("SECRET", token)
        for _ in range(chance.randint(1, 3)):
            text = slip(text, chance)
        said = said_about(text)
        refused += "ConfigError" in said
        assert token not in said + caplog.text, text
    assert refused > 100


@pytest.mark.parametrize(
    "form", ["{}", "{0}, {0}", "*{}", "!{}", "${{{}}}", "'${{A:-{}}}'", "'https://u:{}@a.test/x'"]
)
def test_a_secret_in_place_of_each_word(form):
    planted = form.format(TOKENS[0])
    for word in re.finditer(r"[\w%.-]+", re.sub(r'"[^"]*"', lambda s: " " * len(s[0]), FULL)):
        text = FULL[: word.start()] + planted + FULL[word.end() :]
        assert TOKENS[0] not in said_about(text), text


@pytest.mark.parametrize(
    "text",
    [
        "auth: {admin_token: old, horse}",
        "auth:\n  horse: staple",
        "auth: {admin_token horse}",
        "receivers: {a: {type: webhook, url: 'http://a.test', secret horse}}",
        "receivers: {a: {type: webhook, url: 'http://a.test', headers: {A: b, horse}}}",
        "receivers: {a: {type: webhook, url: 'http://a.test'}, horse}",
        "chains:\n  admin_token: horse",
        "timezone: UTC\n  horse",
        "auth: {read_token: '${horse}'}",
        "auth: {read_token: &horse a, admin_token: &horse b}",
        'auth: {read_token: "\\UFFFFFFFFhorse"}',
    ],
)
def test_a_password_that_is_a_plain_word(text):
    with pytest.raises(ConfigError) as raised:
        parse_config(text)
    assert "horse" not in str(raised.value)


@pytest.mark.parametrize("password", ["s3cr9t/x", "1/s3cr9t", "a@s3cr9t#", "[s3cr9t]", "s3cr9t?"])
def test_a_clickhouse_url_whose_password_is_not_encoded(password):
    with pytest.raises(StorageError, match="percent-encoded") as raised:
        Database.remote(f"http://localhost:{password}@localhost:8123/chainslo")
    assert "s3cr9t" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("http://me:s3cr9t@{}", "No chainslo server answers at http://127.0.0.1:"),
        ("http://me:s3cr9t/x@{}", "--url is not"),
        ("http://{}/?token=s3cr9t", "--url is not"),
        ("me:s3cr9t@{}", "--url is not"),
        ("s3cr9t", "--url is not"),
    ],
)
def test_a_command_shows_neither_its_token_nor_the_password_in_its_url(url, message):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = url.format(f"127.0.0.1:{silent.getsockname()[1]}")
        result = CliRunner().invoke(app, ["export", "--url", url, "--token", "s3cr9t"])

    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert "s3cr9t" not in result.output
