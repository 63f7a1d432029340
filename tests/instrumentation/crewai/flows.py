"""Flows that more than one test, or more than one process, runs."""

from crewai.flow import Flow, HumanFeedbackPending, human_feedback, listen, router, start

from tests.instrumentation.crewai.scripts import model

hazards = {}
"""What a method does first, by its name. A test puts a function here."""


class Reviewer:
    def request_feedback(self, context, flow):
        raise HumanFeedbackPending(context=context)


class Publishing(Flow):
    @start()
    def draft(self):
        return model().call("Draft")

    @listen(draft)
    async def edit(self):
        hazards.pop("edit", str)()
        return model().call("Edit")


class Approval(Flow):
    @start()
    def draft(self):
        return model().call("Draft")

    @listen(draft)
    @human_feedback(message="Publish?", provider=Reviewer())
    def review(self):
        hazards.pop("review", str)()
        return "the draft"

    @listen(review)
    def publish(self, answer):
        hazards.pop("publish", str)()
        model().call("Publish")
        return answer.feedback


class Routed(Flow):
    @start("again")
    def fetch(self):
        pass

    @router(fetch)
    def decide(self):
        return self.state["label"]

    @listen("send")
    def notify(self):
        pass
