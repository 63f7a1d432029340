"""What is wrong with a config file, and where."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

Key = tuple[str | int, ...]


@dataclass(frozen=True)
class Mistake:
    key: Key
    problem: str
    """Reads on from the key, and ends with the fix."""

    line: int | None = None

    def describe(self, file: str) -> str:
        place = f"{file}:{self.line}" if self.line else file
        return " ".join(filter(None, (f"{place}:", dotted(self.key), self.problem)))


class ConfigError(Exception):
    """Its message has one line per mistake, and holds no secret."""

    def __init__(self, file: str, mistakes: Sequence[Mistake]) -> None:
        self.mistakes = tuple(sorted(mistakes, key=lambda mistake: mistake.line or 0))
        super().__init__("\n".join(mistake.describe(file) for mistake in self.mistakes))


def dotted(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    found = get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[found[0]] if found else None


def suggestion(word: str, choices: Sequence[str]) -> str:
    near = nearest(word, choices)
    return f"Did you mean {near}?" if near else f"Use one of: {', '.join(choices)}."
