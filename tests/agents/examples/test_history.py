from datetime import timedelta

from django.utils import timezone

from agents.examples.demo import prepare_demo
from approvals.core.policies import active_policy
from approvals.insights.backtest.stored import replay_stored
from approvals.models import Action, Incident, Review, Run, Trust, User


def test_the_history_is_what_the_gate_would_have_stored_and_leaves_today_alone(examples):
    prepare_demo()
    policy, stored = active_policy(), {str(a.pk): a.assessment for a in Action.objects.all()}

    replayed = {outcome.line.id: outcome.after for outcome in replay_stored(policy, policy)}

    def gist(assessments):
        return {pk: (a.tier, a.basis, a.reasons) for pk, a in assessments.items()}

    assert gist(replayed) == gist(stored)
    assert {a.basis for a in stored.values()} >= {"score", "trust", "pattern", "exemption"}
    assert [review.kind for review in Review.objects.filter(status="open")] == ["spot_check"]
    assert not Action.objects.filter(tool="buy_item", created_at__gt=timezone.now() - timedelta(1))
    assert {run.started_by.username for run in Run.objects.filter(simulated=True)} == {
        "simulated-app"
    }
    assert not User.objects.filter(username__startswith="simulated-", is_active=True)
    suspensions = sum(Trust.objects.values_list("open_incidents", flat=True))
    assert suspensions == Incident.objects.open().count() > 0


def test_a_site_with_actions_of_its_own_gets_no_simulated_ones(examples):
    examples.say("Where is ORD-5002?")

    prepare_demo()

    assert not Run.objects.filter(simulated=True).exists()
