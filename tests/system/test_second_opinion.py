"""Real workers ask a model on loopback."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import serious_violations
from tests.support.model_server import ModelServer, saying
from tests.support.waiting import wait_for

POLICY = """
second_opinion: {model: "openai:stand-in", timeout: 5m, blind_rate: 0}
rules:
  - name: checked
    when: tool == "issue_refund" && second_opinion < 0.05
    then: auto
    exempt: true
    cap: {per: args.customer_id, total: 300, within: 30d}
"""


def asking_for(order):
    return {"messages": [{"role": "user", "content": f"{order} is broken. Refund it."}]}


@pytest.mark.long("embedded")
def test_a_slow_answer_holds_up_no_other_run_and_reaches_a_reviewer(site, visit):
    def answer(request):
        if "ORD-5008" not in str(request):
            return saying(0.01)
        model.released.wait()
        return saying(0.93, "No photo of the fault was sent. [3]")

    with ModelServer() as model:
        model.reply = answer
        site.env |= model.env | {"HITL_EXAMPLES": "1"}
        site.start(concurrency=1)
        (site.folder / "policy.yaml").write_text(POLICY)
        site.hitl("policy", "import", "policy.yaml")
        slow = site.start_run("support_desk", asking_for("ORD-5008"))
        wait_for(lambda: model.requests, "the request")

        site.wait_for_run(site.start_run("support_desk", asking_for("ORD-5007")), "completed")
        assert site.open_reviews(slow) == []
        model.released.set()
        review = site.wait_for_review(slow)

    page = visit(site, "reviewer")
    page.goto(f"/reviews/{review['id']}/")
    assert serious_violations(page) == []
    page.get_by_role("link", name="The result of look_up_order").click()
    expect(page.locator(":target")).to_contain_text("Office chair", use_inner_text=True)
    page.get_by_role("button", name="Reject with this reason").click()
    assert "No photo" in str(site.wait_for_run(slow, "completed")["state"]["messages"])
