"""A workflow of two executors, each of which is a step."""

import asyncio
from typing import Never

from agent_framework import WorkflowBuilder, WorkflowContext, executor

import chainslo

chainslo.instrument(service="examples")


@executor(id="read")
async def read(ticket: str, context: WorkflowContext[str]) -> None:
    await context.send_message(ticket.strip())


@executor(id="reply")
async def reply(ticket: str, context: WorkflowContext[Never, str]) -> None:
    await context.yield_output(f"We are looking into: {ticket}")


workflow = WorkflowBuilder(name="support-triage", start_executor=read).add_edge(read, reply).build()
print(asyncio.run(workflow.run("My parcel is late.")).get_outputs())
