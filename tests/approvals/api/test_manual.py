"""The requests in docs/api.md do what it says."""

import json
import re
import shlex

from agents.loading.manifest import EXAMPLES
from approvals.models import Run
from tests.support.api import Api
from tests.support.desk import user
from tests.support.manual import examples


def test_its_requests_start_a_run_and_approve_an_edited_refund(desk, settings):
    settings.HITL_EXAMPLES = True
    settings.HITL_STARTING_POLICY = EXAMPLES.with_name("policy.yaml")
    script = "".join(examples("api.md", "sh")).replace("\\\n", "")
    start, find, decide, read = map(
        shlex.split, re.findall(r"^curl (?:[^'\n]|'[^']*')*", script, re.M)
    )
    accounts = {"$SHOP": Api(user("shop", "agent")), "$LEAD": Api(user("lead"))}

    def send(command, **ids):
        _, address, _, header, *body = command
        path = re.sub(r"\$(\w+)", lambda name: ids[name[1]], address.removeprefix("$API"))
        api = accounts[header.removeprefix("Authorization: Bearer ")]
        reply = api.post(path, json.loads(body[1])) if body else api.get(path)
        assert reply.status_code in (200, 201), reply.text
        return reply.json()

    run = send(start)["id"]
    desk.work(Run.objects.get(pk=run))
    (review,) = send(find, RUN=run)["items"]
    send(decide, REVIEW=review["id"])
    desk.work(Run.objects.get(pk=run))

    assert "refunded $180.00" in send(read, RUN=run)["state"]["messages"][-1]["content"]
