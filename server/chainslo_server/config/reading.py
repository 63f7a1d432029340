"""From a file to a `Config`, or to every mistake in it."""

import codecs
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from chainslo_server.config.consistency import contradictions
from chainslo_server.config.document import Document
from chainslo_server.config.explanations import explain
from chainslo_server.config.mistakes import ConfigError, Mistake
from chainslo_server.config.model import Config

_FOR_JUDGING = {"defaults", "chains", "prices", "tool_prices", "retention"}


def load_config(path: Path) -> Config:
    return parse_config(read_text(path), str(path))


def load_judging_config(path: Path) -> Config:
    """Only what decides a run's outcome and cost. A test has none of the receivers' secrets."""
    document = _document(read_text(path), os.environ)
    if isinstance(document.values, dict):
        unused = Config.model_fields.keys() - _FOR_JUDGING
        document.values = {key: each for key, each in document.values.items() if key not in unused}
        document.mistakes[:] = [e for e in document.mistakes if unused.isdisjoint(e.key[:1])]
    return _validated(document, str(path), whole=False)


def read_text(path: Path) -> str:
    try:
        raw = path.read_bytes()
    except OSError as error:
        problem = f"cannot be read ({error.strerror}). Check the path and its permissions."
        raise ConfigError(str(path), [Mistake((), problem)]) from None
    # Windows PowerShell writes UTF-16.
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return raw.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        mistake = Mistake((), "is not UTF-8 text. Save the file as UTF-8.", line)
        raise ConfigError(str(path), [mistake]) from None


def parse_config(
    text: str, file: str = "chainslo.yaml", environment: Mapping[str, str] = os.environ
) -> Config:
    return _validated(_document(text, environment), file, whole=True)


def _document(text: str, environment: Mapping[str, str]) -> Document:
    return Document(text.replace("\r\n", "\n").replace("\r", "\n"), environment)


def _validated(document: Document, file: str, *, whole: bool) -> Config:
    mistakes = document.mistakes
    try:
        config = Config.model_validate(document.values)
    except ValidationError as invalid:
        # A default that depends on a wrong value is no mistake of its own.
        errors = [each for each in invalid.errors() if each["type"] != "default_factory_not_called"]
        explained = (explain(error, document) for error in errors)
        mistakes += [each for each in explained if each.key not in document.unresolved]
    else:
        mistakes += [
            replace(each, line=document.line(each.key))
            for each in contradictions(config)
            if whole or each.key[-1] != "notify"
        ]
        if not mistakes:
            return config
    masked = [replace(each, key=document.masked(each.key)) for each in _causes(mistakes)]
    raise ConfigError(file, masked)


def _causes(mistakes: list[Mistake]) -> list[Mistake]:
    """Leave out what follows from another mistake, as an empty list does from its one bad entry."""
    kept: list[Mistake] = []
    for mistake in mistakes:
        if not any(_follows(mistake, earlier) for earlier in kept):
            kept.append(mistake)
    return kept


def _follows(mistake: Mistake, earlier: Mistake) -> bool:
    if mistake.problem.startswith("is empty"):
        return earlier.key[: len(mistake.key)] == mistake.key
    return mistake == earlier
