"""Which edits to a running server's config are held, and for how long."""

from pathlib import Path

import pytest

from chainslo_server.config import ConfigFile, parse_config
from chainslo_server.config.file import HOLD_SECONDS

FULL = (Path(__file__).parent / "full.yaml").read_text()
TRIAGE = "    no_data_after: 2h\n"


class Followed:
    def __init__(self, path):
        self.path, self.seconds = path, 0
        path.write_text(FULL)
        self.file = ConfigFile(path, lambda: self.seconds)

    def save(self, text):
        self.path.write_text(text)
        return self.wait(0)

    def wait(self, seconds):
        self.seconds += seconds
        self.file.refresh()
        return self.file.current


@pytest.fixture
def followed(tmp_path):
    return Followed(tmp_path / "c.yaml")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("chains:\n", "chains:\n  new: {required_tools: [pay], slo: {completion: 99%}}\n"),
        (TRIAGE, f"{TRIAGE}    max_spend: {{hour: 5}}\n    page_after_failures: 3\n"),
        ("[classify, notify]", "[classify, pay, notify]"),
        ("completion: 95%", "completion: 99%"),
        ("completion: 95%", "completion: 95%\n      duration: {under: 1m, target: 90%}"),
        ("receivers:\n", "receivers:\n  more: {type: slack, url: 'http://a.test'}\n"),
        ("prices:\n", "prices:\n  other: {input: 1, output: 2}\n"),
        ("day: 400", "day: 400\n  hour: 50"),
        ("  admin_token: SECRET\n", ""),
        ("chains:\n", "# A comment.\nchains:\n"),
    ],
)
def test_an_edit_that_only_adds_or_changes_a_token_applies_at_once(followed, old, new):
    assert old in FULL
    assert followed.save(FULL.replace(old, new)) == parse_config(FULL.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("support-triage:", "support:", "chains.support-triage"),
        (TRIAGE, "", "chains.support-triage.no_data_after"),
        (TRIAGE, f"{TRIAGE}    severities: {{spend: off}}\n", "severities.spend"),
        (TRIAGE, f"{TRIAGE}    exempt_steps: [classify]\n", "exempt_steps"),
        ("chains:\n", "chains:\n  new: {slo: null}\n", "chains.new.slo"),
        ("[classify, notify]", "[classify]", "required_steps"),
        ("[cancelled]", "[cancelled, failed]", "ignore"),
        ("[oncall, team]", "[team]", "notify"),
        ("completion: 95%", "completion: 9%", "slo.completion"),
        ("under: 0.50", "under: 5", "slo.cost.under"),
        ("  prometheus:", "  other:", "receivers.prometheus"),
        ("type: slack", "type: slack\n    severities: [ticket]", "receivers.team.severities"),
        ("hooks.example.com/SECRET", "hooks.example.com/SEC", "receivers.team.url"),
        ("input: 3.00", "input: 0", "prices.my-finetune"),
    ],
)
def test_any_other_edit_is_logged_and_has_to_stand(followed, caplog, old, new, key):
    before, edited = followed.file.current, FULL.replace(old, new)

    assert (followed.save(edited), followed.wait(HOLD_SECONDS - 1)) == (before, before)
    assert followed.wait(1) == parse_config(edited) != before
    assert [key in message for message in caplog.messages] == [True]


def test_no_part_of_a_file_that_is_being_written_takes_effect(followed):
    def settings(config):
        return config.model_dump(exclude={"auth", "retention", "timezone"})

    whole = settings(followed.file.current)
    for length in [*range(0, len(FULL), 7), len(FULL) - 2]:
        assert settings(followed.save(FULL[:length])) == whole, FULL[:length]

    followed.save(FULL)
    assert followed.wait(10 * HOLD_SECONDS) == parse_config(FULL)


@pytest.mark.parametrize("between", ["{}", "chains: [", ""])
def test_the_wait_starts_again_when_the_file_changes(followed, between):
    for text in ("timezone: UTC", between, "timezone: UTC"):
        followed.save(text)
        assert followed.wait(HOLD_SECONDS - 1).chains

    assert not followed.wait(1).chains


def test_a_token_is_revoked_at_once_by_an_edit_that_is_held(followed):
    config = followed.save("auth: {admin_token: new}")

    assert [token.get_secret_value() for token in config.auth.admin_token] == ["new"]
    assert "support-triage" in config.chains
