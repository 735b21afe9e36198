from approvals.models import AuditEvent, Run, Step
from tests.support.desk import user
from tests.support.pages import open_page
from tests.support.work import call, refund


def test_the_timeline_tells_the_story_in_order(desk, waiting):
    run = desk.decide(waiting(refund(240)), args=refund(180)["args"])

    story = open_page(run).text_of(".timeline")

    parts = ["app started", "Asked a person", "Edited by reviewer amount Before: 240 After: 180"]
    parts += ["Approved by reviewer", "Refund · $180.00 Succeeded", "The run completed"]
    assert sorted(parts, key=story.index) == parts


def test_any_two_steps_can_be_compared(desk, waiting):
    run = desk.decide(waiting({}, "noter"))
    address = f"{run.get_absolute_url()}compare/"

    page = open_page(f"{address}?from=2&to=1")

    assert page.text_of(".change") == "notes[2] removed Before: z"
    assert page.text_of(".diff details") == "Unchanged: 1 key limit 3"
    assert open_page(f"{address}?from=0&to=99").status == 404


def test_a_failed_run_shows_its_error_and_can_be_retried(desk, waiting):
    page = open_page(desk.start("caller", {"tool": "nothing", "args": {}}))

    assert "KeyError: 'nothing'" in page.text
    assert page.press("Retry").text_of("#run-status") == "Queued"


def test_cancelling_a_run_closes_its_review(waiting):
    review = waiting(refund())

    assert open_page(review.run).press("Cancel run").text_of("#run-status") == "Cancelled"
    assert "reviewer cancelled the run." in open_page(review).text


def test_a_comment_is_kept_when_the_rating_is_missing(desk, waiting):
    page = open_page(desk.decide(waiting(refund()))).press("Save the rating", {"comment": "Slow"})
    assert (page.status, page.field("comment")) == (422, "Slow")

    page.press("Save the rating", {"rating": "2"})

    assert Run.objects.values_list("rating", "ratings__comment").get() == (2, "Slow")
    assert AuditEvent.objects.get(kind="run.rated").data == {"rating": 2}  # it cannot be erased


def test_a_chat_is_started_from_the_form_and_followed_up(desk, waiting):
    desk.start("chat", {"messages": []})  # a worker has now described the agent
    form = open_page("/agents/chat/start/")
    assert form.press("Start the run").error("input.message") == "Write what the agent should do."

    form.press("Start the run", {"input.message": "Hello"})
    form.press("Start the run", {"input.message": "Hello"})  # a double click
    first = desk.work(Run.objects.get(on_behalf_of="reviewer"))
    page = open_page(first)
    page.press("Send", {"message": "And again"})
    second = desk.work(Run.objects.first())

    said = open_page(second).text_of(".said .text")
    assert said == "Hello That makes 1. And again That makes 3."


def test_a_form_that_is_gone_back_to_starts_one_more_run_however_it_is_clicked(desk, waiting):
    desk.start("chat", {"messages": []})
    form = open_page("/agents/chat/start/")

    for message in ("Hello", "Goodbye", "Goodbye", "Hello"):
        form.press("Start the run", {"input.message": message})

    assert [run.title for run in Run.objects.filter(status="queued")] == ["Goodbye", "Hello"]


def test_a_customers_words_are_not_put_under_the_name_of_whoever_follows_up(desk, waiting):
    page = open_page(desk.start("chat", {"messages": [["user", "Hello"]]}, on_behalf_of="C-1"))
    page.press("Send", {"message": "And again"})

    assert page.text_of(".user .who") == "C-1"
    assert open_page(desk.work(Run.objects.first())).text_of(".user .who") == "C-1 reviewer"


def test_a_follow_up_that_comes_too_late_keeps_its_text(desk, waiting):
    page = open_page(desk.start("chat", {"messages": [["user", "Hello"]]}))
    page.press("Send", {"message": "First"})

    late = page.press("Send", {"message": "Second"})

    assert (late.status, late.field("message")) == (409, "Second")


def test_the_start_form_checks_input_against_the_graphs_schema(desk, waiting):
    waiting({}, "noter")

    page = open_page("/agents/noter/start/").press("Start the run", {"input.limit": "1.5"})

    assert page.error("input.limit") == "Must be a whole number."
    assert page.press("Start the run", {"input.limit": "2"}).text_of("#run-status") == "Queued"
    assert Run.objects.first().input == {"limit": 2}


def test_the_agents_page_lists_nodes_and_tools(waiting):
    waiting(refund())

    page = open_page("/agents/")

    assert page.text_of(".tiles > :first-child :is(h2, dd)") == "caller Loaded work refund"
    assert "noter No worker has loaded it yet" in page.text


def test_an_agents_account_lands_on_its_own_runs(waiting):
    waiting(refund()), waiting(refund(), by=user("other", "agent"))

    page = open_page("/", user("app", "agent"))

    assert (page.url, len(page.html.select(".row"))) == ("/runs/", 1)


def test_the_same_words_from_two_people_keep_their_speakers(desk, waiting):
    first = desk.start("chat", {"messages": [["user", "Yes"]]}, on_behalf_of="C-1")
    open_page(first).press("Send", {"message": "Yes"})
    desk.work(Run.objects.first())

    last = desk.start("chat", {"messages": [["user", "Thanks"]]}, thread=first.thread)

    assert open_page(last).text_of(".user .who") == "C-1 reviewer C-1"


def test_steps_are_numbered_without_gaps_and_open_their_own_change(desk, waiting):
    run = desk.decide(waiting({}, "noter"))
    Step.objects.filter(number=2).update(number=3)
    Step.objects.create(run=run, number=2)  # as when a worker only pauses

    page = open_page(run)

    assert page.text_of(".is-step") == (
        "The agent received its input Step 1 first changed notes, limit Step 2 last changed notes"
    )
    assert page.follow(".is-step a[href$='to=2']").text_of(".change") == "notes[2] added After: z"


def test_a_step_of_a_chat_says_that_it_added_a_message(desk, waiting):
    page = open_page(desk.start("chat", {"messages": [["user", "Hello"]]}))

    assert page.text_of(".is-step").endswith("Step 1 work added 1 message")


def test_everyones_rating_shows_with_its_own_comment_and_no_secret(desk, waiting):
    run = desk.decide(waiting(call("log_in", account="a", password="hunter2!")))
    anna, ben = user("anna"), user("ben")
    open_page(run, anna).press("Save the rating", {"rating": "1", "comment": "It said hunter2!"})
    assert open_page(run, ben).field("comment") == ""

    open_page(run, ben).press("Save the rating", {"rating": "3", "comment": "<b>Fine</b>"})
    open_page(run, ben).press("Save the rating", {"rating": "5"})

    page = open_page(run, anna)
    assert page.text_of("#ratings li") == (
        "Rated 1 of 5 by anna It said •••••••• Rated 5 of 5 by ben <b>Fine</b>"
    )
    assert b"hunter2" not in page.response.content
