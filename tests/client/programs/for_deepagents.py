"""It adds middleware after ours, and a sub-agent that gets every tool and no middleware."""

import checks
from checks import ASKED, REFUND, client, equal, ran, reviewer
from deepagents import create_deep_agent
from for_langchain import Model
from hitl_client.langchain import ReviewMiddleware

TASK = ("task", {"description": "Refund it.", "subagent_type": "general-purpose"})


class Delegating(Model):
    def _generate(self, messages, *_, **__):
        is_first = any(message.content == ASKED for message in messages)
        return Model(turns=[[TASK if is_first else REFUND]])._generate(messages)


def decide():
    return [reviewer.decide(), reviewer.decide(edit={"amount": 50})]


middleware = [ReviewMiddleware(client)]
agent = create_deep_agent(Delegating(turns=[]), [checks.refund], middleware=middleware)
with reviewer.meanwhile(decide) as reviews:
    agent.invoke({"messages": ASKED})

equal([review["tool"] for review in reviews.result()], ["task", "refund"])
equal(ran, [["A1", 50, "USD"]])
