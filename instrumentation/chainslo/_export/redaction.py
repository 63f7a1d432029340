"""Passes all that may hold a user's text through the `redact` hook."""

import functools
import hmac
from collections.abc import Callable
from dataclasses import replace

from chainslo._export.credentials import secret_of
from chainslo._export.span import Span, Value
from chainslo._guard import warn_once
from chainslo._judging.vocabulary import STEP_SEPARATOR, Attribute
from chainslo._settings import Settings

_IDS = (Attribute.RUN_ID, Attribute.CONVERSATION_ID)
_NAMES = (
    Attribute.CHAIN,
    Attribute.AGENT_NAME,
    Attribute.TOOL_NAME,
    Attribute.STOPPED_TOOL,
    Attribute.COST_NAME,
)
_PATHS = (Attribute.STEP, Attribute.STOPPED_AT, Attribute.ENDING_STEP)
_HIDDEN_NAME = "[redacted]"
_HARMLESS_NAME = "step"
_REMEMBERED = 4096


class Redactor:
    def __init__(self, hook: Callable[[str], str | None], settings: Settings) -> None:
        self._hook, self._settings = hook, settings
        # Names and labels come again with every span, and a hook may be slow.
        self._short_text = functools.lru_cache(_REMEMBERED)(self._text)

    def redacted(self, span: Span) -> Span:
        name = span.name
        attributes: dict[str, Value | None] = {}
        for key, value in span.attributes.items():
            if key in _IDS:
                attributes[key] = self._id(str(value))
            elif key.startswith(Attribute.LABEL_PREFIX):
                if label := self._id(key.removeprefix(Attribute.LABEL_PREFIX)):
                    attributes[Attribute.LABEL_PREFIX + label] = self._short_text(str(value))
            elif key in _NAMES or key in _PATHS:
                old = str(value)
                parts = old.split(STEP_SEPARATOR) if key in _PATHS else [old]
                attributes[key] = new = STEP_SEPARATOR.join(map(self._name, parts))
                # A span's own name ends in that of its chain, step or tool.
                if new != old and (span.name == old or span.name.endswith(f" {old}")):
                    name = span.name.removesuffix(old) + new
            else:
                attributes[key] = value
        content = {key: self._text(text) for key, text in (span.content or {}).items()}
        return replace(
            span,
            name=name,
            attributes={key: value for key, value in attributes.items() if value is not None},
            content={key: text for key, text in content.items() if text is not None},
        )

    def _text(self, text: str) -> str | None:
        try:
            redacted = self._hook(text)
        except Exception as error:
            # Only the type: the message may quote the very text that was to be hidden.
            warn_once("redact", "redact raised %s; leaving that text out", type(error).__name__)
            return None
        return redacted if isinstance(redacted, str) else None

    def _id(self, text: str) -> str | None:
        """Two ids that are both redacted to `[email]` become `[email]#1f…` and `[email]#c4…`."""
        redacted = self._short_text(text)
        if redacted is None or redacted == text:
            return redacted
        tag = hmac.digest(secret_of(self._settings), text.encode(errors="replace"), "sha256")
        # The server keeps 256 characters, which must include the tag.
        return f"{redacted[:200]}#{tag[:8].hex()}"

    def _name(self, name: str) -> str:
        if not self._is_selective or (redacted := self._short_text(name)) == name:
            return name
        warn_once("redact a name", "redact changed a name; the server's rules see only the new one")
        return redacted or _HIDDEN_NAME

    @functools.cached_property
    def _is_selective(self) -> bool:
        """A hook that blanks every text, or takes only JSON, would leave no step to require."""
        try:
            return self._hook(_HARMLESS_NAME) == _HARMLESS_NAME
        except Exception:
            return False
