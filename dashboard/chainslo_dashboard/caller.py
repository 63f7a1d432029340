"""What the server has found out about whoever sent the current request."""

import flask


def is_signed_in() -> bool:
    return _fact("chainslo.signed_in")


def may_review() -> bool:
    return _fact("chainslo.may_review")


def _fact(key: str) -> bool:
    return bool(flask.request.environ["asgi.scope"].get(key))
