"""Python imports this at start-up under `chainslo run`. It may be any Python, of any age."""

import importlib
import sys
from pathlib import Path


def _run_the_hidden_sitecustomize() -> None:
    here = Path(__file__).parent
    sys.path[:] = [entry for entry in sys.path if Path(entry) != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


def _instrument() -> None:
    try:
        import chainslo
    except Exception as error:
        print(
            f"chainslo: {sys.executable} cannot import chainslo ({error}), "
            "so it runs uninstrumented. Install chainslo in that environment",
            file=sys.stderr,
        )
    else:
        chainslo.instrument()


if __name__ == "sitecustomize":
    try:
        _run_the_hidden_sitecustomize()
    finally:
        _instrument()
