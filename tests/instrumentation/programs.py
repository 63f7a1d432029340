"""Runs small programs in processes of their own."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).parents[2]
PLAIN = """
import os, sys, chainslo
chainslo.instrument()

def run(name="c"):
    with chainslo.chain(str(name)), chainslo.step("a"):
        pass
"""
LAUNCHER = "import sys; from chainslo._launcher import main; sys.exit(main(sys.argv[1:]))"


def starter(folder):
    """The `start` fixture, which starts `program` as app.py, reporting to `url`."""
    with ExitStack() as running:

        def start(url, program, command=(sys.executable, "app.py"), **env):
            (folder / "app.py").write_text(program)
            # From 3.12 on, Python warns of a fork once there are threads.
            env.setdefault("PYTHONWARNINGS", "ignore:This process")
            process = subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, "CHAINSLO_ENDPOINT": url, "PYTHONPATH": str(ROOT), **env},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            running.enter_context(process)
            running.callback(process.kill)
            return process

        yield start


def finish(process, code=0):
    out, err = process.communicate(timeout=120)
    assert process.returncode == code, err
    return out, err


def chains(wire):
    return sorted(span["chainslo.chain"] for span in wire.received("attempt"))
