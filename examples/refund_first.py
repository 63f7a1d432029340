"""A refund agent as first written. It works, until something goes wrong.

    pip install langgraph langgraph-checkpoint-sqlite
    chainslo drill --resume "python examples/refund_first.py resume" -- \
        python examples/refund_first.py

`refund_mended.py` is the same agent after the drill. The model is scripted, and nothing is paid.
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

import chainslo

chainslo.instrument(side_effect_tools=["refund"])

FOLDER = Path(os.environ.get("CHAINSLO_DRILL_DIR") or tempfile.mkdtemp())
model = FakeListChatModel(responses=["Your refund is on its way."])


class Job(TypedDict, total=False):
    order: str
    reply: str


@tool
def refund(order: str) -> str:
    """Pay an order back."""
    (FOLDER / f"payment-{os.urandom(4).hex()}").write_text(order)
    return "paid"


def pay(job: Job) -> None:
    while True:
        try:
            refund.invoke({"order": job["order"]})
            return
        except ConnectionError:
            continue


def reply(job: Job) -> Job:
    return {"reply": model.invoke(f"Confirm the refund of {job['order']}.").text}


graph = StateGraph(Job).add_node(pay).add_node(reply)
graph.add_edge(START, "pay").add_edge("pay", "reply")

if __name__ == "__main__":
    with SqliteSaver.from_conn_string(str(FOLDER / "checkpoints.db")) as saver:
        agent = graph.compile(saver, name="refund")
        job = None if "resume" in sys.argv else {"order": "A-17"}
        print(agent.invoke(job, {"configurable": {"thread_id": "A-17"}}, durability="sync"))
