"""Who may do what, through the whole application but without a socket."""

import logging
import re
from contextlib import closing
from html import unescape
from urllib.parse import quote

import pytest
from starlette.responses import JSONResponse
from starlette.testclient import TestClient

from chainslo_collector.committer import Committer
from chainslo_collector.intake import Intake
from chainslo_server.access.gate import Gate
from chainslo_server.access.middleware import ROLE, Access
from chainslo_server.access.people import People
from chainslo_server.access.start import check_tokens
from chainslo_server.app import build_app
from chainslo_server.config import ConfigError, ConfigFile, parse_config
from chainslo_server.options import ALL_ROLES, CannotStart, Role, ServerOptions
from chainslo_server.services import Services
from tests.support.pipeline import FakeClock

TOKENS = "auth: {ingest_token: writer, read_token: [reader, old-reader], admin_token: boss}"
PUBLIC_URL = "public_url: https://slo.example.com"
INGEST = ("POST", "/v1/traces")
READ = ("GET", "/api/v1/chains")
CALLBACK = ("POST", "/_dash-update-component")
CHANGE = ("POST", "/api/v1/a-route-that-forgot-to-ask")
PAGE = {"Accept": "text/html"}


async def echo_role(scope, receive, send):
    while (await receive()).get("more_body"):
        pass
    await JSONResponse(scope.get(ROLE))(scope, receive, send)


class Site:
    """The middleware, before an application that lets anybody do anything."""

    def __init__(self, folder, config="{}", loopback=True):
        self._path = folder / "chainslo.yaml"
        self._path.write_text(config)
        self.config, self.clock = ConfigFile(self._path), FakeClock()
        self.gate = Gate(self.config, "folder", loopback=loopback, clock=self.clock)
        self.serve(Access(echo_role, self.gate, People(self.gate, None, self.clock)))

    def serve(self, app):
        self.http = TestClient(app, "http://localhost:8000", follow_redirects=False)

    def reload(self, config):
        self._path.write_text(config)
        assert self.config.refresh()
        self.gate.follow_config()

    def ask(self, method, path, token=None, **headers):
        if token:
            headers["Authorization"] = f"Bearer {token}"
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.http.request(method, path, headers=named)

    def statuses(self, token=None, **headers):
        targets = (INGEST, READ, CALLBACK, CHANGE)
        return [self.ask(*target, token, **headers).status_code for target in targets]

    def sign_in(self, token, asked="/", **headers):
        return self.http.post("/sign-in", data={"token": token, "next": asked}, headers=headers)


@pytest.fixture
def locked(tmp_path):
    return Site(tmp_path, TOKENS, loopback=False)


@pytest.fixture
def local(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        (None, [401, 401, 401, 401]),
        ("reade", [401, 401, 401, 401]),
        ("folder", [401, 401, 401, 401]),
        ("writer", [200, 403, 403, 403]),
        ("reader", [403, 200, 200, 403]),
        ("old-reader", [403, 200, 200, 403]),
        ("boss", [200, 200, 200, 200]),
    ],
)
def test_each_token_opens_only_its_own_doors(locked, token, expected):
    assert locked.statuses(token) == expected


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("{}", [200, 200, 200, 401]),
        ("auth: {ingest_token: writer}", [401, 200, 200, 401]),
        ("auth: {read_token: reader}", [200, 401, 401, 401]),
    ],
)
def test_on_loopback_what_has_no_token_is_open_but_admin_never_is(tmp_path, config, expected):
    site = Site(tmp_path, config)

    assert site.statuses() == site.statuses("stale") == expected
    assert site.statuses("folder") == [200] * 4


def test_the_application_is_told_the_role(local):
    assert [local.ask(*CALLBACK, token).json() for token in (None, "folder")] == ["read", "admin"]


@pytest.mark.parametrize(
    "path", ["/", "/metrics", "/assets/a.css", "/healthz/", "/healthz%0A", "//api/v1/runs", "/new"]
)
def test_any_other_path_is_denied(locked, path):
    response = locked.ask("GET", f"http://localhost:8000{path}")

    assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_probes_need_no_token_under_any_name(locked, local):
    for site in (locked, local):
        assert site.ask("GET", "/healthz", host="10.1.2.3:4318").status_code == 200
        assert site.ask("HEAD", "/readyz", host="10.1.2.3:4318").status_code == 200
    assert locked.ask("POST", "/healthz").status_code == 401


def test_a_header_that_is_not_ascii_is_only_a_wrong_token(locked):
    headers = {b"Authorization": "Bearer é".encode(), b"Cookie": "chainslo_session=é.é".encode()}

    assert locked.http.get("/", headers=headers).status_code == 401


def test_a_sender_is_refused_in_otlp_form(locked):
    response = locked.ask(*INGEST, "reader")

    assert response.json() == {
        "code": 7,
        "message": "This needs the ingest token, and was sent another.",
    }


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1:9", "[::1]:4318", "slo.LOCALHOST"])
def test_local_names_need_no_token(local, host):
    assert local.statuses(host=host)[:3] == [200] * 3


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "evil.example"},
        {"host": "localhost.evil.example:4318"},
        {"host": "127.0.0.1.evil.example"},
        {"host": "[broken"},
        {"x_forwarded_for": "203.0.113.9"},
    ],
)
def test_a_foreign_name_or_an_undeclared_proxy_needs_a_token(local, headers):
    assert local.statuses(**headers)[:3] == [403] * 3
    assert "public_url" in local.ask(*READ, **headers).json()["detail"]
    assert local.statuses("folder", **headers) == [200] * 4


def test_public_url_declares_a_proxy_but_gives_it_no_admin(tmp_path):
    site, proxied = Site(tmp_path, PUBLIC_URL), {"x_forwarded_for": "203.0.113.9"}

    assert site.statuses(host="slo.example.com", **proxied) == [200, 200, 200, 401]
    assert site.statuses(host="127.0.0.1:4318", **proxied) == [200, 200, 200, 401]
    assert site.statuses(host="evil.example")[:3] == [403] * 3


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "http://localhost:8000"}, 200),
        ({"origin": "https://slo.example.com"}, 200),
        ({"origin": "https://renamed.example", "sec_fetch_site": "same-origin"}, 200),
        ({"origin": "https://evil.example"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec_fetch_site": "cross-site"}, 403),
        ({"sec_fetch_site": "same-site"}, 403),
    ],
)
def test_another_site_may_link_here_but_not_write(tmp_path, headers, status):
    site = Site(tmp_path, PUBLIC_URL)
    site.sign_in("folder")

    assert site.statuses(**headers) == [status, 200, status, status]
    assert site.ask("POST", "/sign-out", **headers).status_code == {200: 303, 403: 403}[status]


def test_signing_in_returns_to_the_link_that_was_asked_for(locked):
    link = "/chain?chain=caf%C3%A9+%26+co&since=7d"
    page = locked.ask("GET", locked.ask("GET", link, **PAGE).headers["Location"])
    asked = unescape(re.search(r'name="next" value="(.*?)"', page.text)[1])

    response = locked.sign_in(" reader\n", asked)

    assert (response.status_code, response.headers["Location"]) == (303, link)
    assert locked.statuses() == [403, 200, 200, 403]
    cookie = response.headers["Set-Cookie"]
    assert {"HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    assert ("reader" in cookie, "Secure" in cookie) == (False, False)


@pytest.mark.parametrize(
    "link", ["https://evil.example", "//evil.example", "/\\evil.example", "/\t/evil.example", ""]
)
def test_signing_in_never_leads_to_another_site(locked, link):
    assert locked.sign_in("reader", link).headers["Location"] == "/"


def test_the_link_stays_text_in_the_page(locked):
    page = locked.ask("GET", "/sign-in?next=" + quote('/"><script>$hint</script>'))

    assert 'value="/&quot;&gt;&lt;script&gt;$hint&lt;/script&gt;"' in page.text


@pytest.mark.parametrize(
    ("token", "status", "why"),
    [("guess", 401, "does not know that token"), ("writer", 403, "only sends spans")],
)
def test_a_wrong_token_is_told_so_and_keeps_the_link(locked, token, status, why):
    response = locked.sign_in(token, "/runs/1")

    assert (response.status_code, "Set-Cookie" in response.headers) == (status, False)
    assert why in response.text
    assert 'value="/runs/1"' in response.text


def test_behind_https_the_cookie_is_secure(locked):
    response = locked.sign_in("reader", **{"X-Forwarded-Proto": "https"})

    assert "Secure" in response.headers["Set-Cookie"]


@pytest.mark.parametrize(
    "end",
    [
        pytest.param(lambda site: site.ask("POST", "/sign-out"), id="signing out"),
        pytest.param(lambda site: site.clock.advance(days=30, seconds=1), id="age"),
        pytest.param(lambda site: site.reload(TOKENS.replace("old-", "new-")), id="rotation"),
    ],
)
def test_a_session_ends(locked, end):
    locked.sign_in("old-reader")
    locked.reload(TOKENS.replace("boss", "chief"))
    assert locked.ask(*READ).status_code == 200

    end(locked)

    assert locked.ask(*READ).status_code == 401


def test_a_session_cannot_be_prolonged_or_made_from_the_ingest_token(locked):
    expires, signature = locked.gate.start_session("reader").split(".")

    for forged in (f"{int(expires) + 1}.{signature}", locked.gate.start_session("writer")):
        assert locked.statuses(cookie=f"chainslo_session={forged}") == [401] * 4


@pytest.mark.parametrize("loopback", [True, False])
def test_a_reload_that_drops_the_tokens_locks_everybody_out(tmp_path, caplog, loopback):
    site = Site(tmp_path, TOKENS, loopback)

    site.reload("{}")

    assert site.statuses() == site.statuses("reader") == [401] * 4
    assert "auth.read_token is gone from the config" in caplog.text
    site.reload(TOKENS)
    assert site.ask(*READ, "reader").status_code == 200


def test_a_reload_that_adds_tokens_locks_an_open_server(local):
    local.reload(TOKENS)

    assert local.statuses() == [401] * 4


def test_bodies_are_capped_but_for_a_restore(local):
    large, admin = bytes(17 * 2**20), {"Authorization": "Bearer folder"}

    assert local.http.post("/sign-in", content=bytes(2**16)).status_code == 413
    assert local.http.post(CALLBACK[1], content=large).status_code == 413
    assert local.http.post("/api/v1/restore", content=large, headers=admin).status_code == 200


def test_answers_carry_security_headers(locked):
    for response in (locked.ask(*READ, "reader"), locked.ask(*READ), locked.ask("GET", "/sign-in")):
        assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert response.headers["Cache-Control"] == "no-store"


@pytest.fixture
def whole(locked, database, tmp_path):
    services = Services(database, locked.config, tmp_path, "http://localhost:8000")
    with (
        closing(Committer(database)) as committer,
        closing(Intake(committer, lambda: locked.config.current)) as intake,
    ):
        locked.serve(build_app(services, ALL_ROLES, locked.gate, intake))
        yield locked


def test_every_real_route_is_locked(whole):
    paths = whole.ask("GET", "/api/v1/openapi.json", "reader").json()["paths"]
    routes = {(method.upper(), path) for path, methods in paths.items() for method in methods}
    for_admins = {route for route in routes if route[0] != "GET"} | {("GET", "/api/v1/backup")}

    unlocked = {route for route in routes if whole.ask(*route).status_code != 401}
    assert unlocked == {("GET", "/healthz"), ("GET", "/readyz")}
    assert {"/api/v1/sql", "/api/v1/silences", "/api/v1/runs"} <= {path for _, path in for_admins}
    assert {whole.ask(*route, "reader").status_code for route in for_admins} == {403}
    # No method or path takes the ingest token past the collector, to the dashboard.
    assert whole.ask("GET", "/v1/any%0Athing", "writer").json()["code"] == 12
    unknown = whole.ask("GET", "/api/v1/chanes", "reader", **PAGE)
    assert unknown.status_code == 404
    assert "There is no GET /api/v1/chanes" in unknown.json()["detail"]


@pytest.mark.parametrize(
    ("config", "roles", "missing"),
    [
        ("{}", ALL_ROLES, "auth.ingest_token and auth.read_token"),
        ("auth: {ingest_token: a, admin_token: b}", ALL_ROLES, "set auth.read_token."),
        ("auth: {read_token: a}", {Role.COLLECTOR}, "set auth.ingest_token."),
        ("auth: {ingest_token: a}", {Role.JOBS}, "set auth.read_token."),
    ],
)
@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "slo.example.com"])
def test_beyond_loopback_it_will_not_start_without_tokens(tmp_path, host, config, roles, missing):
    with pytest.raises(CannotStart, match=missing):
        check_tokens(parse_config(config), ServerOptions(tmp_path, host=host, roles=roles))


def test_weak_settings_start_with_a_warning(tmp_path, caplog):
    caplog.set_level(logging.WARNING)
    check_tokens(parse_config("{}"), ServerOptions(tmp_path))
    check_tokens(parse_config(PUBLIC_URL), ServerOptions(tmp_path))
    check_tokens(parse_config(TOKENS), ServerOptions(tmp_path, host="0.0.0.0"))

    proxied, short = caplog.messages
    assert "Whoever reaches https://slo.example.com needs no token" in proxied
    assert "short enough to guess" in short


def test_a_token_that_no_header_can_carry_is_a_config_mistake():
    with pytest.raises(ConfigError, match="cannot be sent in a header") as raised:
        parse_config("auth: {read_token: “hunter2”}")

    assert "hunter2" not in str(raised.value)
