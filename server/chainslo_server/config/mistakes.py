"""What is wrong with a config file, and where."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from chainslo_analysis.text.near_names import did_you_mean

Key = tuple[str | int, ...]

HIDDEN = "***"
# Words as in support-triage or SupportCrew, and short parts as in gpt-4o or v2.
_WORD = re.compile(r"(?:[A-Z]?[a-z]{2,14}+){1,4}|[A-Za-z0-9]{0,3}|[0-9]{4}")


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


def is_plain(name: str) -> bool:
    """Whether text from the file reads as a name, and not as a token or a URL that strayed."""
    # An accented letter counts as any other.
    words = re.split(r"[-_./*]", re.sub(r"[^\W\x00-\x7f]", "a", name))
    return len(words) <= 6 and all(len(w) <= 20 and _WORD.fullmatch(w) for w in words)


def shown(name: str) -> str:
    return name if is_plain(name) else HIDDEN


def dotted(key: Key) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{shown(part)}" for part in key)
    return "".join(parts).lstrip(".")


def suggestion(word: str, choices: Sequence[str]) -> str:
    return did_you_mean(word, choices, cutoff=0.7).strip() or f"Use one of: {', '.join(choices)}."
