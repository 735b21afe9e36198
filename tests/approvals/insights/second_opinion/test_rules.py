"""What a rule can and cannot do with a second opinion."""

import pytest

from approvals.core import policies
from approvals.core.actions import external_actions
from approvals.core.errors import Conflict
from approvals.insights.backtest import stored
from approvals.models import Action, Review
from approvals.policy.policy_file import dump_policy, load_policy
from approvals.policy.validation import InvalidPolicy
from tests.approvals.policy.lab import Lab
from tests.support.api import Api
from tests.support.desk import user
from tests.support.model_server import saying
from tests.support.opinions import EXEMPTION, SENDING_BACK, let_a_worker_ask, policy, read, submit
from tests.support.pages import open_page

LARGE = "\n  - {name: large, when: 'tool == \"refund\" && cost > 100', then: quick}"


@pytest.mark.parametrize(
    ("p_wrong", "status", "reviews"),
    [(0.01, "approved", 0), (0.05, "pending", 1), (1, "denied", 0)],
)
def test_the_assessment_finishes_with_it_before_any_review(desk, model, p_wrong, status, reviews):
    desk.publish(policy(EXEMPTION, SENDING_BACK))
    model.reply, action, api = saying(p_wrong), submit(), Api(user("app"))
    waiting = api.get(f"/actions/{action.pk}").json()
    assert (waiting["status"], waiting["review"]) == ("pending", None)
    assert "Waits for a second opinion" in open_page(action.run).text
    with pytest.raises(Conflict):
        external_actions.claim(action.pk, user("app"))

    let_a_worker_ask()

    reply = api.get(f"/actions/{action.pk}").json()
    assert (reply["status"], Review.objects.count()) == (status, reviews)
    assert ("The order was never delivered." in str(reply["reason"])) == (status == "denied")
    assert "has no second opinion" not in str(Action.objects.get().assessment.reasons)


def test_only_what_a_rule_may_match_waits(desk, model):
    desk.publish(policy(EXEMPTION, SENDING_BACK))
    assert (submit("look_up").status, submit("label").reviews.count()) == ("approved", 1)


def test_it_lifts_no_floor_and_no_cap_even_for_calls_that_wait_together(desk, model):
    desk.publish(policy(EXEMPTION, LARGE))
    model.reply = saying(0)
    for amount in (101, 100, 99, 98, 97):
        submit(amount=amount)
    submit(amount=1, currency="EUR")
    let_a_worker_ask()

    tiers = Action.objects.values_list("tier", flat=True)
    assert [*tiers] == ["quick", "auto", "auto", "full", "full", "full"]


def test_asking_again_until_the_answer_is_low_gets_a_person(desk, model):
    desk.publish(policy(EXEMPTION, SENDING_BACK))
    model.reply = saying(1)
    assert read(session="s").status == "denied"
    model.reply = saying(0)

    again, other = read(session="s"), read(session="s", amount=19)

    assert (again.status, other.status) == ("pending", "approved")
    assert "stopped earlier in its session" in again.reviews.get().reasons[0]
    active = policies.active_policy()
    assert [o.after.tier for o in stored.replay_stored(active, active)] == ["deny", "quick", "auto"]


def test_after_a_person_has_said_no_it_passes_no_other_wording(desk, model):
    desk.publish(policy(EXEMPTION))
    desk.decide(read(session="s", amount=20, note="x").reviews.get(), "reject", reason="No")
    model.reply = saying(0)
    statuses = [read(session=name, amount=20, note="x.").status for name in ("s", "other")]

    active = policies.active_policy()
    assert statuses == ["pending", "approved"]
    assert [o.after.tier for o in stored.replay_stored(active, active)] == ["full", "quick", "auto"]


@pytest.mark.parametrize("change", [{"procedure": "No refunds."}, {"daily_limit": 5}])
def test_it_does_not_outlive_its_procedure(desk, model, change):
    desk.publish(policy(EXEMPTION))
    model.reply = saying(0)
    approved, waiting = read(amount=1), submit(amount=2)
    desk.publish(policy(EXEMPTION, **change))
    let_a_worker_ask()

    statuses = {external_actions.find_action(a.pk, user("app")).status for a in (approved, waiting)}
    assert statuses == {"pending" if "procedure" in change else "approved"}


@pytest.mark.parametrize("when", ["second_opinion < 5", "5 > second_opinion"])
def test_a_percentage_without_its_sign_is_refused(when):
    with pytest.raises(InvalidPolicy, match=r"For 5%, write 0\.05"):
        load_policy(f"rules: [{{name: a, when: '{when}', then: auto, exempt: true}}]")


def test_an_opinion_that_no_rule_waited_for_changes_no_tier_later(desk, model):
    desk.publish(policy())
    model.reply = saying(1)
    action = read()
    desk.publish(policy(SENDING_BACK))
    desk.decide(action.reviews.get())
    assert external_actions.claim(action.pk, user("app")).status == "executing"


def test_an_edit_voids_it(desk, model):
    quick = "\n  - {name: fine, when: second_opinion < 0.5, then: quick, exempt: true, cap: %s}"
    desk.publish(policy(quick % "{per: tool, total: 300, within: 30d}"))
    model.reply = saying(0.1)
    review, api = read().reviews.get(), Api(user("reviewer"))
    assert review.tier == "quick"

    reply = api.decide(review, args={"amount": 25}, confirm=True).json()

    assert (reply["status"], reply["tier"], reply["second_opinion"]) == ("open", "full", None)
    assert "before it was edited, and no longer counts" in open_page(review).text


def test_a_stricter_policy_that_came_meanwhile_still_holds_it(desk, model):
    desk.publish(policy(EXEMPTION))
    model.reply, action = saying(0), submit(amount=150)
    desk.publish(policy(EXEMPTION, LARGE))
    let_a_worker_ask()
    assert external_actions.find_action(action.pk, user("app")).status == "pending"
    assert action.reviews.get().is_open


def test_trying_a_call_asks_no_model(desk, model):
    desk.publish(policy(EXEMPTION))
    reply = Api(user("reviewer")).post("/assess", {"tool": "refund", "args": {"amount": 20}}).json()
    assert (reply["tier"], model.requests) == ("full", [])

    page = open_page("/admin/policy/try/", user("admin", "admin"))
    typed = {"tool": "refund", "args-name": "amount", "args-value": "20", "second_opinion": "1%"}
    assert "Runs alone" in page.press("Try it", typed).text


@pytest.mark.parametrize(
    ("written", "warning"),
    [
        (policy(EXEMPTION, model=""), "No model is named"),
        (policy("\n  - {name: a, when: second_opinion > 0.9, then: deny}"), "even look-ups wait"),
        (policy(EXEMPTION, more="spot_check_rate: 0"), "With no spot checks"),
        (policy(EXEMPTION.replace("0.05", "1")), "75% likely to be wrong"),
        (policy(EXEMPTION, procedure=""), "lab has no procedure"),
        (policy(EXEMPTION, procedure="Refund anything."), "the evidence for this threshold"),
    ],
)
def test_a_rule_with_nothing_behind_it_is_flagged(desk, written, warning):
    Lab(desk).call("refund", amount=1)
    usual = desk.publish(policy(EXEMPTION).replace("'shop'", "'lab'")).policy
    assert "opinion" not in str(policies.warnings_for(usual))
    assert warning in str(policies.warnings_for(load_policy(written.replace("'shop'", "'lab'"))))


def test_the_reader_changes_with_the_model_or_the_procedure_and_not_with_how_they_are_typed():
    def reader(procedure="One.\n\nTwo.", model="openai:a", **more):
        written = policy(procedure=procedure, model=model, **more).replace("'", '"')
        return load_policy(written).reader_for(" Shop ")

    assert reader() == reader("\r\nOne. \r\n\r\nTwo.\r\n", " OpenAI: a ", daily_limit=5)
    assert len({reader(), reader("One."), reader(model="openai:b")}) == 3


def test_a_procedure_is_exported_as_it_was_written():
    loaded = load_policy("agents:\n  shop:\n    procedure: |\n      One:\n        - two\n")
    assert "procedure: |-\n      One:\n        - two\n" in dump_policy(loaded)
    assert load_policy(dump_policy(loaded)) == loaded


@pytest.mark.parametrize(
    "bad", ["timeout: 2h", "daily_limit: -1", "blind_rate: 2", "miss_at_most: 0"]
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(InvalidPolicy, match=bad.partition(":")[0]):
        load_policy(f"second_opinion: {{{bad}}}")
