"""A site with no agents leads its admin to a first decision."""

from approvals.models import Run
from tests.agents.kit import HELLO, Bank, agent_calling, returning
from tests.support.api import Api
from tests.support.desk import user
from tests.support.pages import open_page


def sample(desk):
    open_page("/", user("admin", "admin")).press("Try")
    return desk.work(Run.objects.first())


def test_the_sample_goes_through_the_gate_and_takes_an_edit(desk):
    admin, run = user("admin", "admin"), sample(desk)

    review = open_page("/", admin).follow("[data-open]")
    review.press("Approve", {"args.amount": "180"}).press("Yes, approve $180.00")
    desk.work(run)

    assert "Make a first decision Done" in (queue := open_page("/", admin)).text
    assert "I have refunded $180.00 on ORD-1001." in queue.follow(".first-steps a").text
    assert "Connect your own agent" in open_page("/agents/", admin).text


def test_its_conversation_can_go_on(desk):
    run = desk.decide(desk.review(sample(desk)), "reject", reason="Too late.")
    assert desk.state(run)["messages"][-1]["content"] == "I cannot refund this order. Too late."

    open_page(run, user("admin", "admin")).press("Send", {"message": "Please?"})

    assert desk.work(Run.objects.first()).status == "waiting"


def test_a_second_press_starts_no_second_sample(desk):
    page = open_page("/", user("admin", "admin"))
    page.press("Try")
    page.press("Try")
    assert Run.objects.count() == 1


def test_the_steps_name_a_listed_agent_and_end_with_its_first_run(desk):
    desk.add_agent(returning(lambda: 1), "billing")
    assert "Start billing" in open_page("/", user("admin", "admin")).text
    assert "Get started" not in open_page("/", user("reviewer")).text

    desk.start("billing")

    assert "Get started" not in open_page("/", user("admin")).text


def test_the_login_page_says_how_to_add_the_first_person(db, client):
    assert "hitl adduser" in client.get("/login/").text
    user("admin", "admin")
    assert "hitl adduser" not in client.get("/login/").text


def test_the_agents_page_has_those_elsewhere_and_names_the_tools_that_nothing_guards(desk):
    def wire(amount: int) -> str:
        """Wire it."""

    admin = user("admin", "admin")
    desk.start(agent_calling([Bank().pay, wire]), HELLO)
    Api(user("app", "agent")).post("/actions", {"agent": "billing", "tool": "refund", "args": {}})
    page = open_page("/agents/").text
    assert "billing Runs elsewhere" in page
    assert "Not guarded: wire. These run with no review" in page
    assert "runs with no review" in open_page("/admin/policy/tools/", admin).text

    desk.publish("agents: {agent: {policy_decides: true}}")
    assert "Not guarded" not in open_page("/agents/").text
    assert "runs with no review" not in open_page("/admin/policy/tools/", admin).text
