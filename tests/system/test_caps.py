from pathlib import Path

from tests.approvals.policy.lab import REFUND_RULES


def test_of_six_simultaneous_refunds_under_a_cap_exactly_two_run_alone(site, mode, ledger):
    site.env["HITL_AGENTS"] = str(Path(__file__).parent / "refunds" / "langgraph.json")
    site.start(workers=2, concurrency=3 if mode else 6)
    (site.folder / "policy.yaml").write_text(REFUND_RULES)
    site.hitl("policy", "import", "policy.yaml")

    for customer in ("C-1", "C-2", "C-3"):
        order = {"ledger": str(ledger.path), "customer_id": customer, "together": 6}
        runs = [site.start_run("refunds", order) for _ in range(6)]
        ends = {run: site.wait_for_run(run, "completed", "waiting")["status"] for run in runs}

        assert sorted(ends.values()) == ["completed"] * 2 + ["waiting"] * 4
        assert ledger.lines().count({"customer_id": customer, "amount": 99}) == 2
        reasons = [review["reasons"][0] for run in runs for review in site.open_reviews(run)]
        assert ["has had $198.00 of $200.00" in reason for reason in reasons] == [True] * 4

    workers = {file.read_text() for file in site.folder.glob("C-*")}
    assert len(workers) == (2 if mode else 1)
