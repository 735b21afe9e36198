"""Replaying a team's own log, which has none of an export's timings."""

import gc
import tracemalloc
from datetime import UTC, datetime, timedelta

from approvals.insights.backtest.comparison import Comparison, replay_both
from approvals.insights.backtest.history import Line
from approvals.policy.policy_file import load_policy
from tests.approvals.insights.backtest.logs import line, parsed

TOOLS = """
tools:
  refund: {cost: args.amount}
  search: {cost: 2, reversibility: reversible, impact: internal}
  tag: {reversibility: reversible, impact: limited, confidence: 1}
"""
CAPPED = f"""{TOOLS}
rules:
  - name: small
    when: tool == "refund" && args.amount <= 100
    then: auto
    exempt: true
    cap: {{per: on_behalf_of, total: 200, within: 30d}}
"""
START = datetime(2027, 1, 1, tzinfo=UTC)


def refund(amount, day=None, **more):
    at = None if day is None else (START + timedelta(days=day)).isoformat()
    return line(args={"amount": amount}, on_behalf_of="ana", at=at, **more)


def tiers(policy, lines):
    policy = load_policy(policy)
    return [o.after.tier for o in replay_both(((x, None) for x in parsed(lines)), policy, policy)]


def compare(before, after, lines):
    before, after = load_policy(before), load_policy(after)
    comparison = Comparison(after, {"quick": 36, "full": 360})
    for outcome in replay_both(((x, None) for x in lines), before, after):
        comparison.add(outcome)
    return comparison.report()


def test_a_cap_fills_and_empties_with_time():
    lines = [refund(100, day) for day in (0, 1, 29, 30, 30.5)]
    assert tiers(CAPPED, lines) == ["auto", "auto", "full", "auto", "full"]


def test_without_times_a_cap_never_empties_and_daily_figures_are_left_out():
    report = compare(TOOLS, CAPPED, parsed([refund(100)] * 3))
    assert (report.after.tiers["auto"], report.after.reviews_a_day) == (2, None)
    assert "never leaves a cap's period" in report.notes[0]


def test_a_review_that_nobody_made_restarts_the_session_spend():
    policy = TOOLS + "thresholds: {auto_below: 0.69}"
    assert tiers(policy, [line("search")] * 6) == ["auto", "auto", "full"] * 2


def test_only_real_clean_approvals_establish_a_pattern():
    clean = line("tag", on_behalf_of="ana", verdict="approved")
    assert tiers(TOOLS, [clean] * 4)[-1] == "auto"
    for other in ({"verdict": None}, {"verdict": "rejected"}, {"edited_args": {"a": 1}}):
        assert tiers(TOOLS, [clean, clean, clean | other, clean])[-1] == "quick"


def test_a_level_is_earned_from_the_runs_in_the_log():
    lines = [refund(20, run=f"r{n}", verdict="approved") for n in range(5)]
    tag = line("tag", on_behalf_of="Ana", run="last")
    assert tiers(TOOLS, [*lines[:4], tag])[-1] == "quick"
    assert tiers(TOOLS, [*lines, tag])[-1] == "auto"


def test_the_report_adds_up_what_would_change():
    lines = [
        refund(30, 0, verdict="rejected", reason="Already refunded"),
        refund(10, 1, verdict="approved", incident=True),
        refund(50, 2, verdict="approved", edited_args={"amount": 5}),
        refund(20, 3),
        refund(500, 4, verdict="rejected"),
    ]
    report = compare(TOOLS, CAPPED, parsed(lines))
    before, after = report.before, report.after
    assert (before.reviews_a_day, before.reviewer_hours, before.money_unreviewed) == (1.25, 0.5, 0)
    assert (after.reviews_a_day, after.reviewer_hours, after.money_unreviewed) == (0.25, 0.1, 110)
    assert (after.rejected_passing, after.incidents_passing, after.edited_passing) == (1, 1, 1)
    assert (report.rejected, report.changed, report.unjudged_now_passing) == (2, 4, 1)
    assert [(miss.number, miss.reason) for miss in report.misses] == [
        (2, ""),
        (1, "Already refunded"),
    ]


def test_a_log_out_of_time_order_is_pointed_out():
    report = compare(TOOLS, CAPPED, parsed([refund(1, 5), refund(1, 2)]))
    assert "Sort the history" in report.notes[0]


def test_memory_does_not_grow_with_the_history():
    def peak(count):
        lines = (refund(9, n, run=f"r{count}-{n}", verdict="rejected") for n in range(count))
        tracemalloc.start()
        compare(TOOLS, CAPPED, map(Line.model_validate, lines))
        _, highest = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return highest

    # A full collection empties Python's free lists, whose refilling would count as growth.
    gc.collect()
    peak(2_500)
    assert peak(2_000) < 1.5 * peak(200)
