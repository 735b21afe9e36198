import io

import pytest
from django.core.management import call_command

from approvals.accounts.users import change_user
from approvals.core import policy_changes
from approvals.core.drafts import current_draft
from approvals.core.policies import active_policy, active_version
from approvals.models import AuditEvent, DraftChange, KillSwitch, PolicyProposal


@pytest.fixture(autouse=True)
def _required(first, second):
    first.set("second_admin", "on")
    first.publish()
    assert (active_version().number, active_policy().second_admin) == (2, True)


def settle(admin, **button):
    return admin.post(f"policy/proposals/{PolicyProposal.objects.first().pk}/", button)


def test_a_draft_is_published_once_another_admin_agrees(first, second):
    first.set("confirm_from", "50")

    assert "You proposed this" in first.publish(comment="Fewer clicks").text
    first.publish()
    assert "another admin must agree" in settle(first).text
    assert (active_version().number, PolicyProposal.objects.count()) == (2, 1)

    told = ["waits for a second admin" in a.client.get("/").text for a in (first, second)]
    assert told == [False, True]
    assert "Confirm twice from" in second.open("policy/proposals/").text
    settle(second)
    version = active_version()
    assert (version.policy.confirm_from, version.comment) == (50, "Fewer clicks")
    assert (version.published_by, version.authors) == ("admin-b", {"confirm_from": "admin-a"})
    assert AuditEvent.objects.get(kind="policy.agreed").data["proposed_by"] == "admin-a"
    assert not DraftChange.objects.exists()


def test_what_is_drafted_after_proposing_is_not_published_with_it(first, second):
    first.set("confirm_from", "50")
    first.publish()
    first.set("session_spend_cap", "9000")

    settle(second)

    assert (active_policy().session_spend_cap, [*current_draft().changes]) == (
        5,
        ["session_spend_cap"],
    )


def test_two_admins_who_each_publish_the_same_draft_have_agreed(first, second):
    first.set("confirm_from", "50")
    first.publish()

    second.publish()

    assert (active_policy().confirm_from, PolicyProposal.objects.count()) == (50, 0)


@pytest.mark.parametrize("way", ["turning it off", "rollback", "import", "a review's page"])
def test_there_is_no_other_way_to_publish(first, second, way, tmp_path):
    if way == "turning it off":
        first.set("second_admin", "")
        first.publish()
    elif way == "rollback":
        first.post("approvals/policyversion/1/roll-back-from/2/")
    elif way == "import":
        (tmp_path / "p.yaml").write_text("confirm_from: 50")
        call_command("policy", "import", tmp_path / "p.yaml", stdout=(said := io.StringIO()))
        assert "until a second admin agrees" in said.getvalue()
    else:
        policy_changes.change_entry("tools", "pay", lambda _: {"resumable": True}, first.user, "")

    assert active_version().number == 2
    settle(second)
    assert active_version().number == 3


def test_a_proposal_lapses_with_its_version_or_its_admin(first, second):
    for amount in ("50", "60"):
        first.set("confirm_from", amount)
        first.publish()
    change_user(first.user, "test", {"role": "reviewer"})
    assert "no longer an admin" in settle(second).text
    change_user(first.user, "test", {"role": "admin"})

    settle(second)

    assert "Another version has been published" in settle(second).text
    settle(second, drop="")
    assert (active_policy().confirm_from, PolicyProposal.objects.count()) == (50, 0)


def test_stopping_agents_waits_for_nobody(first):
    first.post("/kill-switch/")

    assert KillSwitch.objects.engaged().exists()
