"""Names that stay the same from run to run, and hold nothing private."""

import re
from functools import lru_cache

from chainslo._judging.names import without_ids
from chainslo._judging.values import as_name

_DEFAULT = re.compile(
    r"agent|agent ?workflow|agentexecutor|crew|flow|invocation|langgraph|stategraph|unknown"
    r"|unnamedagent|workflow|workflowbuilder|runnable(?:sequence|lambda|parallel|assign|branch|with)\S*",
    re.IGNORECASE,
)
# A URL's query or fragment, and its user and password.
_PRIVATE_IN_URL = re.compile(r"(?<=\S)[?#]\S*=\S*|(?<=/)([^\s/?]*)\?\S+|(?<=//)[^\s/]*@")
_LITERAL_IN_SQL = re.compile(r"(?is)(\s*(?:select|insert|update|delete|with)\s[^'\"]*)['\"].*")


@lru_cache(maxsize=4096)
def without_url_secrets(name: str) -> str:
    return _PRIVATE_IN_URL.sub(r"\1", name)


def plain_name(name: str) -> str:
    """Some producers name a span after the whole of its URL or its SQL statement."""
    statement = _LITERAL_IN_SQL.fullmatch(name)
    return without_url_secrets(statement[1].rstrip() if statement else name)


def step_name(name: object) -> str:
    """Return the name without its ids, which may leave nothing."""
    return _without_ids(as_name(name))


def chain_name(name: object) -> str:
    """Return nothing for a framework's default name too. The service's then stands in."""
    return _unless_default(as_name(name))


@lru_cache(maxsize=4096)
def _unless_default(name: str) -> str:
    bare = _without_ids(name)
    return "" if _DEFAULT.fullmatch(bare) else bare


@lru_cache(maxsize=4096)
def _without_ids(name: str) -> str:
    return without_ids(without_url_secrets(name))
