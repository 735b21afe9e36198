"""The page's figures, against a plain count of the same rows."""

from collections import Counter
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.db import connection, transaction
from django.http import QueryDict
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from agents.examples.history.simulation import simulate_history
from agents.loading.manifest import EXAMPLES
from approvals.core.reviews.deadlines import pass_deadlines
from approvals.core.reviews.decisions import Ballot, decide
from approvals.core.reviews.lifecycle import reopen
from approvals.insights.calibration import tallies
from approvals.insights.calibration.counts import Selection
from approvals.insights.calibration.report import Report
from approvals.models import Action, Decision, Review, Run, Tally
from approvals.values.changes import same
from approvals.views.forms.filters import HistoryFilters, RunFilters
from tests.support.desk import user
from tests.support.pages import open_page


@pytest.fixture
def history(db, settings):
    settings.HITL_STARTING_POLICY = EXAMPLES.with_name("policy.yaml")
    simulate_history({"support_desk", "research", "purchasing"})


def catch_up():
    while tallies.tally_next_day():
        pass


def text(address="/calibration/"):
    return open_page(address).text_of("#live")


def outcome_of(review):
    if review.status != "approved":
        return review.status
    return "clean" if same(review.action.args, review.action.proposed_args) else "edited"


def test_the_figures_match_a_plain_count(history):
    since = timezone.now().date() - timedelta(days=20)
    approvals = Review.objects.filter(kind="approval").select_related("action")
    closed = [r for r in approvals if r.closed_at.date() >= since]
    decided = [r for r in closed if r.status != "expired"]
    actions = [a for a in Action.objects.all() if a.created_at.date() >= since]
    votes = list(Decision.objects.filter(review__in=decided).exclude(verdict="edit"))
    catch_up()

    report = Report(Selection(since))

    assert Counter((r.tool, outcome_of(r)) for r in closed) == Counter(
        {
            (tool.selection.tool, outcome): figure.total
            for tool in report.tools
            for outcome, figure in tool.outcomes.items()
        }
    )
    assert report.overall.share_alone == sum(a.tier == "auto" for a in actions) / len(actions)
    assert report.overall.seconds == pytest.approx(sum(vote.seconds or 60 for vote in votes))
    assert sum(day.alone + day.reviewed for day in report.activity[1]) == len(actions)
    unsure = [r for r in decided if 0.6 <= float(r.action.assessment.facts.confidence) < 0.75]
    assert report.by_confidence[1].rate.value == sum(r.status == "rejected" for r in unsure) / len(
        unsure
    )
    assert report.by_score[-1].decided.total == sum(r.score >= 0.9 for r in decided)
    waits = sorted(r.closed_at - r.created_at for r in decided)
    assert report.median_wait == "5 to 30 min"
    assert timedelta(minutes=5) <= waits[len(waits) // 2] < timedelta(minutes=30)
    reasons = Counter(r.reason for r in decided if r.status == "rejected")
    assert (report.reasons[0].name, report.reasons[0].figure.total) == reasons.most_common(1)[0]
    amounts = sum(
        r.action.args.get("amount") != r.action.proposed_args.get("amount") for r in decided
    )
    assert (report.fields[0].name, report.fields[0].figure.total) == ("amount", amounts)
    ratings = [
        run.rating for run in Run.objects.exclude(rating=None) if run.created_at.date() >= since
    ]
    assert report.mean_rating == pytest.approx(sum(ratings) / len(ratings))
    assert {person.name for person in report.reviewers if person.signs} == {"simulated-reviewer-3"}


def test_every_figure_links_to_exactly_what_it_counts(history):
    catch_up()
    listed = {
        "/history/": lambda f: HistoryFilters(*f).reviews(),
        "/runs/": lambda f: RunFilters(*f).runs(),
    }

    for address in ("/calibration/", "/calibration/?days=7&agent=support_desk&tool=issue_refund"):
        page = open_page(address)
        links = {(a["href"], a.get_text().split()[0]) for a in page.html.select("#live a")}
        figures = {(urlsplit(href), int(n)) for href, n in links if n.isdecimal()}
        figures = {(link, n) for link, n in figures if link.path in listed}
        assert len(figures) > 15
        for link, shown in figures:
            assert listed[link.path]((QueryDict(link.query), user("reviewer"))).count() == shown, (
                link
            )

    streak = page.html.find("a", string=lambda words: words and "in a row" in words)
    assert f"{streak.get_text().split()[0]} closed" in open_page(streak["href"]).text
    assert "Only these: one streak" in open_page(streak["href"]).text


def test_tallies_change_no_figure_and_no_number_of_queries(history):
    def look():
        client = open_page("/history/").client
        with CaptureQueriesContext(connection) as queries:
            client.get("/calibration/")
        return text(), len(queries)

    counted_live = look()
    tallies.tally_up()
    partly = look()
    catch_up()

    assert Tally.objects.dates("day", "day").count() == 28
    assert counted_live[0] == partly[0] == look()[0]
    assert max(counted_live[1], partly[1], look()[1]) < 35
    assert "Simulated history" in partly[0]
    assert "Simulated history" not in text("/calibration/?days=1")


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Runs with TEST_DATABASE=postgres")
def test_the_page_copes_with_statistics_from_when_the_tables_were_empty(history):
    with connection.cursor() as cursor:
        cursor.execute(
            "UPDATE pg_class SET reltuples = 0, relpages = 100 "
            "WHERE relname LIKE 'approvals%' AND relkind = 'r'"
        )
        assert "Simulated history" in text()
        cursor.execute("SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables")
        (rows_read,) = cursor.fetchone()

    assert rows_read < 2 * Action.objects.count() ** 2


def test_a_day_is_counted_once_as_it_goes_on_and_again_if_a_review_reopens(lab, time_machine):
    def clean():
        tallies.tally_up()
        return Report(Selection()).overall.outcomes["clean"].total

    time_machine.move_to("2027-03-01T23:10:00Z")
    for decided in (1, 2, 3):  # the last is after midnight
        review = lab.call("tag_ticket").reviews.get()
        decide(review.pk, user("reviewer"), Ballot("approve", 1))
        assert clean() == decided
        time_machine.shift(timedelta(minutes=30))
        assert clean() == decided
    assert sum(Tally.objects.filter(measure="held").values_list("total", flat=True)) == 3

    with transaction.atomic():
        reopen(Review.objects.first(), "The graph could not take it")

    assert clean() == 2


def test_pace_comes_from_the_times_of_votes(lab, time_machine):
    time_machine.move_to("2027-03-01T09:00:00Z", tick=False)
    actions = [lab.call("tag_ticket") for _ in range(6)]

    for action, seconds in zip(actions, (3_600, 2, 4, 40, 1, 1), strict=True):
        time_machine.shift(seconds)
        lab.decide(action, "reject" if action is actions[-1] else "approve")

    paces = [(None, 0), (2, 1), (4, 2), (40, 0), (1, 1), (1, 0)]
    assert list(Decision.objects.values_list("seconds", "streak")) == paces
    assert Report(Selection()).overall.seconds == 60 + 48


def test_awkward_reasons_and_fields_stay_text_and_find_their_reviews(lab):
    reason = "<script>x</script> & 100% \u202e\n" + "long " * 40
    lab.decide(lab.call("tag_ticket"), "reject", reason=reason)
    lab.decide(lab.call("tag_ticket"), args={"label": "calm", "sure": 1})

    page = open_page("/calibration/")

    assert not page.html.select("main script")
    report = Report(Selection())
    assert [line.name for line in report.fields] == ["label"]
    for line in (*report.reasons, *report.fields):
        assert "1 closed" in text(line.figure.link)


def test_no_data_gets_an_explanation(lab):
    assert "Nothing to measure yet" in text()
    assert "Nothing to check" in text("/spot-checks/")
    assert "No incidents" in text("/incidents/")

    lab.call("search")
    assert text().count("Unknown so far") == 2
    assert "Nothing to measure No agent called a guarded tool that matches" in text(
        "/calibration/?tool=x"
    )

    lab.decide(lab.call("tag_ticket"))
    assert "It takes 9 more decisions" in text()


def test_a_tool_whose_reviews_all_expired_has_no_rate(lab, time_machine):
    lab.call("tag_ticket")
    time_machine.move_to(timezone.now() + timedelta(days=200))
    pass_deadlines()

    assert "1 expired No decisions" in text()
    assert "Actions every 7 days" in text("/calibration/?days=all")


@pytest.mark.parametrize(
    ("address", "named"),
    [
        ("/calibration/?days=0", "days"),
        ("/calibration/?days=soon", "days"),
        ("/history/?since=31.1.2027", "since"),
        ("/history/?streak=99999999999999999999999", "streak"),
        ("/history/?vote=maybe", "vote"),
        ("/runs/?rating=five", "rating"),
    ],
)
def test_a_bad_filter_is_named(db, address, named):
    page = open_page(address)

    assert (page.status, f"{named}:" in page.text) == (422, True)
