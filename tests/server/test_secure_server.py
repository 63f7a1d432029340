"""One real server with tokens and TLS, as stock exporters, the CLI and a browser meet it."""

import datetime
import ipaddress
import shutil
import ssl

import grpc
import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from playwright.sync_api import expect, sync_playwright

import chainslo
from chainslo_server.options import CannotStart
from chainslo_server.tls import check_tls
from tests.support.server import free_port
from tests.support.spans import Run
from tests.support.waiting import wait_for

CONFIG = "auth: {ingest_token: writer, read_token: reader, admin_token: boss}"
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def write_key(path, key, passphrase=None):
    locked = passphrase and serialization.BestAvailableEncryption(passphrase)
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    path.write_bytes(key.private_bytes(*form, locked or serialization.NoEncryption()))


def write_pair(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=test"), datetime.datetime.now(datetime.UTC)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    day = datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    (folder / "cert.pem").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    write_key(folder / "key.pem", key)
    return key


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    write_key(folder / "encrypted.pem", write_pair(folder), b"passphrase")
    write_key(folder / "other.pem", ec.generate_private_key(ec.SECP256R1()))
    return folder


@pytest.fixture(scope="module")
def secure(start_server, pems):
    port, certificate = free_port(), pems / "cert.pem"
    tls = ["--tls-cert", certificate, "--tls-key", pems / "key.pem"]
    server = start_server(
        CONFIG,
        arguments=["--grpc-port", str(port), *tls],
        env={"CHAINSLO_CA_BUNDLE": str(certificate)},
    )
    trusted = ssl.create_default_context(cafile=certificate)
    server.http = httpx.Client(
        verify=trusted, headers={"Authorization": "Bearer reader"}, timeout=60
    )
    server.grpc_address = f"127.0.0.1:{port}"
    server.grpc_credentials = grpc.ssl_channel_credentials(certificate.read_bytes())
    return server


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_the_stock_exporter_sends_a_run(secure, pems, protocol, monkeypatch):
    # Either would override the exporter's own setting.
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    shared = {"headers": {"authorization": "Bearer writer"}, "timeout": 60}
    if protocol == "http":
        trusted, url = str(pems / "cert.pem"), f"{secure.url}/v1/traces"
        exporter = HttpExporter(
            url, certificate_file=trusted, compression=Compression.Gzip, **shared
        )
    else:
        shared.update(credentials=secure.grpc_credentials, compression=grpc.Compression.Gzip)
        exporter = GrpcExporter(secure.grpc_address, **shared)
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("app")
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": f"over-{protocol}"}
    call = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 12}
    with tracer.start_as_current_span("invoke_agent", attributes=agent):
        tracer.start_span("chat", attributes=call).end()
    provider.shutdown()

    (run,) = secure.wait_for_runs(f"over-{protocol}")
    assert (run["outcome"], run["model_calls"], run["input_tokens"]) == ("completed", 1, 12)


def test_the_sdk_sends_a_run(secure, pems, monkeypatch, tmp_path):
    monkeypatch.setenv("CHAINSLO_CA_BUNDLE", str(pems / "cert.pem"))
    chainslo.instrument(endpoint=secure.url, token="writer", spool_dir=tmp_path)
    try:
        with chainslo.chain("over-tls"):
            pass
        assert chainslo.flush(60)
    finally:
        chainslo.uninstrument()

    assert [run["outcome"] for run in secure.wait_for_runs("over-tls")] == ["completed"]


@pytest.mark.parametrize(
    ("token", "code"),
    [(None, "UNAUTHENTICATED"), ("guess", "UNAUTHENTICATED"), ("reader", "PERMISSION_DENIED")],
)
def test_grpc_needs_the_ingest_token(secure, token, code):
    metadata = [("authorization", f"Bearer {token}")] if token else []
    with grpc.secure_channel(secure.grpc_address, secure.grpc_credentials) as channel:
        error = channel.unary_unary(EXPORT).future(b"", metadata=metadata).exception()

    assert (error.code().name, "ingest token" in error.details()) == (code, True)


def test_neither_port_speaks_plain_text(secure):
    with pytest.raises(httpx.TransportError):
        secure.http.get(secure.url.replace("https", "http") + "/healthz")
    with grpc.insecure_channel(secure.grpc_address) as channel:
        assert channel.unary_unary(EXPORT).future(b"").exception().code().name == "UNAVAILABLE"


def test_metrics_count_what_was_stored_and_refused(secure):
    assert secure.post(Run("counted").end().spans).status_code == 403
    assert secure.post(Run("counted").end().spans, Authorization="Bearer writer").is_success

    text = secure.http.get(f"{secure.url}/metrics").text
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")
    assert float(samples["chainslo_ingest_stored_spans_total"]) >= 1
    assert float(samples['chainslo_ingest_refused_requests_total{status="403"}']) >= 1


def test_a_command_needs_the_right_token(secure):
    refused = secure.cli("delete", "--run", "none", "--token", "reader")
    allowed = secure.cli("delete", "--run", "none", "--token", "boss")

    assert (refused.returncode, "needs the admin token" in refused.stderr) == (2, True)
    assert (allowed.returncode, allowed.stdout) == (0, "No run matches.\n")


def test_tokens_rotate_while_it_runs(secure):
    def status(token):
        return secure.post([], Authorization=f"Bearer {token}").status_code

    secure.config_path.write_text(CONFIG.replace("writer", "[writer, next]"))
    wait_for(lambda: status("next") == 200, "the new token")
    secure.config_path.write_text(CONFIG)
    wait_for(lambda: status("next") == 401, "the token to be withdrawn")

    assert status("writer") == 200


def test_a_renewed_certificate_is_presented_on_both_ports_once_it_is_whole(secure, pems, tmp_path):
    before = {name: (pems / name).read_bytes() for name in ("cert.pem", "key.pem")}
    write_pair(tmp_path)

    def presents(certificate):
        trusted = ssl.create_default_context(cadata=certificate.decode())
        try:
            httpx.get(f"{secure.url}/healthz", verify=trusted)
        except httpx.ConnectError:
            return False
        credentials = grpc.ssl_channel_credentials(certificate)
        own_connection = [("grpc.use_local_subchannel_pool", 1)]
        with grpc.secure_channel(secure.grpc_address, credentials, own_connection) as channel:
            answer = channel.unary_unary(EXPORT).future(b"").exception()
        return answer.code().name == "UNAUTHENTICATED"

    try:
        shutil.copy(tmp_path / "cert.pem", pems)
        wait_for(lambda: "The previous certificate stays" in secure.log(), "half a renewal")
        assert presents(before["cert.pem"])

        shutil.copy(tmp_path / "key.pem", pems)
        wait_for(lambda: presents((tmp_path / "cert.pem").read_bytes()), "the new certificate")
    finally:
        for name, content in before.items():
            (pems / name).write_bytes(content)
        wait_for(lambda: presents(before["cert.pem"]), "the first certificate")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_phone_signs_in_lands_on_its_link_and_signs_out(secure):
    link = f"{secure.url}/metrics?from=a%20page"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 320, "height": 640}, ignore_https_errors=True)
        page.goto(link)
        page.get_by_label("Token").fill("guess")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("does not know", timeout=60_000)
        assert page.evaluate("document.documentElement.scrollWidth") == 320

        page.get_by_label("Token").fill("reader")
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url(link)
        (cookie,) = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Lax")

        page.goto(f"{secure.url}/sign-out")
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url(f"{secure.url}/sign-in")
        assert page.context.cookies() == []


@pytest.mark.parametrize(
    ("key", "why"),
    [
        (None, "go together"),
        ("missing.pem", "missing.pem: No such file"),
        ("other.pem", "not a PEM certificate and its private key"),
        ("encrypted.pem", "is encrypted"),
    ],
)
def test_tls_files_that_cannot_serve_are_named(pems, key, why):
    with pytest.raises(CannotStart, match=why):
        check_tls(pems / "cert.pem", key and pems / key)
