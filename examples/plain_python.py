"""A refund that waits for approval, with no framework. Two calls make one run."""

import uuid

import chainslo

chainslo.instrument(service="examples")


@chainslo.tool(side_effect=True, idempotency_key=lambda order, dollars: order)
def pay_back(order: str, dollars: int) -> str:
    return f"refunded ${dollars} for {order}"


def refund(order: str, *, approved: bool) -> str:
    with chainslo.chain("refund", run_id=order, labels={"tenant": "acme"}) as run:
        if not approved:
            with chainslo.step("assess"):
                # Call your model here, and pass on the counts from its answer.
                chainslo.record_model_call("gpt-4o-mini", input_tokens=420, output_tokens=35)
                run.pause("approval")
            return "waiting for approval"
        with chainslo.step("pay"):
            return pay_back(order, 40)


order = f"order-{uuid.uuid4().hex[:8]}"
print(refund(order, approved=False))
print(refund(order, approved=True))
