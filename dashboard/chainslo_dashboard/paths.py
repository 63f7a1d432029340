"""The paths that the dashboard answers. The server reads this without importing Dash."""

import re

_PAGE = re.compile(r"/|/(chain|runs|runaways|alerts|audit)/?|/(runs|alerts)/.+", re.DOTALL)
_FILE = re.compile(r"/assets/.+|/_dash-(layout|dependencies|update-component|component-suites/.+)")


def is_page(path: str) -> bool:
    return bool(_PAGE.fullmatch(path))


def is_served(path: str) -> bool:
    return is_page(path) or bool(_FILE.fullmatch(path))
