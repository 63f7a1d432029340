"""The `chainslo` command's entry point, which is installed with or without the server."""

import sys
from importlib.metadata import version
from importlib.util import find_spec

from chainslo_server.footprint import keep_lean

_SERVER_LIBRARIES = ("typer", "fastapi", "clickhouse_connect", "chdb", "dash")


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        from chainslo import _launcher

        sys.exit(_launcher.main(sys.argv[2:]))
    if sys.argv[1:2] == ["doctor"]:
        from chainslo import _doctor

        sys.exit(_doctor.main(sys.argv[2:]))
    if sys.argv[1:2] == ["drill"]:
        from chainslo._drill import command

        sys.exit(command.main(sys.argv[2:]))
    if sys.argv[1:] == ["--version"]:
        print(f"chainslo {version('chainslo')}")
        return
    if not all(find_spec(name) for name in _SERVER_LIBRARIES):
        sys.exit(
            "This command needs chainslo's server extra. "
            'In a clone of chainslo, run: pip install ".[server]"'
        )
    if sys.argv[1:2] == ["serve"]:
        keep_lean()
    from chainslo_server.cli.main import app

    app(prog_name="chainslo")


if __name__ == "__main__":
    main()
