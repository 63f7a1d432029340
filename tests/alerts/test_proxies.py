import os

import pytest

from chainslo_alerts.receivers import http
from chainslo_alerts.receivers.base import Undelivered
from chainslo_alerts.receivers.proxies import proxy_for
from chainslo_server.cli.client import Api
from chainslo_storage.clock import utc_now

PROXY = "http://proxy.test:3128"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("entry", "exempt", "proxied"),
    [
        ("10.0.0.0/8", "10.1.2.3:9093", "11.1.2.3"),
        ("10.1.2.3:9093", "10.1.2.3:9093", "10.1.2.3:80"),
        ("fd00::/8", "[fd12::1]:9093", "[fe80::1]"),
        ("[fd00::]/8", "[fd12::1]", "10.1.2.3"),
        ("[fd00::1]", "[fd00:0::1]", "[fd00::2]"),
        (".Corp.test", "user:pw@am.corp.test", "notcorp.test"),
        ("https://am.test", "am.test", "other.test"),
        ("[::1]", "localhost", "hooks.test"),
    ],
)
@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_no_proxy_exempts_what_it_names(monkeypatch, case, entry, exempt, proxied):
    monkeypatch.setenv(case("https_proxy"), PROXY)
    monkeypatch.setenv(case("no_proxy"), f"other.example, {entry} ,")
    assert (proxy_for(f"https://{exempt}/a"), proxy_for(f"https://{proxied}/a")) == (None, PROXY)


def test_a_schemes_own_proxy_comes_before_all_proxy(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://socks.test")
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    assert [proxy_for(f"{scheme}://a.test") for scheme in ("https", "http")] == [
        PROXY,
        "socks5://socks.test",
    ]


def test_pages_heartbeats_and_commands_go_through_the_proxy_or_around_it(monkeypatch, inbox):
    proxy = inbox()
    # Only 127.0.0.1 is exempt unasked, and the inbox answers to this spelling of it too.
    url = proxy.url.replace("127.0.0.1", "127.1")
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:1")
    for exempt in ("[::1],fd00::/8", "[::1],fd00::/8,127.1"):
        monkeypatch.setenv("NO_PROXY", exempt)
        http.post(f"{url}/page", b"{}", utc_now())
        http.get(f"{url}/beat", utc_now())
        Api(url, "token").get("/alerts")
    paths = ["/page", "/beat", "/api/v1/alerts"]
    assert [request.path for request in proxy.taken] == [url + path for path in paths] + paths


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(monkeypatch, inbox):
    monkeypatch.setenv("ALL_PROXY", "socks4://user:s3cret@127.0.0.1:1")
    with pytest.raises(Undelivered, match="ALL_PROXY") as raised:
        http.get(inbox().url.replace("127.0.0.1", "127.1"), utc_now())
    assert "s3cret" not in str(raised.value)
