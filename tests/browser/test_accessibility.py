from tests.support.browser import faults_when_unfolded
from tests.support.work import SHIPMENT, call, label, refund


def test_every_page_passes_axe_in_both_themes_and_fits_a_phone(workbench, visit, waiting):
    chat = [["user", "Hello\u202e " + "long" * 60], ["assistant", "Hi"]]
    decided = waiting(refund(240) | {"messages": chat})
    workbench.decide(decided, args=refund(180)["args"])
    run = workbench.wait_for_run(decided["run"], "completed")["id"]
    failed = workbench.wait_for_run(workbench.start_run("caller", {}), "failed")["id"]
    duplicate, quick = waiting(refund(240)), waiting(label("word " * 80))
    others = [
        waiting(call("ship", **SHIPMENT)),
        waiting({"args": {"choices": ["north", "south"]}}, "asker"),
        *(waiting({}, agent) for agent in ("writer", "quitter", "noter")),
    ]
    page, found = visit(workbench, "admin"), []

    def check():
        found.extend(faults_when_unfolded(page))

    page.get_by_role("button", name="Stop all agents").click()
    addresses = [
        "/",
        "/?q=nothing",
        "/history/",
        "/audit/",
        "/runs/",
        "/agents/",
        "/agents/noter/start/",
    ]
    addresses += [f"/runs/{run}/", f"/runs/{run}/compare/?from=0&to=1", f"/runs/{failed}/"]
    addresses += [review["page"] for review in (decided, quick, *others, duplicate)]
    for address in addresses:
        page.goto(address)
        check()
    page.locator("#edit").get_by_label("Amount").fill("180")
    page.get_by_role("button", name="Approve with your changes").click()
    page.get_by_role("button", name="Yes, approve").wait_for()
    check()
    page.get_by_role("button", name="Switch off").click()
    page.goto("/")
    page.get_by_role("checkbox").check()
    page.get_by_role("button", name="Reject selected").click()
    page.get_by_role("heading", name="Reject 1 review").wait_for()
    check()
    for address in ("/api/v1/docs", "/nowhere/", "/login/"):
        page.goto(address)
        check()

    assert found == []
