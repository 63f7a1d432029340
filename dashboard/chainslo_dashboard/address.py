"""A dashboard URL. It holds all of a page's state, so links, reload and Back need nothing else."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self, TypeVar
from urllib.parse import parse_qsl, quote, urlencode

from chainslo_analysis.reports import BadQuestion
from chainslo_analysis.text.wording import rfc3339

Value = str | int | datetime | Sequence[str] | None
_Word = TypeVar("_Word", bound=str)


@dataclass(frozen=True)
class Address:
    path: str
    query: tuple[tuple[str, str], ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        path, _, query = text.partition("?")
        # `step` is another name for `stopped_at`.
        pairs = parse_qsl(query, keep_blank_values=True)
        return cls(path, tuple(("stopped_at" if k == "step" else k, v) for k, v in pairs))

    def __str__(self) -> str:
        query = urlencode(self.query, quote_via=quote, safe=":")
        return f"{self.path}?{query}" if query else self.path

    def all(self, name: str) -> list[str]:
        return [value for key, value in self.query if key == name]

    def get(self, name: str) -> str | None:
        return next(reversed(self.all(name)), None)

    def word(self, name: str, allowed: Sequence[_Word]) -> _Word:
        """Return one of the allowed words, by default the first."""
        given = self.get(name) or allowed[0]
        for word in allowed:
            if word == given:
                return word
        raise BadQuestion(f"{name} must be one of {', '.join(allowed)}, not {given!r}.")

    def number(self, name: str, least: int, most: int) -> int:
        """Return a whole number, by default the least."""
        given = self.get(name) or str(least)
        if given.isdecimal() and len(given) < 10 and least <= int(given) <= most:
            return int(given)
        raise BadQuestion(f"{name} must be a whole number from {least} to {most:,}, not {given!r}.")

    def set(self, **changes: Value) -> "Address":
        """None removes a parameter."""
        kept = [pair for pair in self.query if pair[0] not in changes]
        added = [(name, text) for name, value in changes.items() for text in _texts(value)]
        return Address(self.path, (*kept, *added))

    def to(self, path: str, keeping: Collection[str]) -> "Address":
        return Address(path, tuple(pair for pair in self.query if pair[0] in keeping))


def run_address(run_id: str) -> Address:
    return Address(f"/runs/{quote(run_id, safe='')}")


def _texts(value: Value) -> Sequence[str]:
    if value is None:
        return ()
    if isinstance(value, datetime):
        return (rfc3339(value),)
    return (str(value),) if isinstance(value, str | int) else value
