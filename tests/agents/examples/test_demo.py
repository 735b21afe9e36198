import pytest
from django.contrib.auth import authenticate
from django.core.management import CommandError
from langgraph.graph import START, MessagesState, StateGraph

from agents.examples.demo import prepare_demo
from agents.examples.history import simulation
from agents.loading.manifest import list_agents
from approvals.core.policies import active_policy, active_version
from approvals.models import Opinion, Review, Run, User
from approvals.policy.evaluator import assess
from approvals.policy.facts import Call, Declaration
from approvals.views.reviews.rows import arguments_of
from tests.support.desk import user
from tests.support.opinions import let_a_worker_ask, submit
from tests.support.pages import open_page


@pytest.fixture(autouse=True)
def _short_history(monkeypatch):
    monkeypatch.setattr(simulation, "DAYS", 2)


def test_a_restart_mends_a_login_that_was_changed(examples, rf):
    prepare_demo()
    runs = Run.objects.count()
    User.objects.filter(username="demo").update(is_active=False, role="agent", password="!")

    password = prepare_demo()[1].removeprefix("Password: ")

    assert authenticate(rf.post("/"), username="demo", password=password).role == "admin"
    assert Run.objects.count() == runs


def test_the_demo_opens_with_a_spot_check_and_a_breakpoint(examples):
    prepare_demo()

    paused = examples.desk.work(Run.objects.get(agent="triage"))
    check = Review.objects.open_spot_checks().get()

    assert examples.review(paused).kind == "breakpoint"
    assert (check.action.tier, check.run.simulated, check.is_overdue) == ("auto", True, False)


def test_simulated_refunds_read_like_live_ones(examples):
    prepare_demo()

    refunds = Review.objects.filter(tool="issue_refund", kind="approval")

    assert {arguments_of(review)["Reason"][0].isupper() for review in refunds} == {True}


def test_the_demo_does_not_take_over_someones_account(examples):
    user("Demo-Finance")

    with pytest.raises(CommandError, match="already a user named demo-finance"):
        prepare_demo()

    assert [*User.objects.values_list("username", flat=True)] == ["Demo-Finance"]


def test_the_demo_adds_its_rules_to_an_earlier_policy_once(examples):
    examples.desk.publish("session_spend_cap: 2")

    assert "Policy version 3 adds" in prepare_demo()[-1]
    assert active_policy().session_spend_cap == 2
    assert "large-refund" in [rule.name for rule in active_policy().rules]

    examples.desk.publish("session_spend_cap: 2")
    prepare_demo()
    assert (active_version().number, active_policy().rules) == (4, ())


def test_an_agent_that_took_an_examples_name_gets_no_demo_work_or_rules(examples, settings):
    settings.HITL_STARTING_POLICY = None
    own = StateGraph(MessagesState).add_node("reply", lambda _: {}).add_edge(START, "reply")
    examples.desk.add_agent(own.compile(), "support_desk")

    prepare_demo()

    assert {run.agent for run in Run.objects.all()} == {"research", "purchasing", "triage"}
    assert [rule.name for rule in active_policy().rules] == ["small-purchase", "modest-purchase"]


@pytest.mark.parametrize(
    ("tool", "amount"), [("issue_refund", 20), ("issue_refund", 2000), ("buy_item", 5)]
)
def test_the_examples_rules_leave_other_agents_alone(examples, tool, amount):
    args = {"customer_id": "C-1", "amount": amount, "reason": "defective"}
    call = Call(tool, args, "mine", declared=Declaration(cost="args.amount"))

    assessment = assess(active_policy(), call)

    assert (assessment.tier, assessment.rules) == ("full", ())


@pytest.mark.parametrize(
    ("agent", "text"), [("support_desk", "Refund ORD-5007, broken"), ("purchasing", "a pen")]
)
def test_without_the_examples_rules_no_money_moves_alone(examples, settings, agent, text):
    settings.HITL_STARTING_POLICY = None

    assert examples.review(examples.say(text, agent)).kind == "approval"


def test_each_sample_of_the_start_form_leads_where_it_should(examples):
    def outcome(agent, sample):
        run = examples.say(sample, agent)
        if run.status == "completed":
            return f"ran {examples.calls(run)[-1][0]}"
        return examples.review(run).tool or examples.review(run).kind

    assert {
        agent: [outcome(agent, sample) for sample in list_agents()[agent].samples]
        for agent in ("support_desk", "research", "purchasing")
    } == {
        "support_desk": [
            "ran issue_refund",
            "issue_refund",
            "send_email",
            "cancel_order",
            "change_card",
            "question",
        ],
        "research": ["output", "paid_search", "question"],
        "purchasing": ["buy_item", "ran buy_item"],
    }


def test_its_opinions_are_marked_as_simulated_and_spare_a_sites_own_agents(examples, model):
    prepare_demo()
    review = examples.review(examples.say("ORD-5008 is broken. Refund it."))
    own = submit()
    let_a_worker_ask()

    page = open_page(review).text_of("#opinion")
    assert ("Simulated: a fault over $120 needs a photo" in page, model.requests) == (True, [])
    assert {why.partition(":")[0] for why in Opinion.objects.values_list("why", flat=True)} == {
        "Simulated"
    }
    assert "Simulated opinions" in open_page("/second-opinion/").text
    assert own.reviews.get().opinion is None
