"""One name means one thing."""

import ast
import tomllib
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_no_class_name_is_defined_twice():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    homes = defaultdict(list)
    for package in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        for file in (ROOT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.ClassDef):
                    homes[node.name].append(str(file.relative_to(ROOT)))

    assert homes["Budget"] == ["instrumentation/chainslo/_budget.py"]
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}
