"""A workflow that waits for approval. Start `temporal server start-dev` first."""

import asyncio
import os
import uuid
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

import chainslo

chainslo.instrument(service="examples")


@activity.defn
async def pay_back(order: str) -> str:
    return f"refunded {order}"


@workflow.defn
class Refund:
    approved = False

    @workflow.signal
    def approve(self) -> None:
        self.approved = True

    @workflow.run
    async def run(self, order: str) -> str:
        await workflow.wait_condition(lambda: self.approved)
        minute = timedelta(minutes=1)
        return await workflow.execute_activity(pay_back, order, start_to_close_timeout=minute)


async def main() -> None:
    client = await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233"))
    order = f"order-{uuid.uuid4().hex[:8]}"
    async with Worker(client, task_queue="refunds", workflows=[Refund], activities=[pay_back]):
        refund = await client.start_workflow(Refund.run, order, id=order, task_queue="refunds")
        await refund.signal(Refund.approve)
        print(await refund.result())


if __name__ == "__main__":
    asyncio.run(main())
