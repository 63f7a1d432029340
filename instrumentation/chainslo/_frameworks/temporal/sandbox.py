"""Keeps chainslo out of workflow code, which must be deterministic and is replayed."""

from collections.abc import Iterator
from contextlib import contextmanager

from chainslo._export import process
from chainslo._frameworks.supported import TEMPORAL
from chainslo._tracker import FunctionCall


@TEMPORAL.while_installed
@contextmanager
def _off_in_workflows() -> Iterator[None]:
    lost = "an agent that runs in workflow code counts again at each replay"
    in_workflow = TEMPORAL.find("temporalio.workflow:in_workflow", lost=lost)
    in_sandbox = TEMPORAL.find("temporalio.workflow:unsafe.in_sandbox", lost=lost)
    if in_workflow and in_sandbox:
        process.is_replayable = lambda: bool(in_sandbox() or in_workflow())
    yield
    process.is_replayable = None


@TEMPORAL.before(
    "temporalio.worker.workflow_sandbox._importer:Importer.__init__",
    lost="a workflow's module cannot import chainslo",
)
def _pass_through(call: FunctionCall) -> None:
    restrictions = call.argument(0, "restrictions").with_passthrough_modules("chainslo")
    call.set_argument(0, "restrictions", restrictions)
