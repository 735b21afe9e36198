"""Every route, tried by every kind of caller. A route that has no row here fails the test."""

import re
from types import SimpleNamespace

import pytest
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver
from django.utils import timezone

from approvals.accounts.users import issue_token
from approvals.core import kill_switch
from approvals.core.actions import external_actions
from approvals.insights.incidents import log
from approvals.models import ApiToken, Grant, User
from tests.support.desk import user
from tests.support.work import PROJECT, call, label

LOGIN = "login"  # sent to the login page
CALLERS = [
    *("anonymous", "agent", "other agent", "reviewer", "outsider", "deactivated", "admin"),
    *("auditor", "stranger"),
]
POLICY = """
agents: {caller: {groups: [finance, support]}, chat: {groups: [finance, support]},
  a: {groups: [finance, support]}}
tools: {safe: {reversibility: reversible, impact: internal}}
rules: [{name: routed, when: tool == "label", then: quick, group: finance}]
"""


def but(statuses, **others):
    return [others.get(caller, status) for caller, status in zip(CALLERS, statuses, strict=True)]


def anyone(ok):
    return [ok] * len(CALLERS)


def logged_in(ok, out=LOGIN):
    return [out, ok, ok, ok, ok, out, ok, ok, ok]


def owner_or_team(ok, out=LOGIN):
    return [out, ok, 404, ok, ok, out, ok, ok, 404]


def people(ok, out=LOGIN):
    return [out, 403, 403, ok, ok, out, ok, ok, ok]


def admins(ok):
    return [LOGIN, 403, 403, 403, 403, LOGIN, ok, 403, 403]


APPROVE = {"verdict": "approve", "version": 1}
A_CALL = {"agent": "a", "tool": "safe", "args": {}}

# The agent owns everything. The review is for the reviewer's group, which the admin is not in.
# The outsider and the auditor are in the agents' other group. The stranger is of another team.
# Each row: the address, a body to post or None, and the status that each of CALLERS gets.
TABLE = [
    ("/healthz", None, anyone(200)),
    ("/readyz", None, anyone(200)),
    ("/metrics", None, people(200, 401)),
    ("/login/", None, anyone(200)),
    ("/login/second-factor/", None, logged_in(302)),
    ("/login/provider/", None, anyone(404)),
    ("/login/provider/callback/", None, anyone(404)),
    ("/login/link/1/wrong/", {}, anyone(200)),
    ("/logout/", {}, anyone(LOGIN)),
    ("/reset/", None, anyone(200)),
    ("/reset/MQ/wrong/", None, anyone(200)),
    ("/", None, [LOGIN, 302, 302, 200, 200, LOGIN, 200, 200, 200]),
    ("/history/", None, people(200)),
    ("/audit/", None, people(200)),
    ("/audit.csv", None, people(200)),
    ("/audit.jsonl", None, people(200)),
    (
        "/reviews/decide/",
        {"verdict": "approve", "picked": "{review}:1"},
        [LOGIN, 403, 403, 302, 403, LOGIN, 403, 403, 404],
    ),
    ("/reviews/{review}/", None, owner_or_team(200)),
    (
        "/reviews/{review}/",
        {"do": "approve", "version": 1},
        [LOGIN, 403, 404, 302, 403, LOGIN, 403, 403, 404],
    ),
    ("/agents/sample/", {}, admins(302)),
    ("/reviews/{review}/preview/", {}, but(owner_or_team(200), auditor=403, stranger=404)),
    ("/reviews/{review}/news/1/", None, owner_or_team(204)),
    ("/reviews/{review}/withdraw/", {}, but(people(302), auditor=403, stranger=404)),
    (
        "/reviews/decide/?verdict=reject&picked={review}:1",
        None,
        but(people(200), auditor=403, stranger=404),
    ),
    ("/reviews/{review}/next/", None, but(people(302), stranger=404)),
    ("/reviews/{review}/previous/", None, but(people(302), stranger=404)),
    (
        "/reviews/{review}/team/",
        {"do": "note", "note": "x"},
        but(people(302), auditor=403, stranger=404),
    ),
    (
        "/reviews/{review}/team/",
        {"do": "claim", "note": "x"},
        [LOGIN, 403, 403, 200, 403, LOGIN, 403, 403, 404],
    ),
    ("/runs/", None, logged_in(200)),
    ("/runs/{waiting}/", None, owner_or_team(200)),
    ("/runs/{waiting}/writing/0/", None, owner_or_team(200)),
    ("/runs/{waiting}/compare/?to=0", None, owner_or_team(200)),
    ("/runs/{waiting}/cancel/", {}, but(owner_or_team(302), auditor=403, stranger=404)),
    ("/runs/{failed}/retry/", {}, but(owner_or_team(302), auditor=403, stranger=404)),
    ("/runs/{ended}/rate/", {"rating": 3}, but(owner_or_team(302), auditor=403, stranger=404)),
    (
        "/runs/{ended}/follow-up/",
        {"message": "x"},
        but(owner_or_team(302), auditor=403, stranger=404),
    ),
    ("/calibration/", None, people(200)),
    ("/calibration/follow/", {}, admins(409)),
    ("/learned-risk/", None, people(200)),
    ("/second-opinion/", None, people(200)),
    ("/suspensions/1/resume/", {}, admins(302)),
    ("/spot-checks/", None, people(200)),
    ("/grants/", None, people(200)),
    ("/grants/{grant}/revoke/", {}, but(people(302), auditor=403, stranger=404)),
    ("/incidents/", None, people(200)),
    ("/incidents/new/", {}, but(people(422), auditor=403)),
    ("/incidents/new/run/{ended}/", None, but(people(200), auditor=403, stranger=404)),
    ("/incidents/new/action/{action}/", None, but(people(200), auditor=403, stranger=404)),
    ("/incidents/{incident}/", None, but(people(200), stranger=404)),
    ("/incidents/{incident}/adopt/", {}, admins(409)),
    ("/agents/", None, logged_in(200)),
    (
        "/agents/chat/start/",
        {"do": "start", "input.message": "x"},
        but(logged_in(302), auditor=403, stranger=404),
    ),
    ("/kill-switch/", {}, admins(302)),
    ("/kill-switch/{switch}/release/", {}, admins(302)),
    ("/account/", None, logged_in(200)),
    ("/account/email/", {}, logged_in(422)),
    ("/account/mail/", {}, but(people(302), auditor=403)),
    ("/account/password/", {}, logged_in(422)),
    ("/account/tokens/", {}, logged_in(302)),
    ("/account/tokens/{token}/revoke/", {}, [LOGIN, 302, 404, 404, 404, LOGIN, 404, 404, 404]),
    ("/account/away/", {}, but(people(302), auditor=403)),
    ("/account/second-factor/", None, logged_in(200)),
    ("/account/second-factor/app/", None, logged_in(200)),
    ("/account/second-factor/app/remove/", {}, logged_in(404)),
    ("/account/second-factor/passkey/", None, logged_in(200)),
    ("/account/second-factor/passkey/1/remove/", {}, logged_in(404)),
    ("/account/second-factor/codes/", None, logged_in(404)),
    ("/account/second-factor/codes/new/", None, logged_in(200)),
    ("/account/provider/", None, people(404)),
    ("/account/slack/", None, but(people(404), auditor=403)),
    ("/account/slack/unlink/", {}, logged_in(302)),
    ("/slack/events", {}, anyone(404)),
    ("/scim/v2/Users", None, anyone(401)),
    ("/scim/v2/Users/", None, anyone(401)),
    ("/scim/v2/Users/{review}", None, anyone(401)),
    ("/scim/v2/Groups", None, anyone(401)),
    ("/scim/v2/ServiceProviderConfig", None, anyone(401)),
    ("/scim/v2/nothing", None, anyone(401)),
    ("/api/v1/agents", None, logged_in(200, 401)),
    ("/api/v1/runs?limit=1", None, logged_in(200, 401)),
    ("/api/v1/", None, anyone(404)),
    ("/api/v1/nothing", None, anyone(404)),
    ("/api/v1/docs", None, logged_in(200)),
    ("/api/v1/openapi.json", None, logged_in(200)),
    (
        "/api/v1/runs",
        {"agent": "chat", "input": {}},
        but(logged_in(201, 401), auditor=403, stranger=403),
    ),
    ("/api/v1/runs/{waiting}", None, owner_or_team(200, 401)),
    ("/api/v1/runs/{waiting}/cancel", {}, but(owner_or_team(200, 401), auditor=403, stranger=404)),
    ("/api/v1/reviews", None, logged_in(200, 401)),
    ("/api/v1/reviews/{review}", None, owner_or_team(200, 401)),
    ("/api/v1/reviews/{review}/decisions", APPROVE, [401, 403, 403, 201, 403, 401, 403, 403, 404]),
    ("/api/v1/assess", {"tool": "safe"}, logged_in(200, 401)),
    ("/api/v1/actions", A_CALL, but(logged_in(201, 401), auditor=403, stranger=403)),
    ("/api/v1/actions/{action}", None, owner_or_team(200, 401)),
    ("/api/v1/actions/{action}/cancel", {}, [401, 200, 404, 403, 403, 401, 403, 403, 404]),
    ("/mcp", {}, anyone(404)),
    ("/mcp/files", {}, anyone(404)),
    ("/api/v1/actions/{action}/claim", {}, [401, 200, 404, 403, 403, 401, 403, 403, 404]),
    (
        "/api/v1/actions/{action}/outcome",
        {"status": "failed"},
        [401, 200, 404, 403, 403, 401, 403, 403, 404],
    ),
]


def routes(patterns=None, prefix=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(pattern.pattern).removeprefix("^")
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, route)
        else:
            yield route


@pytest.fixture
def world(desk, settings):
    settings.HITL_AGENTS = PROJECT
    desk.publish(POLICY)
    agent, boss = user("app", "agent"), user("boss", "admin")
    members = [user(name, groups=["finance"]) for name in ("member", "gone")]
    accounts = [agent, user("other", "agent"), members[0], user("outsider", groups=["support"])]
    accounts += [
        members[1],
        boss,
        user("auditor", "auditor", ["support"]),
        user("hr", groups=["hr"]),
    ]
    clients = [Client()]
    for account in accounts:
        clients.append(Client(headers={"Authorization": f"Bearer {issue_token(account, 'test')}"}))
        account.set_password("password")
        account.save()
        clients[-1].post("/login/", {"username": account.username, "password": "password"})
    User.objects.filter(username="gone").update(is_active=False)
    waiting = desk.start("caller", label())
    ids = {
        "waiting": waiting.pk,
        "review": desk.review(waiting).pk,
        "failed": desk.start("caller", call("nothing")).pk,
        "ended": desk.start("chat", {"messages": [["user", "Hello"]]}).pk,
        "action": external_actions.submit(agent, external_actions.Submission(**A_CALL)).pk,
        "switch": kill_switch.engage(boss, tool="unused").pk,
        "incident": log.open_incident(boss, log.Findings("It went wrong."), waiting).pk,
        "token": ApiToken.objects.get(user=agent).pk,
    }
    ids["grant"] = Grant.objects.create(
        review_id=ids["review"], given_by=boss, for_its_run=True, total=0, expires_at=timezone.now()
    ).pk
    return SimpleNamespace(clients=clients, ids=ids)


def status_for(client, address, body):
    """Whatever the request changes is undone, so that every caller meets the same state."""
    cookies = client.cookies.output(header="", sep=";", attrs=[])
    with transaction.atomic():
        as_json = {"content_type": "application/json"} if address.startswith("/api/") else {}
        reply = client.get(address) if body is None else client.post(address, body, **as_json)
        transaction.set_rollback(True)
    client.cookies.clear()
    client.cookies.load(cookies)
    return LOGIN if "/login/" in reply.get("Location", "") else reply.status_code


def test_each_caller_gets_what_the_table_says(world):
    wrong = {}
    for address, body, expected in TABLE:
        filled = body and {
            k: v.format(**world.ids) if isinstance(v, str) else v for k, v in body.items()
        }
        found = [status_for(c, address.format(**world.ids), filled) for c in world.clients]
        if found != expected:
            wrong[f"{address} {body}"] = dict(zip(CALLERS, found, strict=True))

    assert wrong == {}


def test_the_table_has_every_route_outside_admin(world):
    addresses = [address.format(**world.ids).partition("?")[0] for address, _, _ in TABLE]
    probes = ("/healthz", "/readyz", "/metrics")  # answered by middleware
    covered = {get_resolver().resolve(a).route for a in addresses if a not in probes}

    assert {route for route in routes() if not route.startswith("admin/")} - covered == set()


def test_every_admin_route_is_for_admins_alone(world):
    others = list(world.clients)
    admin = others.pop(CALLERS.index("admin"))
    stand_ins = {"uuid": str(world.ids["review"]), "int": "1", "path": "1"}
    for route in routes():
        if not route.startswith("admin/") or route in ("admin/login/", "admin/logout/"):
            continue
        address = re.sub(r"\(\?P<.*", "approvals/", route)
        address = "/" + re.sub(r"<(\w+):\w+>", lambda found: stand_ins[found[1]], address)
        for body in (None, {}):
            assert {status_for(client, address, body) for client in others} <= {LOGIN, 403}, address
            assert status_for(admin, address, body) != LOGIN, address
