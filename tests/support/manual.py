"""The examples in the docs, so that tests run what readers see."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.DOTALL)


def commands(page):
    return re.findall(r"^\$ (.+)", "".join(blocks(page, "console")), re.MULTILINE)
