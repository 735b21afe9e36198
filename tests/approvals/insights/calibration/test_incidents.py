import json
from decimal import Decimal

import pytest

from approvals.core import drafts
from approvals.core.actions import counting
from approvals.insights.incidents.log import Findings, open_incident, update_incident
from approvals.models import AuditEvent, Incident, PolicyVersion, Trust
from tests.approvals.policy.lab import REFUND_RULES
from tests.support.desk import user
from tests.support.pages import open_page

WRONG = Findings("It was wrong")


def lead():
    return user("lead", "admin")


def close(incident, status="resolved"):
    incident.refresh_from_db()
    update_incident(incident.pk, lead(), WRONG, status, incident.version)


def publish_draft():
    drafts.publish(lead(), drafts.current_draft().stamp)


def proposals(incident):
    return [p.get_text() for p in open_page(incident, lead()).html.select(".request li > p")]


def test_trust_is_suspended_until_the_last_incident_closes(lab):
    lab.call("search", "ana")
    counting.pin(Trust.objects.get(), "standard", lead())
    action = lab.call("tag_ticket", "ana")
    assert action.tier == "auto"

    first, second = (open_incident(lead(), WRONG, about) for about in (action, action.run))
    close(first)
    assert lab.call("tag_ticket", "ana").tier == "quick"
    close(second, "dismissed")
    assert lab.call("tag_ticket", "ana").tier == "auto"
    close(first, "open")
    assert lab.call("tag_ticket", "ana").tier == "quick"


def test_an_incident_resets_a_pattern_and_none_applies_while_it_is_open(lab):
    lab.decide(lab.call("search", "ana", price=0.5))
    action = lab.call("search", "ana", price=0.5)
    assert action.basis == "pattern"

    close(open_incident(lead(), WRONG, action))
    again = lab.call("search", "ana", price=0.5)
    assert again.tier == "quick"

    open_incident(lead(), WRONG, action)
    lab.decide(lab.call("search", "ana", price=0.5))
    assert lab.call("search", "ana", price=0.5).tier == "quick"


def test_an_incident_resets_hysteresis(lab):
    first = lab.call("search", "ana")
    assert lab.call("search", "ana", price=0.5).basis == "trust"

    close(open_incident(lead(), WRONG, first))

    assert lab.call("search", "ana", price=0.5).tier == "quick"


@pytest.mark.parametrize("choice", [0, 1])
def test_each_proposal_would_have_caught_an_exempt_refund(lab, desk, choice):
    desk.publish(REFUND_RULES)
    lab.call("refund", amount=60)
    incident = open_incident(lead(), WRONG, lab.call("refund", amount=90))
    assert proposals(incident) == [
        "Give every call of refund by lab a full review.",
        "Lower the cap of “routine-refund” from $200.00 to $149.00.",
    ]

    page = open_page(incident, lead()).press(f"Add to the draft: {proposals(incident)[choice]}")
    assert page.url == "/admin/policy/draft/"
    assert open_page(incident, lead()).text.count("In the draft") == 1
    publish_draft()

    lab.call("refund", amount=60, customer_id="C-2")
    assert lab.call("refund", amount=90, customer_id="C-2").tier == "full"
    assert "gives this action a full review, so nothing more" in open_page(incident).text


def test_a_run_that_spent_alone_gets_a_lower_session_cap(lab, desk):
    desk.publish("thresholds: {auto_below: 0.5}")
    run = lab.run(("search", {}), *[("search", {"price": 0.9})] * 4)

    incident = open_incident(lead(), WRONG, run)

    assert proposals(incident)[1] == "Lower every session's spend cap from $5.00 to $3.00."


def test_an_action_that_a_person_approved_gets_a_second_approver(lab):
    action = lab.call("refund", amount=300)
    lab.decide(action)

    open_page(open_incident(lead(), WRONG, action), lead()).press("Add to the draft")
    publish_draft()

    needed = [lab.call("refund", amount=n).reviews.get().approvals_needed for n in (299, 300)]
    assert needed == [1, 2]


def test_an_incident_opens_from_an_action_a_run_or_nothing(lab):
    action = lab.call("search")
    links = open_page(action.run).html.select("a[href^='/incidents/new/']")
    typed = {"what_happened": " One\r\ntwo\x00 ", "cost": " $1,200.50 "}

    for address in [link["href"] for link in links]:
        open_page(address).press("Open the incident", typed)
    by_hand = open_page("/incidents/new/").press("Open the incident", typed | {"tool": "search"})

    assert list(Incident.objects.order_by("pk").values_list("run", "action", "tool")) == [
        (action.run_id, None, ""),
        (action.run_id, action.pk, "search"),
        (None, None, "search"),
    ]
    assert {*Incident.objects.values_list("what_happened", "cost")} == {
        ("One\ntwo\\u0000", Decimal("1200.50"))
    }
    assert "Give every call of search a full review" in by_hand.text
    assert "3 open. They cost $3,601.50" in open_page("/incidents/").text
    assert AuditEvent.objects.filter(kind="incident.opened").count() == 3


@pytest.mark.parametrize("cost", ["12,50", "-1", "NaN", "1e30", "0.001", "ten"])
def test_a_bad_cost_is_named_and_nothing_typed_is_lost(db, cost):
    page = open_page("/incidents/new/").press(
        "Open the", {"what_happened": "<b>It</b>", "cost": cost}
    )

    assert (page.status, Incident.objects.count()) == (422, 0)
    assert page.html.find(id="id_cost_error")
    assert (page.field("what_happened"), page.field("cost")) == ("<b>It</b>", cost)


def test_the_second_to_save_is_told_and_keeps_their_text(db):
    incident = open_incident(lead(), WRONG)
    mine, theirs = open_page(incident), open_page(incident, lead())
    theirs.press("Save", {"fix": "Theirs"})

    page = mine.press("Save", {"fix": "Mine"})

    assert (page.status, page.field("fix"), Incident.objects.get().fix) == (409, "Mine", "Theirs")
    assert page.press("Save").status == 200
    assert Incident.objects.get().fix == "Mine"


def test_nobody_but_an_admin_lifts_their_own_suspension(lab):
    incident = open_incident(lead(), WRONG, lab.call("search", "reviewer"))

    assert open_page(incident).press("Save", {"status": "resolved"}).status == 403
    assert open_page(incident, user("other")).press("Save", {"status": "resolved"}).status == 200
    assert Trust.objects.get().open_incidents == 0


def test_a_secret_stays_masked_and_cannot_be_searched_for(lab):
    action = lab.call("refund", amount=20, card="4111-2222")
    lab.decide(action, "reject", reason="Not to 4111-2222")
    incident = open_incident(lead(), Findings("Paid 4111-2222", fix="Block 4111-2222"), action)

    for address in (incident, "/incidents/", action.run, action.reviews.get(), "/calibration/"):
        assert b"4111-2222" not in open_page(address).response.content
    assert "Nothing matches" in open_page("/incidents/?q=4111").text


def test_an_agents_account_sees_no_incidents_and_a_reviewer_drafts_nothing(lab):
    action = lab.call("search")
    incident = open_incident(lead(), WRONG, action)
    app, reviewer = user("app"), open_page(incident)

    for address in (incident, "/incidents/", "/incidents/new/", "/calibration/", "/spot-checks/"):
        assert open_page(address, app).status == 403
    assert "ncident" not in open_page(action.run, app).text
    for address in (f"/incidents/{incident.pk}/adopt/", "/calibration/follow/"):
        assert reviewer.client.post(address).status_code == 403
    assert open_page(f"/incidents/{10**30}/").status == 404


def test_a_stored_rule_that_would_now_be_refused_does_not_block_proposals(lab, desk):
    desk.publish(REFUND_RULES)
    incident = open_incident(lead(), WRONG, lab.call("refund", amount=60))
    stored = PolicyVersion.objects.first().policy.to_json()
    stored["rules"].append({"name": "old", "when": 'tool == "x" && args.n > "1"', "then": "full"})
    PolicyVersion.objects.create(number=9, document=json.dumps(stored), published_by="0.1")

    assert "Give every call of refund by lab a full review." in proposals(incident)


def test_an_incident_is_tried_with_the_trust_that_the_policy_in_force_would_give(lab, desk):
    lab.call("search", "ana")
    Trust.objects.update(completed_runs=5, approved=5)
    incident = open_incident(lead(), WRONG, lab.call("tag_ticket", "ana"))
    assert (incident.action.basis, len(proposals(incident))) == ("trust", 1)

    desk.publish("autonomy: {standard_runs: 20, hysteresis: 0}")

    assert "gives this action a quick review" in open_page(incident).text
