"""Turns what a dialect found in a span into a `Reading`."""

from functools import lru_cache
from typing import Any, NamedTuple

from chainslo._vocabulary import Attribute, Kind, Outcome
from chainslo_collector.attributes import Attributes, as_json, as_name
from chainslo_collector.dialects.endings import COMPLETED, Ending, read_ending
from chainslo_collector.dialects.names import chain_name, step_name
from chainslo_collector.dialects.reading import Reading
from chainslo_storage.spans import Flag, ForeignKind

# Plain values: enum members are slow to look up, and this runs for every span.
AGENT = ForeignKind.AGENT.value
GROUP = ForeignKind.GROUP.value
RUNNER = ForeignKind.RUNNER.value
STEP = Kind.STEP.value
_OTHER = ForeignKind.OTHER.value
_MODEL = Kind.MODEL.value
_TOOL = Kind.TOOL.value
_HAS_USAGE = Flag.HAS_USAGE.value
_ENTRY_POINT = Flag.ENTRY_POINT.value
_REMOTE_PARENT = Flag.REMOTE_PARENT.value

_OTLP_REMOTE_PARENT = 0x200
_OTLP_SERVER_AND_CONSUMER = (2, 5)
_MAX_TOKENS = 2**32 - 1
_NO_TOKENS = (0, 0, 0, 0, 0, 0)
_CONVERSATION = Attribute.CONVERSATION_ID
# Finish reasons of a call that was answered, and billed, but gave nothing to use.
_BLOCKS = frozenset(
    {
        "blocklist",
        "content_filter",
        "image_safety",
        "malformed_function_call",
        "prohibited_content",
        "recitation",
        "refusal",
        "safety",
        "spii",
    }
)
_new = tuple.__new__

Tokens = tuple[int, int, int, int, int, int]
"""The token columns of a `Reading`, in order."""


def tokens(
    inputs: int | None, outputs: int | None, cache_read: int, cache_write: int, reasoning: int
) -> Tokens | None:
    """Make the totals include their parts, as they cannot already if they are smaller."""
    if inputs is None and outputs is None:
        return None
    inputs, outputs = inputs or 0, outputs or 0
    if cache_read + cache_write > inputs:
        inputs = min(inputs + cache_read + cache_write, _MAX_TOKENS)
    if reasoning > outputs:
        outputs = min(outputs + reasoning, _MAX_TOKENS)
    return inputs, outputs, cache_read, cache_write, 0, reasoning


class Producer(NamedTuple):
    """A dialect, and the framework that it describes."""

    source: str
    framework: str
    facts: str

    def scope(
        self,
        span: Any,
        attributes: Attributes,
        kind: str,
        name: object,
        *,
        entry_point: bool = False,
        within: str = "",
    ) -> Reading:
        """A span that holds other work. `within` is the chain that a step says it is part of."""
        step = step_name(name)
        chain = (
            within
            if kind == STEP
            else chain_name(step_name(attributes.get(Attribute.CHAIN)) or step)
        )
        flags = _ENTRY_POINT if entry_point else 0
        return self._reading(
            span,
            attributes,
            (self.source, kind, step or kind, chain, "", *read_ending(span, attributes), ""),
            _NO_TOKENS,
            flags,
            0,
            self.facts if kind == STEP else self._labelled(attributes),
        )

    def model(
        self,
        span: Any,
        attributes: Attributes,
        name: str,
        provider: object,
        used: Tokens | None,
        fingerprint: int,
        finish_reason: object = None,
        within: str = "",
    ) -> Reading:
        ending = read_ending(span, attributes)
        flags = 0 if used is None else _HAS_USAGE
        if ending is COMPLETED and type(finish_reason) is str and finish_reason.lower() in _BLOCKS:
            ending = Ending(Outcome.FAILED.value, finish_reason.upper())
            flags |= Flag.BLOCKED.value
        elif ending is not COMPLETED and used and used[0]:
            flags |= Flag.BLOCKED.value
        head = (self.source, _MODEL, name or "unknown", within, "", *ending, as_name(provider))
        return self._reading(
            span, attributes, head, used or _NO_TOKENS, flags, fingerprint, self.facts
        )

    def tool(
        self, span: Any, attributes: Attributes, name: str, fingerprint: int, within: str = ""
    ) -> Reading:
        head = (self.source, _TOOL, name, within, "", *read_ending(span, attributes), "")
        return self._reading(span, attributes, head, _NO_TOKENS, 0, fingerprint, self.facts)

    def other(self, span: Any, attributes: Attributes) -> Reading:
        # Older SDKs set no flags, but a span that serves a request has its parent elsewhere.
        flags = _REMOTE_PARENT if span.kind in _OTLP_SERVER_AND_CONSUMER else 0
        head = (self.source, _OTHER, as_name(span.name), "", "", *read_ending(span, attributes), "")
        return self._reading(span, attributes, head, _NO_TOKENS, flags, 0, "")

    def _labelled(self, attributes: Attributes) -> str:
        labels = {
            as_name(key.removeprefix(Attribute.LABEL_PREFIX)): as_name(value)
            for key, value in attributes.items()
            if key.startswith(Attribute.LABEL_PREFIX)
        }
        return as_json({"framework": self.framework, "labels": labels}) if labels else self.facts

    @staticmethod
    def _reading(
        span: Any,
        attributes: Attributes,
        head: tuple[object, ...],
        used: Tokens,
        flags: int,
        fingerprint: int,
        facts: str,
    ) -> Reading:
        if span.flags & _OTLP_REMOTE_PARENT:
            flags |= _REMOTE_PARENT
        conversation = as_name(attributes.pop(_CONVERSATION, None))
        return _new(Reading, (*head, *used, flags, fingerprint, 0, conversation, facts))


@lru_cache(maxsize=256)
def producer(source: str, framework: str = "") -> Producer:
    framework = as_name(framework)
    return Producer(source, framework, as_json({"framework": framework} if framework else {}))
