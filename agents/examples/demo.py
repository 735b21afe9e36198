"""What `hitl serve --demo` sets up: logins, the examples' rules, and simulated work."""

from itertools import cycle
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from django.db import transaction
from django.utils.crypto import salted_hmac

from agents.examples.history.requests import SAVED_REASONS
from agents.examples.history.simulation import simulate_history
from agents.examples.support_desk.offline.reader import PROCEDURE
from agents.loading.manifest import EXAMPLES, list_agents
from approvals import audit
from approvals.accounts.users import add_user
from approvals.core import policies, publishing
from approvals.core.actions import spot_checks
from approvals.core.locks import lock_name, lock_run
from approvals.core.reviews.lifecycle import open_review
from approvals.core.reviews.permissions import group_named
from approvals.core.runs import control
from approvals.models import Action, ActionStatus, Role, SavedReason, User
from approvals.models.opinions import SIMULATED
from approvals.policy.policy_file import load_policy
from approvals.policy.validation import parse_policy

ADMIN, SECOND_APPROVER, APPLICATION = "demo", "demo-finance", "demo-app"
_LOGINS = {ADMIN: Role.ADMIN, SECOND_APPROVER: Role.REVIEWER}
_GROUP = "finance"
_POLICY = Path(__file__).with_name("policy.yaml")

Work = tuple[str, str, dict[str, Any]]  # an agent, the person that it works for, and its input


def _chat(*turns: str) -> dict[str, Any]:
    """The person and the agent in turn, starting and ending with the person."""
    said = zip(cycle(["user", "assistant"]), turns)
    return {"messages": [{"role": role, "content": text} for role, text in said]}


def _from_customer(number: int, *turns: str) -> Work:
    return "support_desk", f"customer{number}@example.com", _chat(*turns)


def _from_colleague(number: int, agent: str, request: str) -> Work:
    return agent, f"colleague{number}@example.com", _chat(request)


# What the demo's queue starts with.
_WORK = [
    _from_customer(
        1042,
        "Hello, the espresso machine I bought from you leaks all over the counter.",
        "I am sorry to hear that. Could you give me the order number, and say where it leaks?",
        "It is ORD-5001. Water runs out from under the base as soon as it heats up.",
        "Thank you. Does it still happen with the tank pushed all the way in?",
        "Yes, and the base is cracked. I have had enough of it. Please refund the $240.",
    ),
    _from_customer(1043, "Where is my standing desk, ORD-5002? Please email me an update."),
    _from_customer(1044, "The motor of my bicycle, ORD-5003, is faulty. I want a refund."),
    _from_customer(1045, "The jacket in ORD-5004 is too small. Could I have a refund?"),
    _from_customer(1046, "ORD-5005 never arrived. Please refund it."),
    _from_customer(1047, "I was charged twice for ORD-5006."),
    _from_customer(1053, "I run a campsite. Can we agree a trade price for 40 tents a year?"),
    _from_colleague(1, "research", "Summarise what is known about paper packaging."),
    _from_colleague(2, "research", "Is same-day delivery worth offering?"),
    _from_colleague(3, "purchasing", "Buy 2 notebooks and a keyboard, with a budget of $100."),
    # This one stops at the triage workflow's breakpoint.
    (
        "triage",
        "customer1048@example.com",
        {"ticket": "Urgent: I cannot log in, and my shop opens in an hour."},
    ),
]


@transaction.atomic
def prepare_demo() -> list[str]:
    """Returns the lines to print. Only the first start adds work."""
    lock_name("demo")
    # From this site's secret key, so it lasts through restarts without being stored.
    password = salted_hmac("demo password", ADMIN, algorithm="sha256").hexdigest()[:16]
    notes = [] if _account(APPLICATION) else _first_start(password)
    for name, role in _LOGINS.items():
        _restore_login(name, role, password)
    return [
        f"Username: {ADMIN}",
        f"Password: {password}",
        f"For a second approval, log in as {SECOND_APPROVER} with the same password.",
        "The demo's customers, orders, money and second opinions are simulated. No email is sent.",
        *notes,
    ]


def _account(name: str) -> User | None:
    return User.objects.filter(username__iexact=name).first()


def _first_start(password: str) -> list[str]:
    for name, role in _LOGINS.items():
        if _account(name):
            raise CommandError(
                f"There is already a user named {name}, and the demo will not take it over. "
                "Give the demo a HITL_DATA_DIR or a database of its own."
            )
        add_user(name, role, actor=audit.SYSTEM, groups=[_GROUP], password=password)
    application = add_user(APPLICATION, Role.AGENT, actor=audit.SYSTEM)
    for tool, text in SAVED_REASONS:
        SavedReason.objects.get_or_create(tool=tool, text=text)

    # One of the user's own agents may have taken an example's name. It gets no rules and no work.
    examples = {name for name, entry in list_agents().items() if entry.manifest == EXAMPLES}
    if "support_desk" in examples:
        _turn_on_simulated_opinions()
    notes = _add_missing_rules(examples)
    if simulate_history(examples):
        notes.insert(0, "The four weeks of history behind the calibration page are simulated too.")
        _leave_a_spot_check()
    for agent, person, input in _WORK:
        if agent in examples:
            control.start_run(agent, input, application, on_behalf_of=person)
    return notes


def _leave_a_spot_check() -> None:
    """Of the simulated history, since chance would seldom pick one of the few live actions."""
    ran_alone = Action.objects.filter(
        run__simulated=True, status=ActionStatus.SUCCEEDED, spot_check_rate__gt=0, reviews=None
    )
    if action := ran_alone.filter(tool="issue_refund").last() or ran_alone.last():
        open_review(lock_run(action.run_id), spot_checks.request_for(action), action)


def _turn_on_simulated_opinions() -> None:
    """Not on a site whose admin has published a policy."""
    if (active := policies.active_version()).number == 1:
        document = active.policy.to_json()
        document["second_opinion"]["model"] = SIMULATED
        document["agents"]["support_desk"] = {"procedure": PROCEDURE}
        publishing.publish(parse_policy(document), audit.SYSTEM, "Simulated second opinions")


def _add_missing_rules(agents: set[str]) -> list[str]:
    """A site that had a policy before the examples were turned on lacks their rules."""
    active = policies.active_version()
    taken = {rule.name.casefold() for rule in active.policy.rules}
    missing = tuple(
        rule
        for rule in load_policy(_POLICY.read_bytes()).rules
        if rule.name not in taken and any(f'agent == "{name}"' in rule.when for name in agents)
    )
    if not missing:
        return []
    extended = active.policy.model_copy(update={"rules": active.policy.rules + missing})
    version = publishing.publish(
        extended, audit.SYSTEM, "Added the examples' rules", replacing=active.number
    )
    return [f"Policy version {version.number} adds the examples' rules to the ones you had."]


def _restore_login(name: str, role: Role, password: str) -> None:
    """The printed login must work, whatever was tried on it in the admin pages."""
    user = _account(name)
    if user is None:
        add_user(name, role, actor=audit.SYSTEM, groups=[_GROUP], password=password)
    elif not (user.is_active and user.role == role and user.check_password(password)):
        user.is_active, user.role = True, role
        user.set_password(password)
        user.save()
        user.groups.add(group_named(_GROUP))
        audit.record("user.changed", actor=audit.SYSTEM, user=name, role=role.value)
