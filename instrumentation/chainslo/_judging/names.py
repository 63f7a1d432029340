"""Takes ids out of names, so that they stay the same from run to run."""

import re

# A UUID, a long hexadecimal number or a time stamp, with what joins it to the name.
_ID = re.compile(
    r"[ _:#/-]*[(\[]?(?<![^\W_])"
    r"(?:[\da-f]{8}(?:[-_][\da-f]{4}){3}[-_][\da-f]{12}|(?=[a-f]*\d)[\da-f]{12,}|\d{9,})"
    r"(?![^\W_])[)\]]?",
    re.IGNORECASE,
)


def without_ids(name: str) -> str:
    """This may leave nothing."""
    bare, removed = _ID.subn("", name)
    return bare.lstrip("_:#/-").strip() if removed else name.strip()
