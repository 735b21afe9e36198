import json
from pathlib import Path

from langgraph_sdk import get_sync_client

HERE = Path(__file__).parent
PROJECT = HERE / "project"
APPROVE = {"decisions": [{"type": "approve", "confirm": True}]}
POLICY = """
agents:
  booking: {requester_answers: true}
  support: {requester_answers: true}
rules:
  - name: large
    when: tool == "refund" && args.amount >= 5000
    then: full
    approvals: 2
"""


def client_of(site, user="app", url=None, **headers):
    return get_sync_client(url=url or f"{site.url}/langgraph", api_key=site.tokens[user], **headers)


def saying(text):
    return {"messages": [{"role": "user", "content": text}]}


def calling(tool, *calls):
    return saying("call " + "; ".join(f"{tool} {json.dumps(args)}" for args in calls))


def text_in(parts):
    chunks = (part.data[0] for part in parts if part.event.partition("|")[0] == "messages")
    return "".join(chunk["content"] for chunk in chunks if chunk["type"] == "AIMessageChunk")


def interrupts_in(parts):
    return [part.data for part in parts if part.event == "values"][-1].get("__interrupt__", [])


def said(values):
    return [message["content"] for message in values["messages"]]


class Chat:
    """One thread."""

    def __init__(self, client, agent, **thread):
        self.client, self.agent = client, agent
        self.id = client.threads.create(**thread)["thread_id"]

    def stream(self, input=None, **how):
        how = {"stream_mode": ["values", "messages-tuple"]} | how
        return self.client.runs.stream(self.id, self.agent, input=input, **how)

    def wait(self, input=None, **how):
        return self.client.runs.wait(self.id, self.agent, input=input, **how)

    def resume(self, value, **how):
        return self.wait(command={"resume": value}, **how)

    @property
    def run(self):
        return self.client.runs.list(self.id)[0]["run_id"]

    @property
    def state(self):
        return self.client.threads.get_state(self.id)

    @property
    def status(self):
        return self.client.threads.get(self.id)["status"]


class Ledger:
    """The file in which a graph notes each effect."""

    def __init__(self, folder):
        self.path = folder / "ledger"
        self.path.touch()

    def args(self, **more):
        return {"ledger": str(self.path), **more}

    def lines(self):
        return [json.loads(line) for line in self.path.read_text().splitlines()]
