import pytest
from django.core.management import CommandError, call_command

from approvals.core import drafts
from approvals.core.policies import active_policy, active_version
from approvals.models import AuditEvent
from approvals.policy.policy_file import load_policy
from tests.approvals.policy.lab import REFUND_RULES
from tests.support.desk import user

pytestmark = pytest.mark.django_db
FILE = f"""
thresholds: {{auto_below: 0.25}}
agents:
  shop:
    answers: {{Sí: {{approved: true}}, No: " no "}}
    breakpoint: {{reject: {{}}}}
tools:
  refund: {{cost: args.amount, tags: []}}
{REFUND_RULES}"""


@pytest.fixture
def run(tmp_path, capsys):
    def policy(command, text=None):
        file = tmp_path / "policy.yaml"
        file.write_text(text or "", encoding="utf-8")
        call_command("policy", command, *([] if text is None else [str(file)]))
        return capsys.readouterr()

    return policy


def test_an_export_imports_to_the_same_policy_and_the_same_text(run):
    assert run("import", FILE).out.startswith("Published version 2.\n")
    exported = run("export").out

    run("import", exported)

    assert run("export").out == exported
    assert active_policy() == load_policy(FILE)
    assert active_policy().agents["shop"].answers == {"Sí": {"approved": True}, "No": " no "}
    assert AuditEvent.objects.filter(kind="policy.published", actor="command line").count() == 2


def test_an_import_prints_what_it_changes(run):
    run("import", "rules: [{name: never, when: 'cost > 500', then: deny}]")

    printed = run("import", "confirm_from: 20").out

    assert "Rule never: removed" in printed
    assert "Confirm twice from: changed\n  - 10\n  + 20" in printed


def test_an_import_prints_its_warnings(run):
    assert "rules[1].group: The group finance has no reviewers in it." in run("import", FILE).err


def test_a_refused_file_names_every_problem_and_leaves_the_policy_in_force(run):
    with pytest.raises(CommandError) as raised:
        run("import", "compliance: [sox]\nreview: {expire: 1h}")

    assert "line 1, compliance[0]: 'sox' is not known" in str(raised.value)
    assert "line 2, review.expire: Unknown key. Did you mean expire_after?" in str(raised.value)
    assert active_version().number == 1


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(CommandError, match=r"gone\.yaml cannot be read: No such file"):
        call_command("policy", "import", str(tmp_path / "gone.yaml"))


def test_an_import_keeps_a_draft_and_the_draft_keeps_the_import(run):
    admin = user("admin", "admin")
    drafts.edit(admin, {"confirm_from": 10}, {"confirm_from": 50})

    assert "keeps its 1 unpublished change" in run("import", FILE).err
    assert active_policy().confirm_from == 10
    drafts.publish(admin, drafts.current_draft().stamp)

    assert active_policy() == load_policy(f"confirm_from: 50{FILE}")
