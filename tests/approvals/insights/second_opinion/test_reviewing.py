"""What a reviewer sees of a second opinion, and when they see none."""

from types import SimpleNamespace

import pytest

from approvals.core.actions import external_actions, spot_checks
from approvals.core.policies import active_policy
from approvals.models import Review
from tests.support.api import Api
from tests.support.desk import user
from tests.support.model_server import saying
from tests.support.opinions import EXEMPTION, let_a_worker_ask, policy, read, submit
from tests.support.pages import open_page

WHY = "The <b>order</b> is lost."
TALK = {"messages": [{"role": "user", "content": f"Message {n}"} for n in range(1, 51)]}


@pytest.mark.parametrize("where", ["row", "page"])
def test_one_click_rejects_with_the_concern(desk, model, where):
    desk.publish(policy())
    model.reply = saying(0.93, f"{WHY} [2] [50, 49]")
    action = read("label", context=TALK)
    page = open_page("/" if where == "row" else action.reviews.get())
    assert ("93% likely to be wrong" in page.text, WHY in page.text) == (True, True)
    for link, text in zip(page.html.select(".opinion a"), ("2", "49", "50"), strict=True):
        address, _, anchor = link["href"].partition("#")
        assert page.open(address or page.url).text_of(f"#{anchor} .text") == f"Message {text}"

    page.press("Reject with this reason")

    action.refresh_from_db()
    assert (action.status, action.reason) == ("rejected", WHY)


def test_an_open_page_gets_it_without_a_reload(desk, model):
    desk.publish(policy())
    page = open_page(submit().reviews.get())
    assert "A model is reading this" in page.text
    let_a_worker_ask()
    assert "never delivered" in page.poll().text_of("#opinion[hx-swap-oob]")


def test_a_low_one_is_no_reason_to_reject_and_the_agents_account_sees_none(desk, model):
    desk.publish(policy())
    model.reply, app = saying(0.02, "It checks out."), user("app", "agent")
    review = read("label").reviews.get()
    assert "with this reason" not in open_page(review).text + open_page("/").text
    assert "checks out" not in open_page(review, app).text + open_page(review.run, app).text
    assert Api(app).get(f"/reviews/{review.pk}").json()["second_opinion"] is None


def test_a_blind_review_shows_it_nowhere_until_it_is_decided(desk, model):
    desk.publish(policy(blind_rate=1))
    model.reply, api = saying(0.93), Api(user("reviewer"))
    review = read("label").reviews.get()

    def places_that_show_it():
        pages = ("/", "/?order=opinion", "/?q=delivered", "/audit/", review, review.run)
        texts = [*(open_page(page).text for page in pages), api.get("/reviews").text]
        return sum(any(w in text for w in ("never delivered", "93%", "0.93")) for text in texts)

    assert places_that_show_it() == 0
    assert "Hidden until this is decided" in open_page(review).text
    desk.decide(review)
    assert places_that_show_it() == 2


def test_the_rules_that_read_it_do_not_give_a_hidden_one_away(desk, model):
    desk.publish(policy(EXEMPTION, blind_rate=1))
    shown = set()
    for p_wrong in (0.01, 0.5):
        model.reply = saying(p_wrong)
        shown.add(open_page(read(amount=400).reviews.get()).text_of("#risk"))
    assert len(shown) == 1


def test_a_spot_check_is_blind(desk, model):
    desk.publish(policy(EXEMPTION, more="spot_check_rate: 1"))
    model.reply = saying(0.01, "It checks out.")
    action = read()
    assert "checks out" not in open_page(action.run).text
    external_actions.report(action.pk, user("app"), succeeded=True, result="paid")
    check = Review.objects.open_spot_checks().get()
    assert "checks out" not in open_page(check).text + open_page(action.run).text

    desk.decide(check)

    assert "checks out" in open_page(check).text


def test_the_queue_can_follow_it_without_giving_away_a_hidden_one(desk, model, monkeypatch):
    desk.publish(policy(blind_rate=0.5))
    for p_wrong, draw in ((0.1, 0.9), (0.99, 0.1), (0.9, 0.9), (0.01, 0.1)):
        monkeypatch.setattr(spot_checks, "_chance", SimpleNamespace(random=lambda d=draw: d))
        model.reply = saying(p_wrong)
        read()
    opened = [review.get_absolute_url() for review in Review.objects.all()]

    wanted = [f"{opened[index]}?order=opinion" for index in (2, 1, 3, 0)]

    assert [a["href"] for a in open_page("/?order=opinion").html.select("[data-open]")] == wanted
    assert [open_page(here.replace("?", "next/?")).url for here in wanted[:3]] == wanted[1:]


def test_an_admin_turns_it_on_and_is_told_what_is_sent(desk):
    admin = user("admin", "admin")
    page = open_page("/admin/policy/second-opinion/", admin)
    assert "Nothing is sent now" in page.text
    page.press(
        "Save", {"second_opinion.model": "openai:gpt-4.1", "second_opinion.blind_rate": "20%"}
    )
    for procedure in ("One.\r\nTwo.\r\nThree.", "One.\r\nTwo!\r\nThree."):
        open_page("/admin/policy/agents/edit/?name=shop", admin).press(
            "Save", {"procedure": procedure}
        )
        draft = open_page("/admin/policy/draft/", admin)
        draft.press("Publish")

    assert (draft.text_of("del"), draft.text_of("ins")) == ("Two.", "Two!")
    assert active_policy().agent("shop").procedure == "One.\nTwo!\nThree."
    assert "Workers send this to openai:gpt-4.1" in page.open(page.url).text
