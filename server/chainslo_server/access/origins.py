"""Where a request comes from, as far as browsers and proxies let on."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import Request

from chainslo_server.loopback import is_loopback

_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


def is_expected(headers: Headers, public_url: str | None) -> bool:
    """Whether a request without a token came by a name, or a proxy, that the operator knows of.

    A foreign page can point its own name at 127.0.0.1, but cannot hide that name.
    """
    host = _host_name(f"//{headers.get('host', '')}")
    if public_url and not is_loopback(_host_name(public_url)):
        return is_loopback(host) or host == _host_name(public_url)
    return is_loopback(host) and (
        public_url is not None or not any(name in headers for name in _PROXY_HEADERS)
    )


def is_cross_site(headers: Headers, public_url: str | None) -> bool:
    """Programs send neither header. Browsers send the first only to HTTPS and to localhost."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    if (origin := headers.get("origin")) is None:
        return False
    own = {headers.get("host", "").lower(), _authority(public_url or "")} - {""}
    return _authority(origin) not in own


def is_https(request: Request) -> bool:
    """Whether the browser's own hop is. A caller that lies here only loses its own cookie."""
    return (
        request.scope["scheme"] == "https"
        or request.headers.get("x-forwarded-proto", "").startswith("https")
        or request.headers.get("origin", "").startswith("https://")
    )


def _host_name(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return ""


def _authority(url: str) -> str:
    return url.partition("://")[2].partition("/")[0].lower()
