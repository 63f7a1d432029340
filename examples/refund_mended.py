"""The refund agent of `refund_first.py`, mended so that it survives the drill.

    pip install langgraph langgraph-checkpoint-sqlite
    chainslo drill --resume "python examples/refund_mended.py resume" -- \
        python examples/refund_mended.py

The model is scripted, and nothing is paid.
"""

import os
import sys
import tempfile
from pathlib import Path
from typing import TypedDict

from langchain_core.language_models import FakeListChatModel
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy

import chainslo

chainslo.instrument()

FOLDER = Path(os.environ.get("CHAINSLO_DRILL_DIR") or tempfile.mkdtemp())
model = FakeListChatModel(responses=["Your refund is on its way."])


class Job(TypedDict, total=False):
    order: str
    reply: str


@tool
@chainslo.tool(idempotency_key=lambda order: order)
def refund(order: str) -> str:
    """Pay an order back."""
    # As at a payment provider, a second request with the same key makes no second payment.
    (FOLDER / f"payment-{order}").write_text(order)
    return "paid"


def pay(job: Job) -> None:
    refund.invoke({"order": job["order"]})


def reply(job: Job) -> Job:
    return {"reply": model.invoke(f"Confirm the refund of {job['order']}.").text}


retry = RetryPolicy(max_attempts=3, initial_interval=0.1, jitter=False)
graph = StateGraph(Job).add_node(pay, retry_policy=retry).add_node(reply, retry_policy=retry)
graph.add_edge(START, "pay").add_edge("pay", "reply")

if __name__ == "__main__":
    with SqliteSaver.from_conn_string(str(FOLDER / "checkpoints.db")) as saver:
        agent = graph.compile(saver, name="refund")
        job = None if "resume" in sys.argv else {"order": "A-17"}
        print(agent.invoke(job, {"configurable": {"thread_id": "A-17"}}, durability="sync"))
