"""OpenID Connect's code flow. Nothing is remembered, so a provider's new key works at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.requests_client import OAuth2Session
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from chainslo_server.config.auth_and_retention import Oidc

_TIMEOUT_SECONDS = 10
_LEEWAY_SECONDS = 60
_SCOPES = ("openid", "email", "profile", "groups")
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_NAMES = ("email", "preferred_username", "name", "sub")


class ProviderDown(Exception):
    """The message is fit to show."""


class ProviderRefused(Exception):
    """The provider said no, or what it said cannot be trusted. The message is fit to show."""


class Flow(NamedTuple):
    """What the browser holds between leaving for the provider and coming back."""

    state: str
    nonce: str
    verifier: str
    redirect_uri: str
    next: str


class Identity(NamedTuple):
    name: str
    groups: list[str]


def authorization_url(oidc: Oidc, flow: Flow) -> str:
    with _talking(), _client(oidc, flow) as client:
        provider = _discover(oidc)
        offered = provider.get("scopes_supported") or _SCOPES[:3]
        scopes = oidc.scopes or [scope for scope in _SCOPES if scope in offered]
        url: str = client.create_authorization_url(
            provider["authorization_endpoint"],
            flow.state,
            flow.verifier,
            nonce=flow.nonce,
            scope=" ".join(dict.fromkeys(["openid", *scopes])),
        )[0]
        return url


def identify(oidc: Oidc, flow: Flow, code: str) -> Identity:
    with _talking():
        provider = _discover(oidc)
        methods = provider.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        method = "client_secret_basic" if "client_secret_basic" in methods else "client_secret_post"
        with _client(oidc, flow, method) as client:
            token = client.fetch_token(
                provider["token_endpoint"], code=code, code_verifier=flow.verifier
            )
            claims = _verified(oidc, provider, token, flow.nonce)
            # Many providers keep all but the subject out of the ID token.
            if _groups(claims, oidc.groups_claim) is None and provider.get("userinfo_endpoint"):
                (answer := client.get(provider["userinfo_endpoint"])).raise_for_status()
                if (more := answer.json())["sub"] != claims["sub"]:
                    raise ProviderRefused("The provider described somebody else.")
                claims = more | claims
    name = next(str(claims[key]) for key in _NAMES if claims.get(key))
    return Identity(name, _groups(claims, oidc.groups_claim) or [])


def _client(oidc: Oidc, flow: Flow, method: str | None = None) -> Any:
    return OAuth2Session(
        oidc.client_id,
        oidc.client_secret.get_secret_value(),
        token_endpoint_auth_method=method,
        redirect_uri=flow.redirect_uri,
        code_challenge_method="S256",
        default_timeout=_TIMEOUT_SECONDS,
    )


def _fetch(url: str) -> Any:
    (answer := requests.get(url, timeout=_TIMEOUT_SECONDS)).raise_for_status()
    return answer.json()


def _discover(oidc: Oidc) -> dict[str, Any]:
    issuer = oidc.issuer.rstrip("/")
    provider: dict[str, Any] = _fetch(f"{issuer}/.well-known/openid-configuration")
    if provider["issuer"].rstrip("/") != issuer:
        raise ProviderRefused(f"The provider calls itself {provider['issuer']}, not {issuer}.")
    return provider


def _verified(oidc: Oidc, provider: dict[str, Any], token: Any, nonce: str) -> dict[str, Any]:
    keys = KeySet.import_key_set(_fetch(provider["jwks_uri"]))
    signed = jwt.decode(token["id_token"], keys, _ALGORITHMS)
    expected = {"iss": provider["issuer"], "aud": oidc.client_id}
    CodeIDToken(
        signed.claims,
        signed.header,
        {claim: {"essential": True, "values": [value]} for claim, value in expected.items()},
        {"nonce": nonce, "client_id": oidc.client_id, "access_token": token["access_token"]},
    ).validate(leeway=_LEEWAY_SECONDS)
    return dict(signed.claims)


def _groups(claims: Any, path: str) -> list[str] | None:
    """A claim's own name may hold dots, as Auth0's addresses do."""
    for key in [path] if path in claims else path.split("."):
        claims = claims.get(key) if isinstance(claims, dict) else None
    if claims is None:
        return None
    return list(map(str, claims)) if isinstance(claims, list | dict) else [str(claims)]


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError) as error:
        raise ProviderRefused(f"The provider's answer was not accepted: {error.error}.") from error
    except requests.HTTPError as error:
        raise ProviderDown(f"It answered {getattr(error.response, 'status_code', '')}.") from error
    except (requests.ConnectionError, requests.Timeout) as error:
        raise ProviderDown("It could not be reached.") from error
    except (AttributeError, LookupError, TypeError, ValueError, requests.RequestException) as error:
        raise ProviderDown("Its answer is not that of an OpenID Connect provider.") from error
