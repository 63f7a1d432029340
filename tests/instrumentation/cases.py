"""A table of small programs, each with the runs that the server must report for it.

All programs run first and are checked afterwards, so the table waits for one rollup in all.
"""

import asyncio
import inspect
from dataclasses import dataclass
from uuid import uuid4

import pytest
import yaml

import chainslo
from chainslo import _guard


@dataclass(eq=False)
class Case:
    program: object
    runs: list
    rules: dict | None
    chain: str


class Cases:
    def __init__(self):
        self._cases = []

    def add(self, *, runs=None, rules=None, **run):
        """Add the decorated function, sync or async. It is given the chain name to use.

        Keywords are fields of the one run expected; `runs` lists several, oldest first, or none.
        Besides the API's fields, `steps`, `tools` and `models` list spans in order of start, as
        `name`, or `name:outcome` unless completed; a set ignores order. `rules` is the chain's
        section of the server's config. A program that picks another chain name returns it.
        """

        def register(program):
            chain = f"case_{uuid4().hex[:8]}"
            self._cases.append(Case(program, [run] if runs is None else runs, rules, chain))
            return program

        return register

    def test(self):
        """The module's test function: `test_case = cases.test()`, after the last case."""

        @pytest.mark.parametrize("case", self._cases, ids=lambda case: case.program.__name__)
        def test_case(case, results):
            results.check(case)

        return test_case

    def run(self, selected, server, start_server):
        if rules := {case.chain: case.rules for case in selected if case.rules}:
            server = start_server(config=yaml.safe_dump({"chains": rules}))
        results = Results(server)
        chainslo.uninstrument()
        chainslo.instrument(endpoint=server.url, service="tests")
        try:
            for case in selected:
                results.run(case)
            # Once this last run shows, the rollup has seen everything before it.
            assert chainslo.flush(60)
            with chainslo.chain(last := f"last-{uuid4().hex}"):
                pass
            assert chainslo.flush(60)
        finally:
            chainslo.uninstrument()
        server.wait_for_runs(last)
        return results


class Results:
    def __init__(self, server):
        self.server = server
        self._errors = {}

    def run(self, case):
        try:
            if inspect.iscoroutinefunction(case.program):
                chain = asyncio.run(asyncio.wait_for(case.program(case.chain), 60))
            else:
                chain = case.program(case.chain)
            case.chain = chain or case.chain
            assert chainslo.current_run() is None, "a run leaked into its caller's context"
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._errors[case] = error
        if _guard.faults:
            self._errors[case] = _guard.faults[0]
            _guard.faults.clear()

    def check(self, case):
        if case in self._errors:
            raise self._errors[case]
        runs = self.server.runs(case.chain)[::-1]
        assert len(runs) == len(case.runs), f"{len(runs)} runs, not {len(case.runs)}: {runs}"
        for index, (run, expected) in enumerate(zip(runs, case.runs, strict=True)):
            if expected.keys() & _LISTS.keys():
                spans = self.server.get(f"/api/v1/runs/{run['run_id']}")["spans"]
                for name in expected.keys() & _LISTS.keys():
                    labels = [_label(span) for span in spans if span["kind"] == _LISTS[name]]
                    run[name] = type(expected[name])(labels)
            found = {name: run[name] for name in expected}
            assert found == expected, f"run {index} is {found}, not {expected}"


_LISTS = {"steps": "step", "tools": "tool", "models": "model"}


def _label(span):
    name = span["name"].split(" ", 1)[-1] if span["kind"] == "tool" else span["step"] or ""
    return name if span["outcome"] == "completed" else f"{name}:{span['outcome']}"
