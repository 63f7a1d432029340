"""Slack incoming webhooks."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from chainslo_alerts.receivers import http
from chainslo_alerts.receivers.base import Receiver
from chainslo_alerts.receivers.messages import Message

_LONGEST_SECTION = 3000
# Well within the 50 blocks and 40,000 characters that a message may hold.
_MOST_SECTIONS = 10


@dataclass(frozen=True, repr=False)
class Slack(Receiver):
    type = "slack"
    seconds_between = 1

    url: str

    def send(self, message: Message, key: str, now: datetime) -> None:
        headline = _escaped(message.headline)
        links = [f"<{_address(href)}|{text}>" for text, href in message.links.items()]
        blocks = [_plain(text) for text in (headline, *_sections(message.lines))]
        blocks += [
            {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}
            for text in _packed((each for each in links if len(each) <= _LONGEST_SECTION), " · ")
        ]
        body = {"text": headline, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}
        http.post(self.url, http.encode(body), now, refusals=(*http.BAD_MESSAGE, 403, 404))


def _plain(text: str) -> dict[str, Any]:
    """Plain text is the only kind in which asterisks and backticks are left alone."""
    return {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}


def _sections(lines: tuple[str, ...]) -> list[str]:
    sections = _packed(map(_escaped, lines), "\n")
    shown = sections[:_MOST_SECTIONS]
    hidden = sum(section.count("\n") + 1 for section in sections[_MOST_SECTIONS:])
    return [*shown, f"And {hidden:,} more."] if hidden else shown


def _packed(pieces: Iterable[str], separator: str) -> list[str]:
    sections: list[str] = []
    for piece in pieces:
        if sections and len(sections[-1]) + len(separator) + len(piece) <= _LONGEST_SECTION:
            sections[-1] += separator + piece
        else:
            sections.append(piece)
    return sections


def _escaped(text: str) -> str:
    safe = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    if len(safe) <= _LONGEST_SECTION:
        return safe
    return re.sub(r"&[a-z]*$", "", safe[: _LONGEST_SECTION - 1]) + "…"


def _address(href: str) -> str:
    return href.translate({ord("&"): "&amp;", ord("<"): "%3C", ord(">"): "%3E", ord("|"): "%7C"})
