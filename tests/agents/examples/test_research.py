import pytest


@pytest.fixture
def research(examples):
    return lambda text: examples.say(text, "research")


def test_the_free_search_and_drafting_run_alone_and_the_draft_waits(examples, research):
    run = research("Summarise paper PACKAGING")

    assert examples.calls(run) == [("free_search", "auto", "succeeded")]
    assert examples.review(run).kind == "output"
    assert "8% more than plastic ones. (simulated article)" in examples.review(run).payload

    assert examples.reply(examples.edit(run, text="My own words.")) == "My own words."


@pytest.mark.parametrize(("verdict", "findings"), [("approve", 3), ("reject", 1)])
def test_a_paid_search_waits(examples, research, verdict, findings):
    run = research("Is same-day delivery worth it?")
    assert (examples.review(run).tool, examples.review(run).tier) == ("paid_search", "quick")

    run = examples.settle(run, verdict, reason="Mind the cost.")

    assert examples.review(run).payload.count("\n- ") == findings


def test_feedback_shapes_the_next_draft(examples, research):
    run = examples.settle(research("packaging"), "reject", reason="Make it shorter.")
    run = examples.settle(run, "reject", reason="What about glass?")

    assert examples.reply(examples.settle(run)).splitlines()[2:] == [
        "- Paper mailers cost 8% more than plastic ones. (simulated article)",
        "- Still to look into: What about glass?",
    ]


def test_the_third_rejected_draft_ends_the_run(examples, research):
    run = research("packaging, for colleague1@example.com")
    for _ in range(3):
        run = examples.settle(run, "reject", reason="No.")

    assert "3 drafts were sent back" in examples.reply(run)
    assert examples.state(run)["mailed_to"] == []


@pytest.mark.parametrize(
    ("audience", "tier", "people"),
    [("Colleague1@example.com.", "quick", 1), ("the team", "full", 8)],
)
def test_mailing_the_edited_draft_waits(examples, research, audience, tier, people):
    run = examples.edit(research(f"Research returns and mail it to {audience}"), text="Edited.")
    review = examples.review(run)
    assert (review.tool, review.tier, review.args["report"]) == ("mail_report", tier, "Edited.")

    mailed_to = examples.state(examples.settle(run))["mailed_to"]

    assert (len(mailed_to), mailed_to[0]) == (people, "colleague1@example.com")


def test_a_rejected_mail_still_leaves_the_report(examples, research):
    run = examples.settle(research("Research returns for the team"))

    reply = examples.reply(examples.settle(run, "reject", reason="Not yet."))

    assert "size guide" in reply
    assert reply.endswith("Not mailed: Not yet.")


@pytest.mark.parametrize("text", ["Look into that thing", ""])
def test_an_unclear_request_gets_a_question(examples, research, text):
    run = research(text)
    assert (examples.review(run).kind, examples.calls(run)) == ("question", [])

    run = examples.settle(run, "answer", answer="Returns", by=run.started_by)

    assert "size guide" in examples.review(run).payload


def test_a_topic_outside_the_library_gets_no_invented_report(examples, research):
    run = examples.settle(research("Research comets"), "answer", answer="Comets, I said")

    assert "I found no sources" in examples.reply(examples.settle(run))
