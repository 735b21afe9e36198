"""Give what 0.1 stored the columns that it lacked."""

import json
from decimal import Decimal
from itertools import islice
from typing import Any

from django.db import migrations
from django.db.models import F, TextField, Value
from django.db.models.functions import Cast, Coalesce, Concat, Replace
from django.utils import timezone

TEXT: Any = TextField()


def fill_in(apps: Any, editor: Any) -> None:
    for fill in (_amounts, _charges, _draft, _ratings, _accounts):
        fill(lambda name: apps.get_model("approvals", name))


def _amounts(model: Any) -> None:
    """0.1 stored its defaults, a cost of 0 and a confidence of 0.9, as if they had been stated."""
    actions = model("Action").objects
    actions.update(currency="USD", rate=1, checked_under=F("policy_version"))
    amount = Concat(
        Value('"facts":{"amount":"'), Cast("cost", TEXT), Value('",'), output_field=TEXT
    )
    _add_to_facts(actions.filter(cost__gt=0), amount, amount=F("cost"))

    usual = actions.alias(
        facts=Coalesce(Cast("declared", TEXT), Value(""), output_field=TEXT),
        key=Concat("agent", Value("."), "tool"),
    )
    usual = usual.filter(confidence=Decimal("0.9")).exclude(facts__contains='"confidence":"')
    for version in model("PolicyVersion").objects.all():
        tools = json.loads(version.document)["tools"]
        stated = [key for key, entry in tools.items() if "confidence" in entry]
        unstated = usual.filter(policy_version=version).exclude(tool__in=stated)
        unstated.exclude(key__in=stated).update(confidence=None)
    for assumed, rows in (
        ('"cost","confidence"', actions.filter(amount=None, confidence=None)),
        ('"cost"', actions.filter(amount=None, confidence__isnull=False)),
        ('"confidence"', actions.filter(amount__isnull=False, confidence=None)),
    ):
        _add_to_facts(rows, Value(f'"facts":{{"assumed":[{assumed}],'))
    # The confidence chart is counted again.
    model("Tally").objects.all().delete()
    model("TallyProgress").objects.all().delete()


def _add_to_facts(rows: Any, opening: Any, **fields: Any) -> None:
    """In SQL, since there can be millions. Inside a JSON string, the quotes would be escaped."""
    assessed = Replace("assessed", Value('"facts":{'), opening, output_field=TEXT)
    rows.update(assessed=assessed, **fields)


def _charges(model: Any) -> None:
    charged = model("Action").objects.exclude(cap_key="").filter(cost__gt=0)
    rows = charged.values_list("pk", "cap_key", "created_at").iterator()
    while batch := list(islice(rows, 500)):
        model("CapCharge").objects.bulk_create(
            model("CapCharge")(action_id=pk, key=key, at=at) for pk, key, at in batch
        )


def _draft(model: Any) -> None:
    """A cap within `30m` meant minutes, and must now say so."""
    for change in model("DraftChange").objects.filter(key__startswith="rules."):
        for rule in (change.value, change.was):
            if rule and rule.get("cap", {}).get("within", "").endswith("m"):
                rule["cap"]["within"] += "in"
        change.save()


def _ratings(model: Any) -> None:
    rated = model("Run").objects.filter(rating__isnull=False, rated_by__isnull=False)
    model("Rating").objects.bulk_create(
        (
            model("Rating")(run_id=run, user_id=user, stars=stars, comment=comment)
            for run, user, stars, comment in rated.values_list(
                "pk", "rated_by", "rating", "rating_comment"
            )
        ),
        batch_size=500,
    )


def _accounts(model: Any) -> None:
    """The logins and tokens of deactivated users end for good, and old addresses stay theirs."""
    users = model("User").objects
    users.filter(is_active=False).update(times_deactivated=1)
    tokens = model("ApiToken").objects.filter(user__is_active=False, revoked_at=None)
    tokens.update(revoked_at=timezone.now())
    changes = model("AuditEvent").objects.filter(kind="user.changed")
    for data in changes.values_list("data", flat=True):
        if old := data["changes"].get("email", {}).get("old"):
            for user in users.filter(username=data["user"]):
                user.former_emails = sorted({*user.former_emails, old} - {user.email})
                user.save(update_fields=["former_emails"])


class Migration(migrations.Migration):
    dependencies = [("approvals", "0006_currencies_grants_and_ratings")]
    operations = [migrations.RunPython(fill_in, migrations.RunPython.noop)]
