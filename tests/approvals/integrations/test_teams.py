"""One team's work, with a marker in every part of it, looked for wherever another team can look."""

import json
import re
from types import SimpleNamespace

import pytest
from django.test import Client

from approvals.accounts import groups
from approvals.accounts.users import change_user, issue_token
from approvals.core import drafts, kill_switch
from approvals.core.actions import external_actions
from approvals.core.errors import Conflict
from approvals.core.policies import warnings_for
from approvals.core.reviews import teamwork
from approvals.core.reviews.decisions import Ballot, decide
from approvals.core.reviews.permissions import group_named
from approvals.core.runs import control
from approvals.core.visibility import as_application, why_not_use
from approvals.insights.calibration.tallies import tally_up
from approvals.insights.incidents import log
from approvals.integrations import destinations
from approvals.models import Grant, Review, Suspension
from approvals.policy.policy_file import load_policy
from tests.approvals.integrations.conftest import channel, deliver, person, webhook
from tests.hitl_site.test_permissions import routes
from tests.support.api import Api
from tests.support.desk import user
from tests.support.opinions import let_a_worker_ask
from tests.support.pages import open_page
from tests.support.slack import CHANNEL
from tests.support.work import PROJECT, label

MARKER = "zq7marker"
HR = f"Personal-{MARKER}-É"  # the agent's name is one too, and no database folds its last letter
POLICY = f"""
agents:
  {HR.swapcase()}: {{groups: [HR], procedure: {MARKER}}}
  caller: {{groups: [finance]}}
  asker: {{groups: [hr]}}
tools:
  refund: {{cost: args.amount, reversibility: partial, impact: internal}}
  look_{MARKER}: {{reversibility: reversible, impact: internal, spot_check_rate: 1}}
second_opinion: {{model: "openai:stand-in", blind_rate: 0}}
"""


def submit(agent, tool="refund", person="", **args):
    submission = external_actions.Submission(agent, tool, args, "shared", person, {"said": person})
    return external_actions.submit(user("app", "agent"), submission)


def plant(desk, member):
    """Work of every kind for HR. Returns its ids, by the names that addresses have for them."""
    about = {"person": MARKER, "order_id": "O-1", "amount": 5, "memo": MARKER}
    waiting, rejected, approved = (submit(HR, **about).reviews.get() for _ in range(3))
    teamwork.add_note(waiting.pk, member, MARKER)
    decide(rejected.pk, member, Ballot("reject", 1, MARKER))
    edit = approved.args | {MARKER: 1}
    decide(approved.pk, member, Ballot("approve", 1, MARKER, args=edit, confirm=True))
    ends = approved.expires_at
    grant = Grant.objects.create(
        review=approved, given_by=member, for_its_run=True, total=5, expires_at=ends
    )
    checked = submit(HR, f"look_{MARKER}", MARKER)
    external_actions.claim(checked.pk, checked.account, None, reports=True)
    external_actions.report(checked.pk, checked.account, succeeded=True, result=MARKER)
    control.rate_run(checked.run_id, member, 1, MARKER)
    incident = log.open_incident(member, log.Findings(MARKER), approved.action)
    log.open_incident(member, log.Findings(MARKER), agent=HR, tool="refund")
    failed = desk.start("asker", {"args": {MARKER: MARKER}}, member)
    kill_switch.engage(user("boss", "admin"), agent=HR, reason=MARKER)
    drafts.edit(user("boss", "admin"), {}, {f"agents.{MARKER}": {"procedure": MARKER}})
    assert (failed.status, MARKER in failed.error) == ("failed", True)
    ids = [waiting.pk, rejected.pk, waiting.run_id, failed.pk, failed.thread, waiting.action_id]
    return [*ids, incident.pk, grant.pk]


@pytest.fixture
def world(desk, settings, smtp, slack, receive, model):
    settings.HITL_AGENTS = PROJECT
    desk.publish(POLICY)
    hr, finance = person("hanna", groups=["hr"]), person("finn", groups=["finance"])
    destinations.choose_mail(finance, ["new_review", "failed_run", "reminder", "escalation"])
    heard = {name: receive() for name in ("hr", "finance", "")}
    for name, receiver in heard.items():
        group = group_named(name) if name else None
        channel(receiver, f"to {name}", group=group)
        destinations.change(webhook(receiver, f"hook {name}"), "test", {"group": group})
    channel(CHANNEL, "slack", group=group_named("finance"))
    ids = plant(desk, hr)
    let_a_worker_ask()
    asked_about_hr = model.sent
    own = submit("caller", order_id="O-1", amount=5).reviews.get()
    let_a_worker_ask()
    deliver()
    return SimpleNamespace(**locals())


def everything_for(account, ids):
    """What every address answers to a GET, for every id, with searches for the marker."""
    client = Client(headers={"Authorization": f"Bearer {issue_token(account, 'test')}"})
    client.force_login(account)
    queries = [
        "",
        "?days=all&where=elsewhere&to=0&status=open",
        "?q=zq7",
        "?q=refund",
        "?order=opinion",
    ]
    found = {}
    for route in (r for r in routes() if not r.startswith(("admin/", "scim/"))):
        numbers = [pk for pk in ids if isinstance(pk, int) == route.startswith(("inc", "grants"))]
        for pk in (ids if route.startswith("incidents/new") else numbers) if "<" in route else [""]:
            address = re.sub(r"<int:(steps|version)>", "0", route)
            address = "/" + re.sub("<[^>]+>", str(pk), address)
            for query in queries[: 1 if pk and "compare" not in route else None]:
                reply = client.get(address + query)
                found[address + query] = reply.getvalue().decode(errors="replace").lower()
    return found


@pytest.mark.parametrize("role", ["reviewer", "auditor"])
def test_no_page_export_or_reply_shows_another_teams_work(world, role, later):
    later(minutes=15)
    tally_up()
    ids = [*world.ids, world.own.pk, world.own.run_id]

    outside = everything_for(user("outside", role, ["finance"]), ids)

    assert [address for address, text in outside.items() if MARKER in text] == []
    assert "o-1" in outside[f"/reviews/{world.own.pk}/"]
    assert "duplicate" not in outside[f"/reviews/{world.own.pk}/"]
    inside = everything_for(user("inside", role, ["hr", "finance"]), ids)
    for address in (
        *("/", "/history/", "/spot-checks/", "/calibration/", "/incidents/", "/grants/", "/runs/"),
        *("/audit/", "/audit.csv", "/audit.jsonl", "/second-opinion/", "/api/v1/reviews"),
        *("/api/v1/runs", f"/reviews/{world.own.pk}/"),
    ):
        assert inside[address].count(MARKER) > inside["/account/"].count(MARKER), address


def test_no_message_shows_another_teams_work(world, later):
    later(hours=13)
    deliver()

    def got(name):
        return b"".join(request.body for request in world.heard[name].requests).decode()

    mails = {"finn": "", "hanna": ""}
    for mail in world.smtp.messages:
        mails[mail.recipients[0].partition("@")[0]] += mail.get_content() + mail["Subject"]
    in_slack = json.dumps([message.content for message in world.slack.messages])
    for theirs in (got("finance"), mails["finn"], in_slack):
        assert (MARKER in theirs.lower(), str(world.own.pk) in theirs) == (False, True)
    for theirs in (got("hr"), mails["hanna"]):
        assert (str(world.ids[0]) in theirs, str(world.own.pk) in theirs) == (True, False)
    assert got("") == ""


def test_a_second_opinion_reads_nothing_of_another_team_in_the_same_session(world):
    assert MARKER in world.asked_about_hr
    assert ("caller" in world.model.sent, MARKER in world.model.sent.lower()) == (True, False)


@pytest.fixture
def teams(desk, settings):
    settings.HITL_AGENTS = PROJECT
    return desk.publish(
        "agents: {caller: {groups: [finance]}}\nreview: {escalate_to: leads}"
    ).policy


def test_an_admin_sees_every_team_and_decides_only_in_their_own(teams, desk):
    review, boss = desk.review(desk.start("caller", label())), user("boss", "admin")

    assert Api(boss).get(f"/reviews/{review.pk}").status_code == 200
    assert Api(boss).decide(review).status_code == 403
    assert Api(user("lead", "admin", ["Finance"])).decide(review).status_code == 201


def test_leaving_a_team_takes_its_work_and_ones_vote_along(teams, desk):
    rule = '{name: two, when: tool == "label", then: quick, approvals: 2}'
    desk.publish(f"agents: {{caller: {{groups: [finance]}}}}\nrules: [{rule}]")
    leaver = user("leaver", groups=["finance"])
    review = desk.review(desk.start("caller", label(), leaver))
    desk.decide(review, by=leaver)
    claimed = desk.review(desk.start("caller", label()))
    teamwork.claim(claimed.pk, leaver)

    change_user(leaver, "test", {"groups": []})

    claimed.refresh_from_db()
    assert (Review.objects.get(pk=review.pk).approvers, claimed.claimed_by) == ([], None)
    assert Api(leaver).get(f"/runs/{review.run_id}").status_code == 404
    desk.decide(review, by=user("stays", groups=["finance"]))
    assert (review.is_open, [*map(str, review.approvers)]) == (True, ["stays"])
    change_user(leaver, "test", {"groups": [group_named("finance")]})
    assert Api(leaver).decide(review).json()["status"] == "approved"


@pytest.mark.parametrize("way", ["user", "group", "policy"])
def test_a_grant_ends_for_good_when_its_giver_is_no_longer_in_the_team(teams, desk, way):
    giver, review = user("giver", groups=["finance"]), desk.review(desk.start("caller", label()))
    ends = review.expires_at
    Grant.objects.create(review=review, given_by=giver, for_its_run=True, total=5, expires_at=ends)
    change_user(giver, "test", {"groups": [group_named("finance"), group_named("leads")]})
    assert Grant.objects.in_force().exists()

    if way == "user":
        change_user(giver, "test", {"groups": []})
    elif way == "group":
        groups.set_membership(giver, group_named("finance"), "test", member=False)
    else:
        desk.publish("agents: {caller: {groups: [hr]}}")

    assert not Grant.objects.in_force().exists()


def test_the_new_team_hears_of_the_reviews_that_wait(teams, desk, smtp):
    person("finn", groups=["finance"]), person("hanna", groups=["hr"])
    desk.start("caller", label())
    deliver()
    assert [*smtp.take()] == ["finn"]

    desk.publish("agents: {caller: {groups: [hr]}}")
    deliver()

    assert [*smtp.take()] == ["hanna"]


@pytest.mark.parametrize(("of_payroll", "is_told"), [("[hr]", False), ("[hr, finance]", True)])
def test_a_shared_cap_does_not_tell_what_another_team_spent(desk, of_payroll, is_told):
    desk.publish(f"""
thresholds: {{auto_below: 0.5}}
session_spend_cap: 1
agents: {{payroll: {{groups: {of_payroll}}}, billing: {{groups: [finance]}}}}
tools:
  credit: {{cost: args.amount, reversibility: partial, impact: internal}}
  look: {{cost: args.amount, reversibility: reversible, impact: internal}}
rules:
  - {{name: small, when: tool == "credit", then: auto, exempt: true,
      cap: {{per: args.customer_id, total: 150, within: 30d}}}}
""")
    submit("payroll", "credit", customer_id="C-7", amount=87.65)
    submit("payroll", "look", amount=0.83)

    credit = submit("billing", "credit", customer_id="C-7", amount=90).reviews.get().reasons
    look = submit("billing", "look", amount=0.5).reviews.get().reasons

    assert ("Over the cap" in str(credit), "past the cap" in str(look)) == (True, True)
    assert ("87.65" in str(credit), "1.33" in str(look)) == (is_told, is_told)
    finn, alone = (
        user("finn", groups=["finance"]),
        submit("billing", "credit", customer_id="C-7", amount=9),
    )
    page = open_page(log.open_incident(finn, log.Findings("Wrong"), alone), finn)
    assert ("Lower the cap" in page.text) == is_told


def test_no_error_assessment_or_banner_tells_of_another_teams_agent(desk, settings):
    settings.HITL_AGENTS = PROJECT
    desk.publish(f"""
agents: {{caller: {{groups: [finance]}}}}
tools: {{caller.label: {{cost: args.{MARKER}}}}}
""")
    desk.start("caller", label())
    kill_switch.engage(user("boss", "admin"), tool="label", reason=MARKER)

    def told(account):
        api = Api(account)
        assessed = [api.post("/assess", {"tool": tool}).text for tool in ("label", "caller.label")]
        return {
            "caller" in api.post("/runs", {"agent": "nothing", "input": {}}).text,
            *(MARKER in text for text in (*assessed, open_page("/", account).text)),
        }

    assert (told(user("outside")), told(user("inside", groups=["finance"]))) == ({False}, {True})


def test_a_suspended_exemption_shows_only_to_those_who_see_every_agent(desk):
    desk.publish(f"""
agents: {{payroll: {{groups: [hr]}}}}
second_opinion: {{model: "openai:stand-in"}}
rules: [{{name: {MARKER}, when: tool == "fire" && second_opinion < 0.1, then: auto, exempt: true}}]
""")
    Suspension.objects.create(rule=MARKER, missed=3, caught=1)

    people = (user("outside"), user("inside", groups=["hr"]))

    assert [MARKER in open_page("/second-opinion/", p).text for p in people] == [False, True]


def test_a_rule_whose_group_is_outside_the_team_is_pointed_out(teams, desk):
    user("finn", groups=["finance"]), user("lead", groups=["leads"])
    rule = '{name: r, when: tool == "label", then: quick, group: leads}'
    policy = desk.publish(f"agents: {{caller: {{groups: [finance]}}}}\nrules: [{rule}]").policy
    desk.start("caller", label())

    assert "Nobody in leads sees the work of caller" in str(warnings_for(policy))
    assert "review of caller cannot be approved" in open_page("/", user("boss", "admin")).text


def test_a_graph_that_acts_for_a_person_reaches_no_other_team(teams):
    acting = as_application(user("outside"))

    assert (acting.can_review, why_not_use(acting, "chat", teams)) == (False, None)
    assert "none of the groups" in why_not_use(acting, "caller", teams)


def test_an_escalation_shows_nothing_to_a_group_outside_the_team(teams, desk, later, smtp):
    member, _ = person("member", groups=["finance"]), person("lead", groups=["leads"])
    review = desk.review(desk.start("caller", label()))
    with pytest.raises(Conflict, match="Nobody in leads sees"):
        teamwork.escalate(review.pk, member, group_named("leads"))

    later(hours=13)
    deliver()

    assert Review.objects.get().escalated_to is None
    assert {name: mail["Subject"] for name, mail in smtp.take().items()} == {
        "member": "Escalated: Label"
    }


def test_a_review_that_nobody_could_see_is_flagged_to_admins(teams, desk, smtp):
    boss, other = person("boss", "admin"), person("other")
    desk.start("caller", label())
    deliver()

    flag = "1 waiting review of caller cannot be seen by any reviewer: there is none in finance."
    assert [flag in open_page(address, boss).text for address in ("/", "/admin/")] == [True, True]
    assert ("caller" in open_page("/", other).text, [*smtp.take()]) == (False, ["boss"])
    user("member", groups=["finance"])
    assert flag not in open_page("/", boss).text


def test_publishing_says_what_a_team_would_lose_or_lack(teams, receive):
    channel(receive())

    policy = load_policy("agents: {chat: {groups: [hr]}, caler: {groups: [hr]}}")

    causes = " ".join(problem.cause for problem in warnings_for(policy))
    assert "The group hr has no reviewers" in causes
    assert "no longer hear of chat" in causes
    assert "no agent caler, so this hides nothing. Did you mean caller?" in causes


def test_runs_and_agents_are_listed_a_page_at_a_time(teams, desk):
    runs = [str(desk.start(agent, label()).pk) for agent in ("caller", "quitter", "quitter")]
    desk.start("quitter", by=user("other", "agent"))

    def listed(account, path, key, **query):
        api = Api(account)
        pages = [api.get(path, limit=2, **query).json()]
        while pages[-1]["next"]:
            pages.append(api.client.get(pages[-1]["next"], SERVER_NAME="localhost").json())
        return [item[key] for page in pages for item in page["items"]]

    app, outside = user("app"), user("outside")
    assert listed(app, "/runs", "id") == runs
    assert listed(app, "/runs", "id", agent=" Quitter", status="WAITING") == runs[1:]
    assert listed(outside, "/runs", "agent") == ["quitter"] * 3
    assert listed(outside, "/agents", "name") == ["asker", "chat", "noter", "quitter", "writer"]
    assert "caller" in listed(app, "/agents", "name")
