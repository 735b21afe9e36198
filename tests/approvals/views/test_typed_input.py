"""What forms refuse, and what they keep."""

import pytest
from django.contrib.sessions.models import Session
from pydantic import BaseModel, SecretStr

from agents.loading.manifest import EXAMPLES
from agents.runtime.registry import load_agent
from approvals.core.errors import Invalid
from approvals.models import Action, Decision, Review, Run
from approvals.views.reviews import page as review_page
from hitl_site.sdk import ask, guarded
from tests.support.pages import open_page
from tests.support.project.workbench_graphs import one_step
from tests.support.work import call, label, refund

REPLY = """
state_schema: {ticket: str, tone: str, reply: str}
nodes:
  - {name: draft, run: 'return {"reply": state["ticket"] + state.get("tone", "")}'}
"""


class Options(BaseModel):
    dry_run: bool = True
    limit: int = 10


@pytest.mark.parametrize("text", ["", " \r\n"])
@pytest.mark.parametrize(
    ("input", "agent", "button", "field"),
    [({}, "writer", "Accept", "args.text"), (refund(), "caller", "Approve", "args.order_id")],
)
def test_required_text_cannot_be_emptied(waiting, input, agent, button, field, text):
    page = open_page(waiting(input, agent)).press(button, {field: text})

    assert (page.status, page.error(field)) == (422, "This is required.")
    assert not Decision.objects.exists()


def test_text_in_the_state_can_be_emptied(desk, waiting):
    review = waiting(label() | {"bulk": "old"})

    open_page(review).press("Approve", {"state.bulk": ""})

    assert Review.objects.get().state_edit == {"bulk": ""}


@pytest.mark.parametrize(("agent", "field"), [("interview", "product"), ("triage", "ticket")])
def test_a_workflow_does_not_start_with_a_field_emptied(desk, settings, agent, field):
    settings.HITL_AGENTS = EXAMPLES
    load_agent(agent)
    form = open_page(f"/agents/{agent}/start/")

    page = form.press("Start the run", {f"input.{field}": " "})

    assert (page.error(f"input.{field}"), Run.objects.count()) == ("This is required.", 0)
    assert form.press("Start the run").text_of("#run-status") == "Queued"


def test_a_workflow_needs_only_what_its_first_node_reads(desk, settings, tmp_path):
    (tmp_path / "reply.yaml").write_text(REPLY)
    desk.manifest.write_text('{"graphs": {"reply": "./reply.yaml"}}')
    settings.HITL_AGENTS = desk.manifest
    load_agent("reply")

    page = open_page("/agents/reply/start/").press("Start the run", {"input.tone": "!"})

    assert (page.text_of(".error-text"), page.error("input.ticket")) == ("This is required.",) * 2
    assert page.press("Start the run", {"input.ticket": "Hi"}).text_of("#run-status") == "Queued"


def test_a_graph_that_requires_input_does_not_start_from_an_empty_form(desk):
    class Order(BaseModel):
        order_id: str

    desk.add_agent(one_step(lambda _: {}, Order))

    page = open_page("/agents/agent/start/").press("Start the run")

    assert page.error("input.order_id") == "This is required."


@pytest.mark.parametrize("place", ["args.amount", "args"])
def test_what_the_edit_service_refuses_shows_in_the_form(waiting, monkeypatch, place):
    def refuse(*_):
        raise Invalid({place: "Use whole cents."})

    monkeypatch.setattr(review_page, "decide", refuse)

    page = open_page(waiting(refund())).press("Approve", {"args.amount": "180.5"})

    assert (page.error(place), page.field("args.amount")) == ("Use whole cents.", "180.5")


def test_an_item_and_an_object_of_defaults_can_be_added(desk):
    @guarded()
    def purge(jobs: list[Options], backup: Options | None = None):
        return "done"

    page = open_page(desk.review(desk.start(one_step(lambda _: {"result": purge([])}))))
    assert page.html.select("[name='include:args.jobs.0'], [name='include:args.backup']")[1]

    page = page.press("Add another", {"include:args.jobs.0": "on", "include:args.backup": "on"})
    page.press("Approve", {"include:args.jobs.1": "on"})

    usual = Options().model_dump()
    assert Action.objects.get().args == {"jobs": [usual, usual], "backup": usual}


def test_a_plain_item_can_be_added_with_its_default(desk):
    schema = {"type": "array", "items": {"type": "integer", "default": 3}}
    run = desk.start(one_step(lambda _: {"result": ask("How many?", schema=schema)}))

    open_page(desk.review(run)).press("Send the answer", {"include:answer.0": "on"})

    assert Review.objects.get().answer == [3]


def test_a_confirmation_can_be_reloaded_and_then_leads_to_the_decided_review(waiting):
    asked = open_page(waiting(refund(240))).press("Approve", {"args.amount": "180"})
    assert asked.response.request["REQUEST_METHOD"] == "GET"

    asked.open(asked.url).press("Yes, approve $180.00")
    back = asked.open(asked.url)

    assert (back.status, back.text_of("h1")) == (200, "Refund · $180.00")
    assert not back.html.select("#decision, #work > .warning")
    assert not any("confirming" in row.get_decoded() for row in Session.objects.all())


def test_a_confirmation_from_the_queue_leads_to_the_decided_review_too(waiting):
    review = waiting(label())
    Review.objects.update(needs_confirmation=True)
    asked = open_page("/").press("Approve")

    asked.press("Yes, approve")

    assert asked.response.request["REQUEST_METHOD"] == "GET"
    assert asked.open(asked.url).url == review.get_absolute_url()


def test_a_typed_secret_does_not_wait_in_the_session(desk):
    @guarded(cost="args.amount", secret=["card"])
    def charge(card: str, amount: float):
        return "done"

    run = desk.start(one_step(lambda _: {"result": charge("41111111", 240)}))

    asked = open_page(desk.review(run)).press("Approve", {"args.card": "42424242"})

    assert "4242" not in str([row.get_decoded() for row in Session.objects.all()])
    asked.press("Yes, approve")
    assert Action.objects.get().real_args["card"] == "42424242"


def test_every_control_that_can_take_a_secret_is_marked(waiting):
    def marked(page):
        return [control["name"] for control in page.html.select("#edit [data-secret]")]

    page = open_page(waiting(call("log_in", account="a", password="hunter2!")))

    assert marked(page) == ["args.password"]
    assert marked(page.press("Write it as JSON")) == ["args"]


@pytest.mark.parametrize("kind", [tuple[str, SecretStr], int | SecretStr, dict[str, SecretStr]])
def test_so_is_an_answer_that_has_a_secret_anywhere_in_its_type(desk, kind):
    run = desk.start(one_step(lambda _: {"result": ask("Who?", schema=kind)}))

    assert open_page(desk.review(run)).html.select_one("[name=answer]").has_attr("data-secret")


def test_a_draft_is_ended_only_by_the_reply_that_takes_it(waiting):
    page = open_page(waiting(refund()))

    asked = page.press("Reject", {"draft": "abc"}).press("Approve", {"draft": "abc"})
    assert "hitl_taken" not in page.client.cookies

    asked.press("Yes, approve", {"draft": "abc"})
    assert page.client.cookies["hitl_taken"].value == "abc"
