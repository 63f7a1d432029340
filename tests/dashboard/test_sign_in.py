"""Sign-in through a real OpenID Connect provider, in a real browser."""

import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from chainslo_server.access import provider as flows
from chainslo_server.access.gate import Gate
from chainslo_server.access.people import People
from chainslo_server.config import ConfigFile
from tests.support.pipeline import FakeClock
from tests.support.server import Server, free_port
from tests.support.spans import Run

ROOT = Path(__file__).parents[2]
MODULE = ROOT / ".venv/identity-provider/node_modules/oidc-provider/lib/index.js"
CONFIG = """
auth:
  read_token: everybody-reads
  oidc: {issuer: "ISSUER", client_id: chainslo, client_secret: client secret, admins: [platform]}
teams:
  payments: {groups: [payments-eng], chains: ["refund*"]}
defaults: {page_after_failures: 2}
evaluate_every: 1s
"""


class IdentityProvider:
    def __init__(self, callback):
        self.port, self._callback = free_port(), callback
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        script = ROOT / "tests/support/identity_provider.mjs"
        command = ["node", script, MODULE, str(self.port), self._callback]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        assert b"listening\n" in self._process.stdout
        return self

    def close(self):
        self._process.kill()
        self._process.communicate()


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    if not MODULE.exists():
        pytest.skip("oidc-provider is not installed. It needs npm; run ./dev install.")
    url = f"http://127.0.0.1:{free_port()}"
    with ExitStack() as stack:
        provider = stack.enter_context(closing(IdentityProvider(f"{url}/sign-in/callback").start()))
        config = CONFIG.replace("ISSUER", provider.url)
        server = Server(tmp_path_factory.mktemp("server"), config, token="everybody-reads")
        server.url, server.provider = url, provider
        stack.enter_context(closing(server)).start()
        runs = [Run(chain).end("failed") for chain in ("refunds", "hiring") * 2]
        server.send([span for run in runs for span in run.spans])
        server.wait_for_runs("hiring", 2)
        yield server


@pytest.fixture
def page(tab):
    tab.page.context.clear_cookies()
    return tab.page


def sign_in(page, site, login, address="/api/v1/chains"):
    page.goto(f"{site.url}/sign-in?next={address}" if "/api/" in address else site.url + address)
    page.get_by_role("link", name="Sign in with 127.0.0.1").click()
    page.locator("[name=login]").fill(login)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def answer_of_provider(site, login):
    """Go as far as the way back. Return the client with its cookies, and that address."""
    client = httpx.Client()
    response = client.get(f"{site.url}/sign-in/provider")
    while not (to := str(response.url.join(response.headers["Location"]))).startswith(site.url):
        response = client.get(to, params={"login": login} if "/interaction/" in to else None)
    return client, to


def test_a_member_comes_back_to_the_link_sees_their_chains_acts_and_signs_out(page, tab, site):
    sign_in(page, site, "member+payments-eng+unrelated", "/alerts?since=1d")

    expect(page.locator("#firing-alerts")).to_contain_text("refunds")
    assert page.url == f"{site.url}/alerts?since=1d"
    assert "hiring" not in page.content()
    [alert] = page.request.get(f"{site.url}/api/v1/alerts").json()["alerts"]
    tab.go(f"/alerts/{alert['id']}")
    page.get_by_role("button", name="Resolve").click()
    expect(page.locator("#done")).to_contain_text("Resolved by member@example.com")

    cookies = {each["name"]: each["value"] for each in page.context.cookies()}
    page.goto(f"{site.url}/sign-out")
    with page.expect_navigation():
        page.get_by_role("button", name="Sign out").click()
    assert httpx.get(f"{site.url}/api/v1/chains", cookies=cookies).status_code == 401


def test_an_admin_sees_every_chain_and_who_did_what(page, site):
    sign_in(page, site, "operator+platform")
    assert "hiring" in page.content()

    page.request.post(f"{site.url}/api/v1/silences", data={"duration": "1h", "reason": "<b>Deploy"})
    page.goto(f"{site.url}/audit")
    expect(page.locator("#audit tr").filter(has_text="operator@example.com")).to_contain_text(
        "<b>Deploy"
    )


@pytest.mark.parametrize(
    ("login", "said"),
    [("visitor+sales", "none of your groups"), ("", "refused the sign-in: access_denied")],
)
def test_a_person_who_is_not_let_in_is_told_why(page, site, login, said):
    sign_in(page, site, login)

    expect(page.get_by_role("alert")).to_contain_text(said)
    assert page.request.get(f"{site.url}/api/v1/chains").status == 401


def test_a_wrong_state_and_a_replayed_code_sign_nobody_in(page, site):
    client, back = answer_of_provider(site, "member+payments-eng")
    before = [
        {"name": c.name, "value": c.value, "domain": "127.0.0.1", "path": c.path}
        for c in client.cookies.jar
    ]
    state = parse_qs(urlsplit(back).query)["state"][0]

    for address, cookies in ((back, []), (back.replace(state, "other"), before)):
        page.context.add_cookies(cookies)
        page.goto(address)
        expect(page.get_by_role("alert")).to_contain_text("did not begin in this browser")
    assert client.get(back).status_code == 303
    page.goto(back)
    expect(page.get_by_role("alert")).to_contain_text("invalid_grant")
    assert page.request.get(f"{site.url}/api/v1/chains").status == 401


def test_a_provider_that_is_down_says_so_and_its_new_key_works_at_once(page, site):
    sign_in(page, site, "member+payments-eng")
    site.provider.close()
    try:
        assert page.request.get(f"{site.url}/api/v1/chains").ok
        page.context.clear_cookies()
        page.goto(f"{site.url}/sign-in/provider?next=/api/v1/chains")
        expect(page.get_by_role("alert")).to_contain_text("provider is not working")
        page.get_by_label("Token").fill("everybody-reads")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert "hiring" in page.content()
    finally:
        site.provider.start()

    page.context.clear_cookies()
    sign_in(page, site, "member+payments-eng")
    assert "refunds" in page.content()


@pytest.mark.parametrize("fault", [None, "expired", "nonce"])
def test_an_id_token_must_be_fresh_and_of_this_sign_in(site, monkeypatch, fault):
    config = ConfigFile(site.config_path)
    client, back = answer_of_provider(site, "member+payments-eng")
    [cookie] = (each.value for each in client.cookies.jar if each.name.startswith("chainslo_flow"))
    flow = People(Gate(config, "", loopback=True), None, FakeClock()).open_flow(cookie)
    if fault == "expired":
        monkeypatch.setattr(time, "time", lambda real=time.time: real() + 2 * 3600)
    elif fault == "nonce":
        flow = flow._replace(nonce="another")

    asked = config.current.auth.oidc, flow, parse_qs(urlsplit(back).query)["code"][0]
    if fault:
        with pytest.raises(flows.ProviderRefused, match=r"expired|invalid_claim"):
            flows.identify(*asked)
    else:
        assert flows.identify(*asked) == ("member@example.com", ["payments-eng"])
