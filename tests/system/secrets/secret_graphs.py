"""A graph that passes a secret on in every way it can, and notes what it really received."""

import json
import logging
import os
from pathlib import Path
from typing import Any, TypedDict

from langgraph.config import get_config, get_store
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, SecretStr

from hitl_site.sdk import ask, guarded

IN_A_PAYLOAD = "PLANTEDPAYLOAD"  # not in the asking lines, which a page shows
logger = logging.getLogger("shop")


def received(**values):
    with Path(os.environ["RECEIVED"]).open("a") as file:
        file.write(json.dumps(values) + "\n")


class State(TypedDict, total=False):
    messages: list
    pin: str
    memo: str
    code: int
    result: Any


class Login(BaseModel):
    passphrase: SecretStr


@guarded(secret=["pin", "code", "account"], cost=600)
def pay(pin: str, code: int, account: dict, memo: str) -> str:
    received(pin=pin, code=code, account=account, memo=memo)
    logger.warning("Paying with %r", pin)
    return f"Paid {' '.join(account['iban'])} with {json.dumps(pin)} and 5555 5555 5555 4444"


@guarded(secret=["voucher"], reversibility="reversible", impact="internal")
def redeem(voucher: str) -> str:
    raise ValueError(f"{voucher} has expired")


def charge(state):
    get_store().put(("memos",), "last", {"memo": state["memo"]})
    account = {"iban": "IBANPLANTEDNESTED"}
    return {"result": pay(state["pin"], state["code"], account, state["memo"])}


def confirm(state):
    login = ask("Sign in to confirm", schema=Login)
    reply = interrupt({"pin": IN_A_PAYLOAD, "about": state["result"]})
    token = get_config()["configurable"]["api_key"]
    said = state["messages"][0]["content"]
    received(passphrase=login.passphrase.get_secret_value(), reply=reply, token=token, said=said)
    return {"memo": f"{state['memo']} {reply} {token}"}


shop = StateGraph(State).add_sequence([charge, confirm]).add_edge(START, "charge").compile()
failing = StateGraph(State).add_node("use", lambda state: redeem(state["memo"]))
failing = failing.add_edge(START, "use").compile()
