"""Putting the hooks in, and taking them out."""

import copy
import importlib.metadata
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from crewai import Crew
from google.adk import Runner
from langchain_core.tracers import context
from langgraph.pregel import Pregel

import chainslo
from chainslo import _guard
from chainslo._frameworks import supported
from chainslo._tracker.conclusion import classifiers
from tests.instrumentation.adk import scripted as adk
from tests.instrumentation.crewai import scripts as crewai
from tests.instrumentation.langgraph import graphs

PACKAGES = ("concurrent.", "crewai", "google.adk", "lang", "tests.", "threading")


def everything():
    """Each attribute of the frameworks' modules, and of their classes, that could be a hook."""
    modules = [each for name, each in list(sys.modules.items()) if name.startswith(PACKAGES)]
    members = [member for module in modules for member in list(vars(module).values())]
    owners = [*modules, *(member for member in members if issubclass(type(member), type))]
    return {
        (owner, name): member
        for owner in owners
        for name, member in list(vars(owner).items())
        if callable(member) or issubclass(type(member), classmethod)
    }


def changes(before):
    # By identity: a wrapt wrapper is equal to what it wraps.
    now, owners = everything(), {owner for owner, _ in before}
    keys = (key for key in before.keys() | now.keys() if key[0] in owners)
    return {key for key in keys if before.get(key) is not now.get(key)}


async def run_all_three():
    graphs.line("graph", a=graphs.asks(graphs.model())).invoke({})
    await crewai.solo("team", crewai.model()).kickoff_async()
    await adk.run(adk.agent("agent"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
async def test_uninstrument_removes_every_patch_and_instrument_works_again(wire):
    await run_all_three()
    chainslo.uninstrument()
    before, handler_sources = everything(), list(context._configure_hooks)

    for _ in range(2):
        chainslo.instrument(endpoint=wire.url)
        assert changes(before) >= {
            (threading.Thread, "start"),
            (ThreadPoolExecutor, "submit"),
            (Pregel, "stream"),
            (graphs.Scripted, "_generate"),
            (Crew, "kickoff"),
            (crewai.Scripted, "call"),
            (Runner, "run_async"),
            (adk.Model, "generate_content_async"),
        }
        assert len(context._configure_hooks) == len(handler_sources) + 1
        await run_all_three()
        assert chainslo.flush(60)
        chainslo.uninstrument()
        assert changes(before) == set()
        assert (context._configure_hooks, classifiers) == (handler_sources, [])
        await run_all_three()

    chains = [span["chainslo.chain"].rpartition(":")[2] for span in wire.received("attempt")]
    assert chains == ["graph", "team", "agent"] * 3
    assert len(wire.received("model")) == 9


IMPORTS = """
import sys, chainslo
chainslo.instrument(endpoint=sys.argv[1])
chainslo.uninstrument()
if sys.argv[2] == "on":
    chainslo.instrument(endpoint=sys.argv[1])
from langchain_core.language_models import FakeListChatModel
from langgraph.pregel import Pregel
FakeListChatModel(responses=["done"]).invoke("hello")
print([hasattr(each, "__wrapped__") for each in (Pregel.stream, FakeListChatModel._stream)])
"""


@pytest.mark.parametrize("state", ["on", "off"])
def test_a_framework_that_is_imported_later_is_hooked_only_while_chainslo_is_on(wire, state):
    command = [sys.executable, "-c", IMPORTS, wire.url, state]
    done = subprocess.run(command, capture_output=True, text=True)

    assert (done.stdout.strip(), done.stderr) == (str([state == "on"] * 2), "")


def test_a_release_below_the_floor_is_left_alone_and_the_others_work(wire, monkeypatch, caplog):
    chainslo.uninstrument()
    before, version = everything(), importlib.metadata.version
    monkeypatch.setattr(
        importlib.metadata, "version", lambda name: "1.5.0" if name == "crewai" else version(name)
    )
    for _ in range(2):
        chainslo.instrument(endpoint=wire.url)

    [warning] = caplog.messages
    assert "crewai 1.5.0 is installed, but chainslo needs 1.6 or later" in warning
    assert (Pregel, "stream") in changes(before)
    assert [key for key in changes(before) if "crewai" in repr(key[0])] == []


def test_an_adapter_that_fails_half_way_is_taken_out_whole(wire, monkeypatch, caplog):
    chainslo.uninstrument()
    before = everything()
    monkeypatch.setattr(_guard, "strict", False)
    monkeypatch.setattr(supported.ADK, "_changes", [*supported.ADK._changes, lambda undo: 1 / 0])
    chainslo.instrument(endpoint=wire.url)

    [warning] = caplog.messages
    assert "adk runs are not recorded" in warning
    assert [key for key in changes(before) if "adk" in repr(key[0])] == []


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_hooked_method_can_be_copied_and_pickled(wire, clone):
    llm = crewai.model("done")
    with chainslo.chain("copies"):
        assert clone(llm.call)("hello") == clone(crewai.Scripted.call)(llm, "hello") == "done"

    assert len(wire.spans("model")) == 2
