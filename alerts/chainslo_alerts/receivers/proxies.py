"""Which proxy a request goes through.

httpx can read the variables itself, but it ignores ranges in `NO_PROXY`, and fails every request
if one of them holds something that it cannot use, such as `[::1]`.
"""

import ssl
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx

LOOPBACK = ("127.0.0.1", "::1", "localhost")


class BadProxy(Exception):
    """Its message leaves out the proxy's address, which may hold a password."""


def transport_for(url: str, verify: ssl.SSLContext | bool) -> httpx.HTTPTransport:
    try:
        return httpx.HTTPTransport(verify=verify, proxy=proxy_for(url))
    except (ValueError, httpx.InvalidURL):
        raise BadProxy(
            "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an http://, https:// or "
            "socks5:// address."
        ) from None


def proxy_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), getproxies()
    host = parts.hostname or ""
    exempt = [entry.strip() for entry in proxies.get("no", "").split(",")]
    if (
        host in LOOPBACK
        or proxy_bypass(parts.netloc.rpartition("@")[2])
        or any(
            entry in ("*", f"{parts.scheme}://{host}") or _holds(entry, host) for entry in exempt
        )
    ):
        return None
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _holds(network: str, host: str) -> bool:
    with suppress(ValueError):
        bare = network.replace("[", "").replace("]", "")
        return ip_address(host) in ip_network(bare, strict=False)
    return False
