"""Give what 0.1 stored the columns that it lacked."""

from typing import Any

from django.db import migrations
from django.db.models import F
from django.utils import timezone


def fill_in(apps: Any, editor: Any) -> None:
    for fill in (_amounts, _ratings, _accounts):
        fill(lambda name: apps.get_model("approvals", name))


def _amounts(model: Any) -> None:
    model("Action").objects.update(amount=F("cost"), currency="USD", rate=1)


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
