"""What the server has found out about whoever sent the current request."""

import flask

from chainslo_dashboard.sources import Sources


def sources() -> Sources:
    found: Sources = flask.request.environ["asgi.scope"]["chainslo.sources"]
    return found


def is_admin() -> bool:
    return bool(flask.request.environ["asgi.scope"].get("chainslo.role") == "admin")


def is_signed_in() -> bool:
    return _fact("chainslo.signed_in")


def may_review() -> bool:
    return _fact("chainslo.may_review")


def actor() -> str | None:
    """Who it is, if they may act on alerts."""
    name: str | None = flask.request.environ["asgi.scope"].get("chainslo.actor")
    return name


def _fact(key: str) -> bool:
    return bool(flask.request.environ["asgi.scope"].get(key))
