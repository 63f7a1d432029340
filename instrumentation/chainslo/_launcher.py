"""`chainslo run -- COMMAND`. It must work where only the agent side is installed."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

USAGE = """\
Usage: chainslo run -- COMMAND [ARGUMENTS]...

Run a Python program with chainslo.instrument() already called, in it and in the Python processes
that it starts. Options come from CHAINSLO_ENDPOINT, CHAINSLO_TOKEN and the other variables.

Example: chainslo run -- python app.py"""

AUTOLOAD = Path(__file__).with_name("_autoload")

# The shell's own codes.
_BAD_USAGE, _NOT_EXECUTABLE, _NOT_FOUND = 2, 126, 127


def with_python_path(folder: Path) -> dict[str, str]:
    """An environment in which Python starts with the `sitecustomize` of this folder."""
    paths = [str(folder), os.environ.get("PYTHONPATH")]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))}


def main(argv: Sequence[str]) -> int:
    """Become the command in `argv`, so that signals and the exit code are its own."""
    command = list(argv)
    if command[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return 0
    if command[:1] == ["--"]:
        del command[0]
    if not command or not command[0] or command[0].startswith("-"):
        problem = f"{command[0]!r} is not a command" if command else "no command was given"
        print(f"chainslo run: {problem}\n\n{USAGE}", file=sys.stderr)
        return _BAD_USAGE
    environment = with_python_path(AUTOLOAD)
    try:
        if os.name == "nt":  # it has no true exec
            return subprocess.call(command, env=environment)
        os.execvpe(command[0], command, environment)
    except OSError as error:
        hint = f"; try `python {command[0]}`" if command[0].endswith(".py") else ""
        print(f"chainslo run: cannot run {command[0]!r}: {error.strerror}{hint}", file=sys.stderr)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
