import json
import re

import pytest
from langgraph.graph import MessagesState
from langgraph.types import interrupt

from approvals.core.policies import active_policy
from approvals.core.runs import control
from approvals.insights.second_opinion.records import question_on
from approvals.models import Action, Decision, Review, Run, SavedReason
from tests.agents.kit import HELLO, Bank, agent_calling, in_a_row, returning
from tests.support.desk import user
from tests.support.pages import open_page
from tests.support.project.workbench_graphs import one_step
from tests.support.work import TWO_FROM_FINANCE, call, label, refund


def result_of(desk, review):
    return desk.state(desk.work(review.run))["result"]


def test_the_call_comes_first_and_then_the_four_criteria(waiting):
    page = open_page(waiting(refund(240)))

    assert page.text_of(".request .arguments") == "Customer id C-1 Order id O-1 Amount $240.00"
    assert json.loads(page.text_of("#exact .code")) == refund(240)["args"]
    assert page.text_of(".criteria") == (
        "Cost Costs $240.00 Undo Cannot be undone (assumed) "
        "Reach Affects a few people (assumed) Doubt Not stated"
    )


def test_a_costly_approval_needs_the_amount_confirmed(desk, waiting):
    review = waiting(refund(240))

    asked = open_page(review).press("Approve")
    assert not Decision.objects.exists()
    asked.press("Yes, approve $240.00")

    assert result_of(desk, review) == "refunded 240"


def test_a_confirmation_does_not_cover_an_amount_typed_after_it(waiting):
    asked = open_page(waiting(refund(240))).press("Approve", {"args.amount": "180"})

    again = asked.press("Yes, approve $180.00", {"args.amount": "810"})

    assert "This action costs $810.00" in again.text
    assert not Decision.objects.exists()


@pytest.mark.parametrize(
    ("typed", "error"),
    [
        ("-5", "Must be more than 0."),
        ("", "This is required."),
        ("12,5", "Write a number, such as 1200.50, with a point before the decimals."),
        ("NaN", "Write a number, such as 1200.50, with a point before the decimals."),
    ],
)
def test_an_invalid_edit_stays_beside_its_field(waiting, typed, error):
    review = waiting(refund())

    page = open_page(review).press("Approve", {"args.amount": typed, "args.order_id": "O-2"})

    assert (page.status, page.error("args.amount")) == (422, error)
    assert (page.field("args.amount"), page.field("args.order_id")) == (typed, "O-2")
    assert Review.objects.open().get().version == 1


def test_an_edit_that_raises_the_tier_is_saved_and_not_approved(waiting):
    review = waiting(label())

    page = open_page(review).press("Approve", {"args.price": "50"})

    assert "It is not approved yet, because it raised the risk." in page.text
    assert Review.objects.open().values_list("tier", "version").get() == ("full", 2)


def test_a_rejection_needs_a_reason_and_may_use_a_saved_one(desk, waiting):
    SavedReason.objects.create(text="Ask for a photo first.")
    review = waiting(refund())

    refused = open_page(review).press("Reject", {"reason": " \r\n"})
    assert refused.error("reason") == "Say why."
    refused.press("Reject", {"saved_reason": "Ask for a photo first.", "reason": "Of the box."})

    assert result_of(desk, review) == "refused: Ask for a photo first. Of the box."


def test_a_reason_typed_for_rejecting_is_not_passed_on_with_an_approval(waiting):
    open_page(waiting(label())).press("Approve", {"reason": "No way."})

    assert Decision.objects.values_list("verdict", "reason").get() == ("approve", "")


def test_whoever_comes_second_is_told_who_was_first_and_keeps_their_text(desk, waiting):
    review = waiting(refund())
    late = open_page(review, user("late"))
    desk.decide(review, by=user("early"))

    page = late.press("Reject", {"reason": "Too much.", "args.amount": "10"})

    assert page.status == 409
    assert "early has already approved this. Your decision was not recorded." in page.text
    assert page.text_of("textarea[readonly]") == "10 Too much."


def test_a_stale_page_does_not_undo_a_colleagues_edit(desk, waiting):
    desk.publish(TWO_FROM_FINANCE)
    one, two = user("one", groups=["finance"]), user("two", groups=["finance"])
    review = waiting(refund(2000))
    stale = open_page(review, two)
    desk.decide(review, by=one, args=refund(1500)["args"])

    page = stale.press("Approve", {"args.order_id": "O-9"})

    assert "one has edited this: it is now version 2, not 1." in page.text
    assert (page.field("args.amount"), page.field("args.order_id")) == ("1500", "O-9")


def test_the_first_of_two_approvers_is_offered_only_an_edit(desk, waiting):
    desk.publish(TWO_FROM_FINANCE)
    one, review = user("one", groups=["finance"]), waiting(refund(2000))
    desk.decide(review, by=one)

    page = open_page(review, one)

    assert "You have approved this version" in page.text
    assert [b["class"][-1] for b in page.html.select("[data-decides]")] == ["with-edits"]


def test_the_second_approver_is_led_to_a_review_that_the_first_had_claimed(desk, waiting):
    desk.publish(TWO_FROM_FINANCE)
    one, two = user("one", groups=["finance"]), user("two", groups=["finance"])
    other, review = waiting(label()), waiting(refund(2000))
    open_page(review, one).press("Claim").press("Add the note", {"note": "Ask the warehouse."})
    desk.decide(review, by=one)

    page = open_page(other, two).press("Approve")

    assert page.url == review.get_absolute_url()
    assert "one left a note: Ask the warehouse." in page.text_of("#work")
    assert "Claimed by you" in page.press("Claim").text_of(".facts")


def test_the_preview_gives_the_new_cost(waiting):
    page = open_page(waiting(refund(240)))

    assert "from $240.00 to $1,200.00" in page.press("Preview", {"args.amount": "$1,200 "}).text
    assert "The cost goes" not in page.press("Preview", {"args.order_id": "O-2"}).text


def test_a_review_says_when_its_run_has_failed(waiting):
    review = waiting(refund())
    Run.objects.update(status="failed")

    assert "a decision takes effect only when it is retried" in open_page(review).text


def test_someone_outside_the_group_gets_no_buttons(desk, waiting):
    desk.publish(TWO_FROM_FINANCE)

    page = open_page(waiting(refund(2000)))

    assert "Only members of finance can decide this." in page.text
    assert "Rules that fired: large" in page.text
    assert page.html.find(id="decision") is None


def test_the_next_review_under_the_same_filters_opens_after_a_decision(waiting):
    first, _, third = waiting(label("a")), waiting(refund()), waiting(label("c"))

    page = open_page(f"{first.get_absolute_url()}?tier=quick").press("Approve")

    assert page.url == f"{third.get_absolute_url()}?tier=quick"
    assert page.press("Approve").url == "/?tier=quick"


def test_a_second_refund_on_an_order_is_flagged_and_the_first_is_a_precedent(desk, waiting):
    desk.decide(waiting(refund(240)), args=refund(200)["args"])
    desk.decide(waiting(refund(50, order_id="O-2")), "reject", reason="Not ours.")

    page = open_page(waiting(refund(40)))

    assert "This may be a duplicate. Refund · $200.00" in page.text
    assert "Of the last 2 reviews of this tool: 1 rejected, 1 approved with edits." in page.text
    assert "duplicate" not in open_page(waiting(refund(50, order_id="O-2"))).text


def test_an_agents_account_sees_its_own_review_and_nobody_elses_actions(waiting):
    other = waiting(refund(77), by=user("other", "agent"))
    own = waiting(refund(240))

    page = open_page(own, user("app", "agent"))

    assert "$77" not in page.text
    assert "An agent's account cannot decide reviews." in page.text
    assert open_page(other, user("app", "agent")).status == 404


def test_a_secret_is_masked_everywhere_and_survives_an_edit(desk, waiting):
    review = waiting(call("log_in", account="old", password="hunter2!"))
    pages = [open_page(review), open_page("/")]

    pages.append(pages[0].press("Approve", {"args.account": "new"}))
    assert (
        review.run.reveal(result_of(desk, review)) == "new logged in with hunter2!, of 8 characters"
    )

    compare = f"{review.run.get_absolute_url()}compare/?to=1&full=1"
    pages += map(open_page, [review, review.run, compare, "/history/", "/runs/"])
    assert not [page.url for page in pages if b"hunter2" in page.response.content]
    assert "Nothing matches" in open_page("/history/?q=hunter2").text


def test_agent_text_stays_text_and_hidden_characters_show(desk, waiting):
    text = '<img src="https://example.com/x"></textarea>pay\u202egnp.exe\u200b\x00'
    chat = [{"role": "user", "content": text}]
    review = waiting(label(text) | {"messages": chat}, on_behalf_of="<b>x</b>")

    for page in map(open_page, [review, review.run, "/", "/runs/"]):
        assert not page.html.select("main img, main b")
        assert "payU+202Egnp.exeU+200B" in page.text
    open_page(review).press("Approve")

    assert result_of(desk, review) == f"labelled {text}"
    assert not Action.objects.get().was_edited


def test_a_huge_state_and_a_long_conversation_open_folded(waiting):
    chat = [{"role": "user", "content": f"Message {n}. " + "word " * 100} for n in range(500)]
    review = waiting(label() | {"bulk": "x " * 2_500_000, "messages": chat})

    for page in map(open_page, [review, review.run]):
        assert len(page.response.content) < 200_000
        assert "Show 460 earlier messages" in page.text
    assert "Message 0." in open_page(f"{review.get_absolute_url()}?full=1").text_of(".transcript")


def test_a_long_argument_is_all_on_the_page(waiting):
    page = open_page(waiting(label("word " * 20_000 + "the end")))

    assert page.text_of("#asked > .arguments").count("word") == 20_000
    assert "the end" in page.text_of("#asked > .arguments")


@pytest.mark.parametrize(
    ("asked", "button", "typed", "answer"),
    [
        ({"choices": ["north", 7, None]}, "7", {}, 7),
        ({"choices": [True, False]}, "No", {}, False),
        ({}, "Send the answer", {"answer": "The one\r\nby the river"}, "The one\nby the river"),
        ({"schema": {"type": "integer"}}, "Send the answer", {"answer": " 12 "}, 12),
    ],
)
def test_a_question_is_answered_with_buttons_text_or_a_form(
    desk, waiting, asked, button, typed, answer
):
    review = waiting({"args": asked}, "asker")

    open_page(review).press(button, typed)

    assert result_of(desk, review) == answer


def test_a_labelled_option_shows_its_label_and_sends_its_value(desk):
    options = [{"label": "By air", "value": "A1"}, {"label": "By sea", "value": 2}]
    asking = {"question": "How?", "options": options}
    run = desk.start(one_step(lambda _: {"result": interrupt(asking)}))

    page = open_page(desk.review(run))
    page.press("By sea")

    assert "label" not in page.text_of(".request")
    assert desk.state(desk.work(run))["result"] == 2
    assert open_page(run).text_of(".timeline .quote") == "By sea"
    assert "By sea" in open_page("/history/").text_of(".row")


def test_an_empty_answer_is_refused_beside_the_missing_field(waiting):
    schema = {"type": "object", "properties": {"bay": {"type": "integer"}}, "required": ["bay"]}

    page = open_page(waiting({"args": {"schema": schema}}, "asker")).press("Send the answer")

    assert (page.status, page.error("answer.bay")) == (422, "This is required.")


def test_an_answer_can_stand_in_for_a_tool(desk, waiting):
    review = waiting(refund())

    open_page(review).press("Send this", {"answer": "Refunded by hand."})

    assert result_of(desk, review) == "Refunded by hand."


@pytest.mark.parametrize(
    ("button", "status"), [("It happened", "succeeded"), ("It did not", "approved")]
)
def test_an_unknown_outcome_is_settled_with_one_button(desk, waiting, button, status):
    run = desk.decide(waiting(call("log_in", account="a", password=None)))  # the tool raises
    control.retry_run(run.pk, user("reviewer"))

    open_page(Review.objects.open().get()).press(button)

    assert Action.objects.get().status == status
    assert open_page(run).text_of(".timeline .quote").startswith(button)


def test_a_sub_agents_brief_is_not_shown_as_the_customers_words(desk):
    inner = agent_calling([Bank().pay], [("pay", {"amount": 240})])

    def delegate(state):
        inner.invoke({"messages": [("user", "The customer wants $240")]})

    review = desk.review(desk.start(in_a_row(delegate, state=MessagesState), HELLO))

    assert [said.text.split() for said in open_page(review).html.select(".said")] == [
        ["User", "Hello"],
        ["The", "main", "agent", "The", "customer", "wants", "$240"],
    ]
    asked = question_on(review.action, active_policy(), review.subgraph_state).user
    assert re.findall('"from": ?"(person|main agent)"', asked) == ["person", "main agent"]


def test_a_second_try_says_why_the_first_was_turned_down(desk):
    pay = Bank().pay
    run = desk.start(agent_calling([pay], *([("pay", {"amount": n})] for n in (240, 200))), HELLO)
    assert "was turned down" not in open_page(desk.review(run)).text

    desk.decide(desk.review(run), "reject", reason="Too much")

    assert "like this in this run was turned down: Too much" in open_page(desk.review(run)).text


def test_history_shows_a_breakpoints_state_as_it_was_edited(desk):
    run = desk.start(returning(lambda: 1, interrupt_before=["only"]), {"note": "technical"})
    review = desk.review(run)
    assert "technical" in open_page(review).text_of(".request .arguments")

    desk.decide(review, state={"note": "billing"})

    assert "Note: billing" in open_page("/history/?q=billing").text


def test_the_queue_states_its_order_and_where_else_to_search(waiting):
    waiting(refund(240))
    assert "the most urgent first" in open_page("/").text
    assert "the likeliest to be rejected first" in open_page("/?order=risk").text
    assert "Refund" in open_page("/history/?q=O-1").follow(".empty a[href^='/audit']").text
