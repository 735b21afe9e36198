"""From people's verdicts to a threshold, and from spot checks to a suspension."""

from types import SimpleNamespace

import pytest

from approvals.core.actions import external_actions, spot_checks
from approvals.core.actions.opinion_endings import Ending, end
from approvals.core.policies import active_policy
from approvals.insights.backtest.comparison import Comparison
from approvals.insights.backtest.stored import replay_stored
from approvals.insights.backtest.wording import headline
from approvals.insights.second_opinion.evidence import evidence_for
from approvals.models import Action, AuditEvent, Suspension
from approvals.policy.policy_file import load_policy
from tests.approvals.integrations.conftest import deliver, person, smtp  # noqa: F401
from tests.support.desk import user
from tests.support.opinions import EXEMPTION, policy, submit
from tests.support.pages import open_page

CHECKING = policy(EXEMPTION, blind_rate=1, more="spot_check_rate: 1")


@pytest.fixture
def judged(desk, monkeypatch):
    """`judged(p_wrong, verdict)` is an action of its own session, decided or spot-checked."""

    def make(p_wrong, verdict=None, draw=0.0, **ballot):
        monkeypatch.setattr(spot_checks, "_chance", SimpleNamespace(random=lambda: draw))
        action = submit(session=f"s{Action.objects.count()}", amount=1 if p_wrong < 0.05 else 20)
        action = end(action.pk, Ending(p_wrong, "Because")).action
        if action.status == "approved" and verdict != "unrun":
            external_actions.report(action.pk, user("app"), succeeded=True, result="paid")
        if verdict in ("approve", "reject") and (review := action.reviews.first()):
            desk.decide(review, verdict, reason="No", **ballot)
        return Action.objects.get(pk=action.pk)

    return make


def sample():
    evidence = evidence_for("shop", active_policy().reader_for("shop"), 0.05)
    return sorted((judged.p_wrong, judged.was_wrong) for judged in evidence.sample)


def test_the_page_counts_down_to_a_threshold_and_a_new_procedure_starts_again(desk, judged):
    assert "The second opinion is off" in open_page("/second-opinion/").text
    desk.publish(policy(blind_rate=1, miss_at_most=0.4))
    for p_wrong in (0.6, 0.7, 0.8):
        judged(p_wrong, "reject")
        judged(0.1, "approve")
    assert "about 6 more such decisions" in open_page("/second-opinion/").text

    for p_wrong in (0.9, 0.9, 0.9):
        judged(p_wrong, "reject")
    page = open_page("/second-opinion/?agent=SHOP")

    assert "< 0.6 misses at most 40% of wrong actions, with 95% confidence" in page.text
    assert 'agent == "shop" && second_opinion < 0.6' in page.text
    assert page.html.select_one("polyline.learned")["points"].endswith("100.0,100.0")

    desk.publish(policy(blind_rate=1, miss_at_most=0.4, procedure="Another."))
    page = open_page("/second-opinion/")
    assert ("and has 0." in page.text, "earlier model or procedure" in page.text) == (True, True)


def test_only_people_who_were_not_led_count_and_an_edit_counts_as_wrong(desk, judged):
    desk.publish(policy(blind_rate=0.5))
    judged(0.9, "reject", draw=0.6)
    judged(0.8, None)
    judged(0.3, "approve", args={"amount": 15})
    judged(0.2, "approve")
    assert sample() == [(0.2, False), (0.3, True)]


def test_catches_are_thinned_to_the_rate_at_which_misses_can_be_seen(desk, judged):
    desk.publish(policy(EXEMPTION, blind_rate=0.8, more="spot_check_rate: 0.4"))
    for draw in (0.1, 0.3, 0.5):
        judged(0.5 + draw, "reject", draw)
        judged(0.01, "approve", draw)
    assert sample() == [(0.01, False), (0.01, False), (0.6, True), (0.8, True)]

    for _ in range(2):
        judged(0.01, None, 0.1)  # so half of the spot checks are undone

    assert sample() == [(0.01, False), (0.01, False), (0.6, True)]


def test_an_exemption_that_misses_too_much_suspends_itself(desk, judged, smtp):  # noqa: F811
    desk.publish(CHECKING)
    admin = person("admin", "admin")
    person("reviewer")
    for _ in range(2):
        judged(0.01, "reject")
    not_run_yet = judged(0.01, "unrun")
    assert not_run_yet.status == "approved"

    judged(0.01, "reject")

    deliver()
    assert {name: mail["Subject"] for name, mail in smtp.take().items()} == {
        "admin": "Exemption suspended: Checked"
    }
    assert "“Checked” is suspended" in str(judged(0.01).assessment.reasons)
    assert external_actions.find_action(not_run_yet.pk, user("app")).status == "pending"
    desk.publish(CHECKING.replace("Checked", "Renamed"))
    assert judged(0.01).status == "pending"

    open_page("/", admin).follow("#banners a").press("Resume")

    assert judged(0.01, "reject").status == "succeeded"
    assert not Suspension.objects.in_force().exists()
    kinds = AuditEvent.objects.filter(kind__startswith="exemption").values_list("kind", flat=True)
    assert [*kinds] == ["exemption.suspended", "exemption.resumed"]


def test_misses_within_the_bound_suspend_nothing(desk, judged):
    desk.publish(policy(EXEMPTION, miss_at_most=0.3, more="spot_check_rate: 1"))
    for _ in range(6):
        for p_wrong in (0.9, 0.9, 0.01):
            judged(p_wrong, "reject")
    assert not Suspension.objects.exists()


def test_a_new_model_suspends_an_exemption_that_is_in_use(desk, judged):
    desk.publish(policy(EXEMPTION, model="openai:misspelt"))
    desk.publish(policy(EXEMPTION))
    assert judged(0.01).status == "succeeded"
    desk.publish(policy(EXEMPTION, procedure="Reworded."))
    assert judged(0.01).status == "succeeded"

    desk.publish(policy(EXEMPTION, model="openai:another"))

    assert judged(0.01).status == "pending"
    page = open_page("/", user("admin", "admin")).follow("#banners a")
    assert "was set for another model" in page.text
    page.press("Resume")
    assert judged(0.01).status == "succeeded"


def test_advice_names_what_is_in_its_way_and_fills_in_the_rule(desk, judged):
    desk.publish(policy(blind_rate=0.5, miss_at_most=0.4))
    for _ in range(3):
        judged(0.9, "reject")
        judged(0.1, "approve")
    assert "about 12 more reviews" in open_page("/second-opinion/").text
    for _ in range(3):
        judged(0.9, "reject")

    page = open_page("/second-opinion/", user("admin", "admin"))
    assert "First list the accounts" in page.text
    form = page.follow("a[href*='exempt=']")

    assert form.field("when").strip() == 'agent == "shop" && second_opinion < 0.9'
    assert form.html.select_one("[name=effect][checked]")["value"] == "exempt-auto"
    assert "matches 3 of the last 9" in form.text


def test_a_backtest_under_a_new_model_says_what_it_cannot_tell(desk, judged):
    desk.publish(policy(EXEMPTION))
    judged(0.9, "reject")
    other = load_policy(policy(EXEMPTION, model="openai:another"))

    comparison = Comparison(other, {"quick": 1, "full": 1})
    comparison.add(next(replay_stored(active_policy(), other)))

    assert "Up to 1 more might" in headline(comparison.report())
