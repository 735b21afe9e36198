import pytest
from langgraph.types import interrupt

from approvals.core.actions import external_actions
from approvals.core.reviews import teamwork
from approvals.core.runs import control
from approvals.core.secrets import conceal
from approvals.models import Review
from tests.support.desk import user
from tests.support.pages import open_page
from tests.support.project.workbench_graphs import one_step
from tests.support.work import call, label, refund


def found(address, words):
    page = open_page(f"{address}?q={words}")
    return [row["id"][4:40] for row in page.html.select("[data-row]")]


def ids(*items):
    return [str(item.pk) for item in items]


@pytest.fixture
def closed(desk, waiting):
    paid = waiting(refund(1450), on_behalf_of="Zoë")
    desk.decide(paid, by=user("anna"), args=refund(1450, order_id="O-77")["args"])
    answered = waiting({"args": {}}, "asker")
    desk.decide(answered, "answer", by=user("boris"), answer="The one in Zürich")
    failed = waiting(call("log_in", account="a", password=None))
    desk.decide(failed, by=user("cleo"))
    return paid, answered, failed


def test_every_word_of_a_history_row_finds_it(closed):
    for row in open_page("/history/").html.select("[data-row]"):
        words = row.select_one(".what").get_text().split()

        assert [w for w in words if row["id"][4:] not in found("/history/", f"{w} e")] == []


def test_history_is_narrowed_to_the_row_that_shows_the_words(closed):
    paid, answered, failed = closed
    expected = {
        paid: ["1450", "1,450", "$1450.00", "ANNA", "zoë", "edits", "o-77", paid.run.short_id],
        answered: ["zürich", "boris", "asker", "question", "answered by boris"],
        failed: ["failed", "TypeError", "cleo caller"],
    }
    for review, searches in expected.items():
        assert {q: found("/history/", q) for q in searches} == dict.fromkeys(searches, ids(review))


def test_an_answer_finds_a_review_whose_keywords_lack_it(desk, waiting):
    options = [{"label": "By air", "value": "A1"}, {"label": "By sea", "value": 2}]
    run = desk.start(one_step(lambda _: {"result": interrupt({"options": options})}))
    pressed = desk.review(run)
    desk.decide(pressed, "answer", answer=2)
    typed = desk.review(desk.start(one_step(lambda _: {"result": interrupt("Where?")})))
    desk.decide(typed, "answer", answer="In Zürich")
    Review.objects.update(keywords="")  # an earlier release stored none for an answer

    results = [found("/history/", words) for words in ("sea", "air", "zürich")]

    assert results == [ids(pressed), [], ids(typed)]


def test_the_queue_is_searched_by_note_claim_reason_and_state(waiting):
    noted, costly, paused = waiting(label()), waiting(refund()), waiting({}, "noter")
    teamwork.add_note(noted.pk, user("anna"), "Phone first")
    teamwork.claim(costly.pk, user("boris"))

    results = [found("/", words) for words in ("phone", "boris", "cannot+undone", "limit")]

    assert results == [ids(noted), ids(costly), ids(costly), ids(paused)]


def test_a_run_is_found_by_its_id_agent_starter_and_status(desk, waiting):
    parked = waiting(label(), by=user("billing-app", "agent")).run
    ended = desk.start("chat", {"messages": [["user", "Hello"]]})
    far = external_actions.submit(
        user("app", "agent"), external_actions.Submission("far", "tool", {})
    ).run

    for words in (str(parked), parked.short_id, parked.pk, "billing", "waiting", "caller"):
        assert found("/runs/", words) == ids(parked)
    assert found("/runs/", "hello+completed") == ids(ended)
    assert found("/runs/", far.short_id) == ids(far)


def test_a_run_is_found_by_its_rating(desk, waiting):
    good, best = (desk.start("chat", {"messages": [["user", "Hello"]]}) for _ in range(2))
    control.rate_run(good.pk, user("anna"), 4, "")
    control.rate_run(best.pk, user("anna"), 5, "")

    results = [found("/runs/", words) for words in ("hello+Rated+4+of+5", "rated+5", "rated")]

    assert results == [ids(good), ids(best), ids(best, good)]


@pytest.fixture
def told_a_secret(desk, waiting):
    """The card number is everywhere before it is known to be secret."""
    review = waiting({"args": {}, "messages": [["user", "My card is 42424242"]]}, "asker")
    desk.decide(review, "answer", answer="Charge 42424242 twice", reason="It is 42424242")
    conceal(review.run, {"card": "42424242"}, ["card"])
    return review


def test_no_search_tells_a_right_guess_from_a_wrong_one(told_a_secret):
    for address in ("/history/", "/runs/"):
        pages = [open_page(f"{address}?q={q}") for q in ("42424", "42424242", "97979")]

        assert len({page.text_of("#live") for page in pages}) == 1
        assert "Nothing matches" in pages[0].text


def test_the_rest_of_a_row_with_a_secret_still_finds_it(told_a_secret):
    assert found("/history/", "charge+twice") == ids(told_a_secret)
    assert found("/runs/", "card") == ids(told_a_secret.run)
    assert found("/runs/", "asker") == ids(told_a_secret.run)
